#pragma once

#include <rnicsim/driver/perf/perf_queues.hpp>

namespace rnicsim::driver {

/// A latency test of one size, at one end: one message at a time.
class LatencyLoop {
public:
    LatencyLoop(const PerfSide& side, PerfQueues& queues) : side_(side), options_(side.options), queues_(queues) {}

    /// Returns every latency, sorted; nothing at the server.
    std::vector<Duration> run();

private:
    /// False if the other end has finished instead.
    bool await_peer_message(std::uint64_t number);

    const PerfSide side_;
    const PerfOptions& options_;
    PerfQueues& queues_;
};

} // namespace rnicsim::driver
