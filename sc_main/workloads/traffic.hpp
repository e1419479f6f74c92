#pragma once

#include <rnicsim/workloads/connection_forecast.hpp>
#include <rnicsim/workloads/patterns.hpp>
#include <rnicsim/workloads/traffic_run.hpp>

namespace rnicsim {

class HostProgram;
class PooledEnds;

/// Runs a workload with the reference driver on every host, and records what becomes of each flow.
class Traffic {
public:
    /// So many bytes of a flow have been accepted at its destination. Subscribe before the simulation starts; in a run
    /// that is split, on every rank.
    TracePoint<std::uint32_t, std::size_t> delivered;
    /// Called when the first flow may start, and when all have ended; in a run that is not split.
    std::function<void()> on_start;
    std::function<void()> on_end;

    /// Starts the programs. Throws InputError. A run that is split has a lockstep.
    Traffic(System& system, Workload workload, split::Lockstep* lockstep = nullptr);

    const std::vector<Flow>& flows() const { return workload_.flows(); }
    /// What the user should know of how the workload was read and is run.
    std::vector<std::string> notes() const;
    std::string progress() const;

    /// After the simulation: waits for the other ranks, and tells them what became of the flows here.
    void report();
    /// Once all ranks' reports are in, and before the tables: works out the ideal times. Returns a line for what has
    /// failed, or has waited in vain.
    std::vector<std::string> conclude();
    /// With what the fabric did to the frames.
    Table summary() const;
    Table slowdown_by_size() const { return tables_.slowdown_by_size(); }
    std::vector<double> sorted_slowdowns() const { return tables_.sorted_slowdowns(); }
    Table per_flow() const { return tables_.per_flow(); }
    Table errors() const { return tables_.errors(); }

private:
    /// A host while its program runs.
    struct Host {
        std::vector<TaskId> roots;
        std::vector<std::uint32_t> first_wanted;
        PooledEnds* pool = nullptr;
        HostProgram* program = nullptr;
    };
    struct ResultNews {
        std::size_t flow;
        FlowResult result;
    };
    struct Totals {
        /// What the fabric did to the frames, and what the transports did about it.
        std::array<std::uint64_t, 7> events{};
        Duration last_step_end{};
        std::uint64_t waiting_receives = 0;
        TaskId first_waiting_receive = UINT32_MAX;
    };

    void run_host(std::uint32_t host);
    void want_connection(const Flow& flow);
    void route(const Notice& notice);

    const Workload workload_;
    TrafficRun run_;
    const FlowTables tables_{workload_, run_.results};
    std::vector<Host> hosts_;
    split::Turns* turns_ = nullptr;
    std::optional<ConnectionForecast> forecast_; ///< if connections are pooled
    std::optional<Time> origin_;                 ///< when the traffic starts, once that is settled
    bool ran_out_ = false;                       ///< no host has anything left that it can do
    std::size_t own_flows_ = 0;
    double own_bytes_ = 0;
    Totals totals_;
    split::Broadcast<ResultNews> reported_results_;
    split::Broadcast<Totals> reported_totals_;
};

} // namespace rnicsim
