#pragma once

#include <rnicsim/driver/verbs.hpp>
#include <rnicsim/system/split/meeting.hpp>
#include <rnicsim/workloads/delivery_watch.hpp>
#include <rnicsim/workloads/flow_results.hpp>
#include <rnicsim/workloads/side_channel.hpp>
#include <rnicsim/workloads/task_walk.hpp>

namespace rnicsim {

/// What one end of a connection tells the other.
struct Offer {
    std::uint32_t connection = 0;
    std::uint32_t host = 0; ///< that it is for
    driver::QpAddress qp;
    std::uint64_t address = 0;
    MemoryKey key{};
    std::uint8_t max_reads = 0;
};

/// What the programs of one rank's hosts share. Since any other host may be on another rank, a program reads nothing
/// here that another has written, but what has come through a broadcast.
struct TrafficRun {
    TrafficRun(System& system, const Workload& workload, const DeliveryWatch::Delivered& delivered,
               split::Lockstep* lockstep)
        : system(system), workload(workload), plan(system.scenario(), workload), results(workload.flows().size()),
          walk(workload), meeting(system.size(), lockstep),
          channel(system.fabric(), system.size(),
                  plan.pooled() || !workload.dependencies().empty() || !workload.steps().empty(), lockstep),
          deliveries(system, workload, plan, delivered, lockstep), offer(lockstep, [this](const Offer& news) {
              if (this->system.simulates(news.host)) offers[{news.connection, news.host}] = news;
          }) {}

    System& system;
    const Workload& workload;
    const ConnectionPlan plan;
    std::vector<FlowResult> results;
    TaskWalk walk;
    split::Meeting meeting;
    SideChannel channel;
    DeliveryWatch deliveries;
    const split::Broadcast<Offer> offer;
    std::map<std::pair<std::uint32_t, std::uint32_t>, Offer> offers; ///< by connection and host, until they are taken

    // Of this rank's hosts.
    std::size_t flows_done = 0;
    std::uint64_t bytes_done = 0;
    Duration last_step_end{};
    std::function<void()> on_flow_done;
};

} // namespace rnicsim
