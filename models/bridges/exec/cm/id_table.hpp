#pragma once

#include <rnicsim/exec/cm/cm_id.hpp>
#include <rnicsim/support/random.hpp>

namespace rnicsim::exec {

/// The identifiers of all hosts, by number.
class IdTable {
public:
    /// `random` gives each identifier its first PSN and its communication ID.
    explicit IdTable(Random random) : random_(random), id_mask_(random_.next() | 1U << 31) {}

    bool is_full() const { return ids_.size() >= most_ids; }
    /// Refuses if the table is full.
    CmId& add(EventChannel& channel);
    void erase(std::uint32_t number) { ids_.erase(number); }
    /// For a multicast membership, which events name as they do identifiers.
    std::uint32_t take_number() { return ++last_number_; }

    /// Each is null if there is none.
    CmId* find(std::uint32_t number);
    CmId* find_by_local_id(std::uint32_t local_id) { return find(local_id ^ id_mask_); }
    CmId* first_on(const EventChannel& channel, std::uint32_t after);

    auto begin() { return ids_.begin(); }
    auto end() { return ids_.end(); }

private:
    static constexpr std::size_t most_ids = 1U << 18;

    Random random_;
    std::uint32_t id_mask_; ///< turns a number into a communication ID
    std::map<std::uint32_t, CmId> ids_;
    std::uint32_t last_number_ = 0;
};

} // namespace rnicsim::exec
