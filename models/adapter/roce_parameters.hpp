#pragma once

#include <rnicsim/roce/transport.hpp>
#include <rnicsim/tlm/parameters.hpp>

namespace rnicsim::adapter {

struct RoceParameters {
    Duration transmit_latency = 150ns;
    Duration receive_latency = 150ns;
    Duration gather_latency = 0ns;
    Duration response_latency = 0ns;
    Duration packet_time = 6ns;
    Duration message_gap = 0ns;
    BitRate buffer_rate = gigabits_per_second(1600);
    Duration atomic_time = 20ns;
    Duration atomic_latency = 0ns;
    Duration prefetch_time = 2500ns;
    std::uint64_t write_window = 64 * KiB;
    std::uint64_t translation_span = 32 * KiB;
    std::uint64_t mtu = 4096;
    roce::Transport::Settings transport; ///< its MAC address, line rate and MTU are set by the engine
    /// If set, payloads pass to and from the host no faster: each way, and both ways together. For `lt`, whose DMA
    /// takes no turns.
    std::optional<BitRate> pcie_rate;
    std::optional<BitRate> memory_rate;
    void declare(ParameterList& list);
};

} // namespace rnicsim::adapter
