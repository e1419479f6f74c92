#pragma once

#include <rnicsim/pcie/link_parameters.hpp>
#include <rnicsim/tlm/module.hpp>
#include <rnicsim/tlm/transaction.hpp>

namespace rnicsim::adapter {

/// What a DMA read needs besides tags: room for its requests in the root complex, and for its completions in the
/// adapter. An endpoint advertises infinite completion credits, so it must reserve that room before it asks.
class ReadCredits {
public:
    explicit ReadCredits(const pcie::LinkParameters& link);

    /// Whether the read may leave. If not, it counts as waiting until a later call says so.
    bool suffice_for(const Payload& read, Time now);
    void take(const Payload& read);
    /// Memory has served the read at `served`, and its last completion is through at `completed`.
    void give_back(const Payload& read, Time served, Time completed);
    /// The earliest return that is known.
    Time next_return() const;
    void add_limits(std::vector<Limit>& limits) const;

private:
    struct Kind {
        std::string_view name;
        std::uint64_t available = 0;
        Fifo<std::pair<Time, std::uint64_t>> returning{};
        Stopwatch exhausted{};
    };
    static constexpr std::size_t kinds = 3;

    std::array<std::uint64_t, kinds> needs_of(const Payload& read) const;

    pcie::LinkParameters link_;
    Duration one_way_;
    std::array<Kind, kinds> kinds_;
};

} // namespace rnicsim::adapter
