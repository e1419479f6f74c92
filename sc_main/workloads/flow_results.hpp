#pragma once

#include <rnicsim/abi/verbs.hpp>
#include <rnicsim/support/table.hpp>
#include <rnicsim/workloads/workload.hpp>

namespace rnicsim {

/// What became of a flow. Times are from the start of the traffic.
struct FlowResult {
    std::optional<Duration> start;     ///< none while it waits for others
    std::optional<Duration> completed; ///< its requester has polled the last completion, or a failed one
    std::optional<Duration> arrived;   ///< its destination has seen the last byte
    double concurrent_bytes = 0;       ///< how far it had come when the first of all flows arrived
    Duration ideal{};                  ///< known once the run is over, if the flow has ended
    std::uint32_t source_page = 0;     ///< where the buffers of its two ends begin
    std::uint32_t destination_page = 0;
    Status status = Status::success; ///< of its requester's completions
    bool wrong_bytes = false;
    bool abandoned = false; ///< its destination has heard of its failure, and waits no longer

    bool failed() const { return status != Status::success || wrong_bytes; }
    /// An ACK leaves before the data is in memory, so either may be the later.
    std::optional<Duration> end() const {
        return completed && arrived && !failed() ? std::optional(std::max(*completed, *arrived)) : std::nullopt;
    }
    /// The two ends of a flow may be on different ranks, and each knows a part.
    void merge(const FlowResult& other);
};

/// The tables of a run's results. Where a flow has not ended, all that would include it has no value but the counts.
class FlowTables {
public:
    FlowTables(const Workload& workload, std::span<const FlowResult> results)
        : workload_(workload), results_(results) {}

    /// One row: totals, completion times and fairness.
    Table completion_times() const;
    /// One row: slowdowns, flows that did not end, and the time from the first start to the last end of any task.
    Table outcome(Duration last_step_end) const;
    Table slowdown_by_size() const;
    std::vector<double> sorted_slowdowns() const;
    Table per_flow() const;
    /// A row for each flow whose requester has polled an error, with the time that this took.
    Table errors() const;
    /// A line for each of the first flows that failed, and, if no more could, one for those that never started.
    std::vector<std::string> failures(bool ran_out) const;

private:
    std::optional<Duration> completion_time(std::size_t flow) const;
    std::optional<double> slowdown(std::size_t flow) const;

    const Workload& workload_;
    std::span<const FlowResult> results_;
};

} // namespace rnicsim
