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
    Duration read_gap = 0ns;
    bool gap_per_qp = false;
    Duration receive_time = 0ns;
    bool cut_through = false;
    std::uint32_t gather_packets = 1;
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
    BitRate completion_rate{}; ///< at which the PCI Express link brings a payload; set by the adapter
    void declare(ParameterList& list);

    /// The bytes of packets that may be made ahead of the wire: one burst can be gathered while another leaves.
    std::uint64_t transmit_window(BitRate line_rate) const {
        return std::max<std::uint64_t>(
            static_cast<std::uint64_t>(to_seconds(prefetch_time) * line_rate.bits_per_second / 8),
            2 * mtu * gather_packets);
    }
    /// How long a frame occupies the transmit or the receive pipeline.
    Duration pipeline_time(std::size_t frame_bytes) const {
        return std::max(packet_time, buffer_rate.time_for(frame_bytes));
    }
    /// How much of that does not delay it, because it is on the wire meanwhile.
    Duration pipeline_overlap(std::size_t frame_bytes, BitRate line_rate) const {
        return cut_through ? std::min(pipeline_time(frame_bytes) - packet_time, line_rate.time_for(frame_bytes)) : 0ns;
    }
    /// How long before the end of its payload has come a packet may go on: once the start is there, and no sooner than
    /// lets the host keep ahead of the wire.
    Duration head_start(std::size_t payload_bytes, BitRate line_rate) const {
        constexpr std::size_t start = 128;
        if (!cut_through || payload_bytes <= start) return 0ns;
        return BitRate{std::max(line_rate.bits_per_second, completion_rate.bits_per_second)}.time_for(payload_bytes -
                                                                                                      start);
    }
};

} // namespace rnicsim::adapter
