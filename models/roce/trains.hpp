/// A train is one frame that stands for several middle packets of a message: it has the headers of the first and the
/// payload of all. A message's first and last packets travel alone, so every check that can refuse it acts as usual.
/// Where trains run, a run of unsignalled requests also has a single ACK.
#pragma once

#include <rnicsim/roce/port_context.hpp>

namespace rnicsim::roce {

inline bool takes_trains(const PortContext& port, const QueuePair& qp) {
    if (port.settings.trains.bytes == 0) [[likely]]
        return false;
    constexpr std::uint8_t least_timeout = 5; // 131 us, far more than a train holds anything up
    const bool is_impatient = (qp.attributes.timeout != 0 && qp.attributes.timeout < least_timeout) ||
                              port.settings.ack_timer.early_retry != 0ns;
    const bool is_paced = qp.congestion || qp.route.static_rate != StaticRate::port;
    return !is_impatient && !is_paced && !qp.selective && !qp.loops_back;
}

/// Whether a request leaves its acknowledgement to that of the next one which is signalled.
inline bool shares_next_ack(const PortContext& port, const QueuePair& qp, const SendWork& work) {
    return takes_trains(port, qp) && !qp.spec.signal_all && !work.has(send_flags::signalled) &&
           !work.is_read_or_atomic();
}

/// How many packets go into the next frame of a message, of which `sent` have gone and `left` have not.
inline std::uint32_t packets_in_next_frame(const PortContext& port, const QueuePair& qp, std::uint32_t sent,
                                           std::uint32_t left) {
    const TrainSettings& trains = port.settings.trains;
    if (!takes_trains(port, qp) || !port.ready.empty() || qp.attributes.path_mtu < trains.least_mtu) return 1;
    // Trains grow and shrink with the distance from the message's ends, so that the time for which each is stored and
    // forwarded is hidden behind its neighbours.
    return std::max(1U,
                    std::min({most_packets_in_train, trains.bytes / qp.attributes.path_mtu, 2 * sent, 2 * left / 3}));
}

/// How many packets a received frame stands for.
inline std::uint32_t packets_in(const PortContext& port, const QueuePair& qp, const Packet& packet) {
    const std::size_t bytes = packet.payload.size();
    const std::uint32_t mtu = qp.attributes.path_mtu;
    if (bytes <= mtu) [[likely]]
        return 1;
    const bool is_train =
        port.settings.trains.bytes != 0 && bytes % mtu == 0 && !packet.info().has(trait::first | trait::last);
    return is_train ? static_cast<std::uint32_t>(bytes / mtu) : 1;
}

} // namespace rnicsim::roce
