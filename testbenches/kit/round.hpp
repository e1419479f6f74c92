#pragma once

#include <rnicsim/kit/flow_end.hpp>

#include <deque>

namespace rnicsim::kit {

/// Runs one verbs program between two parties, from one thread.
class Round {
public:
    /// Makes the connections. Throws a DriverError, like run(), if the adapter refuses something.
    Round(const rig::Program& program, const std::array<Party, 2>& parties);

    /// Posts every request, and returns when all have completed or nothing has for a long time.
    void run(std::uint64_t seed);

    struct Outcome {
        std::array<rig::Observed, 2> observed; ///< by the requester's host
        std::array<QpNumber, 2> qps;
        bool notified = false; ///< each CQ that got a completion also raised its interrupt
    };
    /// For each connection.
    std::vector<Outcome> outcomes();
    /// Ends a design's connections.
    void close();

private:
    void post_all(std::uint64_t seed);
    void await_all();
    void wait_for(Duration duration);

    std::deque<driver::ProtectionDomain> domains_; ///< of the parties that are hosts
    std::vector<std::unique_ptr<FlowEnd>> ends_;
};

} // namespace rnicsim::kit
