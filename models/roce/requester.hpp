#pragma once

#include <rnicsim/roce/port_context.hpp>

namespace rnicsim::roce {

/// Turns a QP's send requests into packets, one at a time.
class Requester {
public:
    Requester(PortContext& port, QueuePair& qp) : port_(port), qp_(qp), send_(qp.send) {}

    void post(const SendRequest& request, Origin origin, std::span<const BusAddress> pages);
    bool next_packet(OutgoingPacket& packet);
    /// Whether the next request is held back by the limit on outstanding READs and atomics.
    bool waits_for_reads() const;
    bool finish_packet(Time now, const OutgoingPacket& packet, bool gathered);
    /// Reports a driver's mistake and marks the request, which fails once those before it have completed.
    [[gnu::cold, gnu::noinline]] void mark_failed(SendWork& work, Status status, Violation broken);

private:
    [[gnu::noinline]] void keep_frame(SendWork& work, const SendRequest& request);
    [[gnu::cold, gnu::noinline]] void handle_post_outside_rts(const SendWork& work);

    SendWork* current_work();
    bool may_start(const SendWork& work) const;
    bool exceeds_reads(const SendWork& work) const;
    void start(SendWork& work);
    void check_before_sending(SendWork& work);
    [[gnu::noinline]] Verdict run_locally(const SendWork& work);
    Verdict address_datagram(Packet& header, const Datagram& datagram, bool& loops_back) const;
    void label(const SendWork& work, OutgoingPacket& packet) const;
    bool build_frame(SendWork& work, std::uint32_t index, OutgoingPacket& packet);
    bool build(SendWork& work, OutgoingPacket& packet);
    std::string subject(const SendWork& work) const;

    PortContext& port_;
    QueuePair& qp_;
    SendQueue& send_;
};

} // namespace rnicsim::roce
