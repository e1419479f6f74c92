#pragma once

#include <rnicsim/interfaces/mlx5/ethernet/common.hpp>
#include <rnicsim/roce/counters.hpp>

namespace rnicsim::interfaces::hca::ethernet {

/// The sets of counters that queues name. An RQ counts into its own set. The transport counts for the whole port, so
/// each set that a QP has named shows the counts of all QPs.
class QueueCounters final : public CommandSet {
public:
    explicit QueueCounters(Hca& hca) : hca_(hca) {}

    void declare(CommandTable& table) override;
    void clear() override { sets_.clear(); }
    void count(Census& census) const override { census.emplace_back("counter_sets", sets_.size()); }

    /// Set 0 is none. Refuses one that does not exist.
    void check(std::uint32_t set) {
        if (set != 0) sets_.at(set);
    }
    void count_user(std::uint32_t set, int change) {
        if (set != 0) sets_.at(set).users += change;
    }
    void count_miss(std::uint32_t set) {
        if (set != 0) ++sets_.at(set).misses;
    }

private:
    struct Set {
        roce::Counters at_start;
        std::uint64_t misses = 0;
        std::uint32_t users = 0;
    };

    /// The port's, without the frames that found no buffer.
    roce::Counters roce_counters() const;
    void query(Message& message);

    Hca& hca_;
    Objects<Set> sets_{"counter set", 8};
};

} // namespace rnicsim::interfaces::hca::ethernet
