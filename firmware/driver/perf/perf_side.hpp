#pragma once

#include <rnicsim/driver/perf/perf_test.hpp>

namespace rnicsim::driver {

/// Which end of a test this is, and its side channel to the other.
struct PerfSide {
    const PerfOptions& options;
    bool is_client;
    Machine& machine;
    PerfStatus& own;
    const PerfStatus& peer;
    std::uint32_t thread = 0;

    bool sends() const { return is_client || is_two_way(); }
    bool peer_sends() const { return !is_client || is_two_way(); }
    bool is_two_way() const { return options.bidirectional || (options.latency && !options.is_read_or_atomic()); }
    /// Whether the peer's messages take receive requests.
    bool receives() const { return options.opcode == Opcode::send && peer_sends(); }

    /// Waits for the other end to get here too.
    void barrier() const;
    Time read_clock() const {
        machine.charge(Work::read_clock, 0);
        return machine.now();
    }
};

} // namespace rnicsim::driver
