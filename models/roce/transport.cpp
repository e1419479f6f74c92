/// The transport's data path.
#include <rnicsim/abi/addresses.hpp>
#include <rnicsim/roce/completer.hpp>
#include <rnicsim/roce/replier.hpp>
#include <rnicsim/roce/requester.hpp>
#include <rnicsim/roce/responder.hpp>

namespace rnicsim::roce {
namespace {

/// Whether the QP's type, state and connection let it take the packet.
bool listens_to(const QueuePair& qp, const Packet& packet) {
    if (!qp.can_receive()) return false;
    if (qp.is_raw() || packet.is_raw) return qp.is_raw() && packet.is_raw;
    if (qp.spec.type == QpType::xrc_send && packet.info().is_request()) return false;
    if (qp.is_datagram()) return service_of(packet.opcode) == Service::ud;
    return (service_of(packet.opcode) == qp.service() || packet.opcode == PacketOpcode::cnp) &&
           same(packet.route.source, qp.route.destination) && same(packet.route.destination, qp.route.source);
}

/// Calls `visit(QueuePair&)` for each QP that takes the packet, and says whether there was one.
template <typename Visit>
bool for_each_listener(const Port& port, const Packet& packet, Visit&& visit) {
    bool heard = false;
    const auto offer = [&](QueuePair* qp) {
        if (qp == nullptr || !listens_to(*qp, packet)) return;
        heard = true;
        visit(*qp);
    };
    if (!is_multicast(packet.route.destination)) {
        offer(port.find_qp(packet.destination_qp));
    } else if (const auto group = port.groups.find(packet.route.destination);
               group != port.groups.end() && packet.destination_qp == multicast_qp_number) {
        for (const QpHandle member : group->second) offer(port.find_qp(member));
    }
    return heard;
}

/// A frame also comes back if a rule gives it to another QP of this port.
void route_raw_frame(const Port& port, OutgoingPacket& packet) {
    packet.header.payload = packet.frame;
    packet.to_wire = !same(load<MacAddress>(packet.frame.data()), port.settings.mac);
    packet.to_self = port.flows.steer(packet.frame).value_or(packet.qp) != packet.qp;
}

const QueuePair* raw_qp_for(const Port& port, ConstBytes frame) {
    const std::optional<QpHandle> target = port.flows.steer(frame);
    return target ? port.find_qp(*target) : nullptr;
}

void take_notification(Port& port, Time now, QueuePair& qp) {
    ++(qp.congestion ? port.counters.rp_cnp_handled : port.counters.rp_cnp_ignored);
    if (qp.congestion) qp.congestion->on_notification(now);
}

} // namespace

void Transport::post_send(QpHandle qp, const SendRequest& request, Origin origin, std::span<const BusAddress> pages) {
    if (QueuePair* found = port_->find_qp(qp)) Requester{*port_, *found}.post(request, origin, pages);
}

void Transport::post_receive(QpHandle qp, const ReceiveRequest& request, Origin origin) {
    if (QueuePair* found = port_->find_qp(qp)) Responder{*port_, *found}.post_receive(request, origin);
}

void Transport::post_shared_receive(SrqHandle srq, const ReceiveRequest& request, Origin origin) {
    ReceiveQueue* queue = port_->find_srq(srq);
    if (queue == nullptr) return;
    if (Verdict verdict = queue->post(request, origin))
        port_->diagnose(std::move(*verdict), fmt::format("SRQ {} slot {}", raw(srq), origin.slot),
                        "it fails when a message takes it");
}

bool Transport::may_have_packet(bool only_overtaking) const {
    return !port_->parting_acks.empty() || !port_->urgent.empty() || (!only_overtaking && !port_->ready.empty());
}

bool Transport::next_packet(Time now, OutgoingPacket& packet, bool only_overtaking) {
    return Arbiter{*port_}.next_packet(now, packet, only_overtaking);
}

void Transport::hold_priorities(unsigned bits) { port_->ready.held = bits; }

bool Transport::finish_packet(Time now, OutgoingPacket& packet, bool gathered) {
    Port& port = *port_;
    if (!packet.may_overtake) {
        QueuePair* qp = port.find_qp(packet.qp);
        const OpcodeInfo& info = packet.header.info();
        if (qp == nullptr || qp->ticket != packet.ticket) {
            if (info.kind != PacketKind::ack) return false;
        } else if (!(info.is_request() ? Requester{port, *qp}.finish_packet(now, packet, gathered)
                                       : Replier{port, *qp}.finish_packet(packet, gathered))) {
            return false;
        }
    }
    ++port.counters.port_xmit_packets;
    port.counters.xmit_bytes += packet.frame.size();
    if (packet.header.is_raw) {
        route_raw_frame(port, packet);
        return true;
    }
    // The owner may have moved the frame since it was built.
    const std::size_t header_gap = packet.header.payload.data() - packet.header.network_header.data();
    packet.header.payload = packet.frame.subspan(packet.payload_offset, packet.header.payload.size());
    packet.header.network_header =
        packet.frame.subspan(packet.payload_offset - header_gap, packet.header.network_header.size());
    if (port.settings.icrc) seal_frame(packet.header, packet.frame);
    if (packet.to_wire && packet.to_self) ++port.counters.multicast_xmit_packets;
    return true;
}

std::optional<Packet> Transport::admit(ConstBytes frame) {
    Packet packet;
    return admit(frame, packet) ? std::optional(packet) : std::nullopt;
}

bool Transport::admit(ConstBytes frame, Packet& packet) {
    Port& port = *port_;
    Counters& counters = port.counters;
    static const Packet blank; // copied faster than a new one is cleared
    packet = blank;
    const FrameFault fault = port.settings.icrc ? parse_frame(frame, packet) : parse_headers(frame, packet);
    // A reserved opcode on a reliable connection is owed a NAK.
    const Service service = service_of(packet.opcode);
    const bool sound = fault == FrameFault::none ||
                       (fault == FrameFault::unknown_opcode && (service == Service::rc || service == Service::xrc));
    const Route& route = packet.route;
    if (const QueuePair* taker = fault == FrameFault::not_roce ? raw_qp_for(port, frame) : nullptr) {
        packet = {.opcode = opcode_of(Service::ud, Operation::send_only),
                  .is_raw = true,
                  .destination_qp = taker->number,
                  .payload = frame};
        ++counters.port_rcv_packets;
        counters.rcv_bytes += frame.size();
    } else if (!sound) {
        ++(fault == FrameFault::not_roce ? counters.rx_roce_discards : counters.port_rcv_errors);
        if (fault == FrameFault::bad_icrc) ++counters.rx_icrc_encapsulated;
        return false;
    } else if (is_multicast(route.destination)
                   ? !port.groups.contains(route.destination)
                   : !same(route.destination_mac, port.settings.mac) || !port.gids.accepts(route)) {
        ++counters.rx_roce_discards;
        return false;
    } else {
        ++counters.port_rcv_packets;
        counters.rcv_bytes += frame.size();
        if (is_multicast(route.destination)) ++counters.multicast_rcv_packets;
    }
    return true;
}

bool Transport::prerequisites(const Packet& packet, Prerequisites& needs) const {
    needs.starved_qps.clear();
    needs.starved_srq.reset();
    needs.low_srq.reset();
    needs.atomic_target.reset();
    const OpcodeInfo& info = packet.info();
    if (info.kind != PacketKind::send && !info.has(trait::immediate | trait::atomic_eth)) return false;
    for_each_listener(*port_, packet, [&](QueuePair& qp) { Responder{*port_, qp}.prerequisites(packet, needs); });
    return !needs.starved_qps.empty() || needs.starved_srq || needs.low_srq || needs.atomic_target;
}

void Transport::receive(Time now, const Packet& packet, std::optional<std::uint64_t> atomic_operand) {
    Port& port = *port_;
    const bool congested = packet.route.ecn() == Ecn::congested && packet.route.network != NetworkType::roce_v1;
    if (congested) ++port.counters.np_ecn_marked_roce_packets;
    const bool heard = for_each_listener(port, packet, [&](QueuePair& qp) {
        if (packet.opcode == PacketOpcode::cnp) return take_notification(port, now, qp);
        if (packet.is_raw) return Responder{port, qp}.receive_frame(packet);
        const std::size_t pkey_index = port.match_pkey(qp, packet.pkey);
        if (pkey_index == port.settings.pkeys.size()) {
            ++port.counters.port_rcv_constraint_errors;
            return;
        }
        if (qp.is_datagram()) return Responder{port, qp}.receive_datagram(packet, pkey_index);
        if (congested) Replier{port, qp}.notify_congestion(now);
        if (packet.info().is_response())
            Completer{port, qp}.receive(now, packet);
        else
            Responder{port, qp}.receive(packet, atomic_operand);
    });
    if (!heard) ++port.counters.rx_roce_discards;
}

Time Transport::next_deadline() const { return port_->timers.next(); }

void Transport::advance(Time now) {
    while (const auto timer = port_->timers.take_due(now)) {
        QueuePair* qp = port_->find_qp(timer->qp);
        if (qp == nullptr) continue;
        switch (timer->kind) {
        case TimerKind::ack: Completer{*port_, *qp}.check_ack_timer(now); break;
        case TimerKind::rnr: Completer{*port_, *qp}.check_rnr_timer(now); break;
        case TimerKind::pacing: port_->ready.add(timer->qp); break;
        }
    }
}

std::vector<PortCounter> Transport::counters() const { return port_->counters.list(); }

const Stalls& Transport::stalls() const { return port_->stalls; }

} // namespace rnicsim::roce
