#pragma once

#include <rnicsim/check/stream.hpp>

#include <map>

namespace rnicsim::check {

/// Lays a connection's requests out by PSN and checks them in that order, on which the network has no influence.
class RequestLayout {
public:
    /// `mtu` is 0 if unknown.
    RequestLayout(std::uint32_t mtu, Findings& findings) : mtu_(mtu), findings_(findings) {}

    /// The requests must outlive the layout.
    void add_all(std::span<const Record> requests);
    /// A WRITE's length is checked only if its packets come in order.
    void add(const Record& request);

    /// Each request packet once, without the retries of READs.
    const std::map<Position, const Record*>& originals() const { return originals_; }
    /// The request to which a position belongs or, while the MTU is unknown, may belong.
    const Record* request_at(Position position) const;
    Position furthest_end_of(const Record& request) const { return end_of(request, smallest_mtu); }
    std::uint64_t repeats() const { return repeats_; }
    /// Whether some repeat is a true copy, and not another request with a used PSN.
    bool has_retransmission() const { return has_retransmission_; }

private:
    Position end_of(const Record& request, std::uint32_t assumed_mtu) const;
    void check_repeat(const Record& original, const Record& repeat);
    void check_read_retry(const Record& original, const Record& retry);
    void check_sequence(const Record& previous, const Record& request);
    void check_placement(const Record* previous, const Record& request);
    void check_write_length(const Record& request, bool follows_on);

    const std::uint32_t mtu_;
    Findings& findings_;
    std::map<Position, const Record*> originals_;
    std::uint64_t repeats_ = 0;
    bool has_retransmission_ = false;
    const Record* last_added_ = nullptr;
    const Record* open_write_ = nullptr;
    std::uint64_t written_ = 0;
    std::optional<std::uint32_t> next_receive_; ///< under selective repeat
};

} // namespace rnicsim::check
