#include <rnicsim/roce/demultiplexer.hpp>

#include <rnicsim/abi/addresses.hpp>
#include <rnicsim/roce/completer.hpp>
#include <rnicsim/roce/frame_receiver.hpp>
#include <rnicsim/roce/responder.hpp>
#include <rnicsim/roce/response_sender.hpp>
#include <rnicsim/roce/selective_completer.hpp>
#include <rnicsim/roce/selective_responder.hpp>

namespace rnicsim::roce {
namespace {

bool is_from_peer(const QueuePair& qp, const Packet& packet) {
    return same(packet.route.source, qp.route.destination) && same(packet.route.destination, qp.route.source);
}

/// Whether the QP's type, state and connection let it take the packet.
bool accepts(const QueuePair& qp, const Packet& packet) {
    if (!qp.can_receive() || qp.is_raw()) return false;
    if (qp.spec.type == QpType::xrc_send && packet.info().is_request()) return false;
    if (qp.is_datagram()) return service_of(packet.opcode) == Service::ud;
    return (service_of(packet.opcode) == qp.service || packet.opcode == PacketOpcode::cnp) && is_from_peer(qp, packet);
}

/// Calls `visit(QueuePair&)` for each QP that takes the packet, and says whether there was one.
template <typename Visit>
bool for_each_destination(const PortContext& port, const Packet& packet, Visit&& visit) {
    bool accepted = false;
    const auto offer = [&](QueuePair* qp) {
        if (qp == nullptr || !accepts(*qp, packet)) return;
        accepted = true;
        visit(*qp);
    };
    if (!is_multicast(packet.route.destination)) {
        offer(port.qps.find(packet.destination_qp));
    } else if (packet.destination_qp == multicast_qp_number) {
        for (const QpHandle member : port.groups.members_of(packet.route.destination)) offer(port.qps.find(member));
    }
    return accepted;
}

void receive_cnp(PortContext& port, Time now, QueuePair& qp) {
    ++(qp.congestion ? port.counters.rp_cnp_handled : port.counters.rp_cnp_ignored);
    if (qp.congestion) qp.congestion->on_notification(now);
}

void receive_response(PortContext& port, Time now, QueuePair& qp, const Packet& packet) {
    if (qp.selective) [[unlikely]]
        return SelectiveCompleter{port, qp}.receive(now, packet);
    Completer{port, qp}.receive(now, packet);
    if (qp.window) [[unlikely]]
        qp.congestion->on_acknowledgement(now, qp.window->acknowledge(now, qp.send.unacked_psn, packet));
}

/// A connection whose ends recover in different ways fails at its first packet, rather than after every retry.
[[gnu::cold, gnu::noinline]] void discard(PortContext& port, const Packet& packet) {
    ++port.counters.rx_roce_discards;
    QueuePair* qp = port.qps.find(packet.destination_qp);
    const Service service = service_of(packet.opcode);
    if (qp == nullptr || !qp->can_receive() || !qp->is_reliable() || !is_reliable(service) ||
        is_selective(service) == is_selective(qp->service) || !is_from_peer(*qp, packet) ||
        port.match_pkey(*qp, packet.pkey) == port.settings.pkeys.size())
        return;
    const std::string_view theirs = is_selective(service) ? "selective repeat" : "go-back-n";
    Violation broken =
        violation("recovery-mismatch", "this adapter's recovery is {}, but QP {} at {} uses {}", port.settings.recovery,
                  raw(qp->attributes.destination_qp), format_gid(packet.route.source), theirs);
    if (packet.info().is_request() && packet.psn == qp->inbound.expected_psn) {
        qp->service = qp->standard_service(); // both kinds of peer understand a standard NAK
        Responder{port, *qp}.refuse(packet, Syndrome::invalid_request, std::move(broken));
    } else if (packet.syndrome == Syndrome::invalid_request && qp->send.started != 0 &&
               packet.psn == Psn(qp->send.unacked_psn)) {
        Completer{port, *qp}.fail(Status::remote_invalid_request, std::move(broken));
    }
}

} // namespace

bool Demultiplexer::admit(ConstBytes frame, Packet& packet, QpHandle sender) {
    Counters& counters = port_.counters;
    const FrameFault fault = port_.settings.icrc ? parse_frame(frame, packet) : parse_headers(frame, packet);
    // A reserved opcode on a reliable connection is owed a NAK.
    const bool valid =
        fault == FrameFault::none || (fault == FrameFault::unknown_opcode && is_reliable(service_of(packet.opcode)));
    const Route& route = packet.route;
    if (!valid) {
        if (fault == FrameFault::not_roce) return FrameReceiver{port_}.admit(frame, sender, packet);
        ++counters.port_rcv_errors;
        if (fault == FrameFault::bad_icrc) ++counters.rx_icrc_encapsulated;
        return false;
    }
    const bool to_group = is_multicast(route.destination);
    if (!port_.carries_roce || (to_group ? port_.groups.members_of(route.destination).empty()
                                         : !port_.gids.accepts(route, port_.settings.mac))) {
        ++counters.rx_roce_discards;
        return false;
    }
    counters.count_received(frame);
    if (to_group) ++counters.multicast_rcv_packets;
    return true;
}

bool Demultiplexer::prerequisites(const Packet& packet, Prerequisites& needs) const {
    needs.starved_qps.clear();
    needs.starved_srq.reset();
    needs.low_srq.reset();
    needs.atomic_target.reset();
    const OpcodeInfo& info = packet.info();
    if (info.kind != PacketKind::send && !info.has(trait::immediate | trait::atomic_eth)) return false;
    if (packet.is_raw)
        FrameReceiver{port_}.prerequisites(packet, needs);
    else
        for_each_destination(port_, packet, [&](QueuePair& qp) { Responder{port_, qp}.prerequisites(packet, needs); });
    return !needs.starved_qps.empty() || needs.starved_srq || needs.low_srq || needs.atomic_target;
}

void Demultiplexer::receive(Time now, const Packet& packet, std::optional<std::uint64_t> atomic_operand) {
    if (packet.is_raw) [[unlikely]]
        return FrameReceiver{port_}.receive(packet);
    const bool congested = packet.route.ecn() == Ecn::congested && packet.route.network != NetworkType::roce_v1;
    if (congested) ++port_.counters.np_ecn_marked_roce_packets;
    const bool accepted = for_each_destination(port_, packet, [&](QueuePair& qp) {
        if (packet.opcode == PacketOpcode::cnp) return receive_cnp(port_, now, qp);
        const std::size_t pkey_index = port_.match_pkey(qp, packet.pkey);
        if (pkey_index == port_.settings.pkeys.size()) {
            ++port_.counters.port_rcv_constraint_errors;
            return;
        }
        if (qp.is_datagram()) return Responder{port_, qp}.receive_datagram(packet, pkey_index);
        if (congested) ResponseSender{port_, qp}.send_cnp(now);
        if (packet.info().is_response()) return receive_response(port_, now, qp, packet);
        if (packet.telemetry) [[unlikely]]
            qp.responses.telemetry = packet.telemetry;
        if (qp.selective) [[unlikely]]
            return SelectiveResponder{port_, qp}.receive(packet, atomic_operand);
        Responder{port_, qp}.receive(packet, atomic_operand);
    });
    if (!accepted) discard(port_, packet);
}

} // namespace rnicsim::roce
