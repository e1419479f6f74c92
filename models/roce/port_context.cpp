#include <rnicsim/roce/port_context.hpp>

#include <rnicsim/abi/addresses.hpp>
#include <rnicsim/roce/receive_consumer.hpp>
#include <rnicsim/roce/response_sender.hpp>

namespace rnicsim::roce {

PortContext::PortContext(const Transport::Settings& settings, Environment& environment)
    : settings(settings), environment(environment),
      make_congestion_control(find_congestion_control(settings.congestion_control)),
      make_recovery(find_recovery(settings.recovery)) {}

void PortContext::report_state(bool was_active) {
    constexpr std::uint32_t port_number = 1;
    if (is_active() == was_active) return;
    if (was_active) ++counters.link_downed;
    environment.raise({was_active ? EventType::port_error : EventType::port_active, port_number});
}

std::size_t PortContext::match_pkey(const QueuePair& qp, std::uint16_t pkey) const {
    if (pkeys_match(settings.pkeys[qp.attributes.pkey_index], pkey)) return qp.attributes.pkey_index;
    std::size_t index = qp.spec.type == QpType::gsi ? 0 : settings.pkeys.size();
    while (index < settings.pkeys.size() && !pkeys_match(settings.pkeys[index], pkey)) ++index;
    return index;
}

bool PortContext::loops_back(Route& route) const {
    if (gids.contains(route.destination)) route.destination_mac = settings.mac;
    return route.destination_mac == settings.mac;
}

void PortContext::address(Packet& header, const QueuePair& qp, PacketOpcode opcode, Psn psn) const {
    header.route = qp.route;
    header.opcode = opcode;
    header.solicited = header.ack_requested = header.is_raw = false;
    header.pkey = settings.pkeys[qp.attributes.pkey_index];
    header.destination_qp = qp.attributes.destination_qp;
    header.psn = psn;
    header.telemetry.reset();
}

void PortContext::build(OutgoingPacket& packet, std::size_t payload_bytes, QpHandle qp, bool loops_back) const {
    Route& route = packet.header.route;
    if (same(route.source_mac, MacAddress{})) route.source_mac = settings.mac;
    if (loops_back) route.destination_mac = settings.mac;
    packet.frame = build_headers(packet.header, payload_bytes, packet.frame);
    packet.payload_offset = packet.header.payload.data() - packet.frame.data();
    packet.count = 1;
    packet.inline_bytes = 0;
    packet.gather.clear();
    packet.qp = qp;
    packet.request_id = 0;
    packet.may_overtake = false;
    packet.to_wire = !loops_back && carries_roce;
    packet.to_self = loops_back || is_multicast(route.destination);
}

Violation PortContext::unreadable(const OutgoingPacket& packet) {
    std::string pieces;
    for (const Extent& piece : packet.gather)
        pieces += fmt::format("{} {} bytes at {:#x}", pieces.empty() ? "" : " or", piece.length, raw(piece.address));
    return violation("dma-read", "the payload cannot be read:{}", pieces);
}

void PortContext::gather(OutgoingPacket& packet, const Placement& placement) {
    placement.for_each_extent([&gather = packet.gather](BusAddress address, std::uint32_t length) {
        if (!gather.empty() && gather.back().address + gather.back().length == address)
            gather.back().length += length;
        else
            gather.push_back({address, length});
    });
}

void PortContext::write(const Placement& placement, ConstBytes data, OverlapGuard* guard) {
    placement.for_each_extent([&](BusAddress address, std::uint32_t length) {
        if (guard != nullptr) [[unlikely]]
            guard->write(environment, address, data.first(length));
        else
            environment.write_memory(address, data.first(length));
        data = data.subspan(length);
    });
}

Verdict PortContext::scatter(const SgeList& sges, std::uint64_t offset, ConstBytes data, PdHandle pd,
                             OverlapGuard* guard) {
    return keys.walk(sges.view(), offset, data.size(), pd, rights::local_write, [&](const Placement& placement) {
        write(placement, data, guard);
        data = data.subspan(placement.length);
    });
}

void PortContext::complete_send(QueuePair& qp, Status status) {
    SendQueue& send = qp.send;
    const SendWork& work = send.requests.front();
    const bool failed = status != Status::success;
    const Completion completion{.id = work.id,
                                .qp = qp.spec.handle,
                                .length = failed ? 0 : work.length,
                                .opcode = work.opcode,
                                .status = status};
    if (failed) counters.count_failure(completion);
    environment.complete(completion, work.slot, failed || qp.spec.signal_all || work.has(send_flags::signalled));
    if (send.started != 0) {
        --send.started;
        if (work.is_read_or_atomic()) --send.outstanding_reads;
    }
    if (send.cursor != 0) --send.cursor;
    ++send.completed;
    send.requests.drop_front();
}

void PortContext::flush_sends(QueuePair& qp) {
    SendQueue& send = qp.send;
    while (!send.requests.empty()) complete_send(qp, Status::flushed);
    send.unacked_psn = send.next_psn = send.awaited_psn = send.unsent_psn;
    send.ack_deadline = send.rnr_deadline = never;
    if (qp.selective) qp.selective->scoreboard.clear();
    qp.attributes.draining = 0;
    stalls.forget(qp.spec.handle);
}

void PortContext::fail(QueuePair& qp) {
    if (qp.state() == QpState::error) return;
    qp.attributes.state = QpState::error;
    // The responses that precede a fatal NAK are still owed.
    if (!qp.responses.ack || !is_fatal_nak(*qp.responses.ack)) ResponseSender{*this, qp}.release_resources();
    flush_sends(qp);
    ReceiveConsumer{*this, qp}.flush();
    if (qp.spec.srq != no_srq) raise(EventType::last_request_reached, qp);
}

void PortContext::check_drained(QueuePair& qp) {
    if (qp.attributes.draining == 0 || qp.send.started != 0) return;
    qp.attributes.draining = 0;
    if (qp.attributes.notify_when_drained != 0) raise(EventType::send_queue_drained, qp);
}

void PortContext::diagnose(Violation broken, std::string subject, std::string reaction) {
    if (broken.sge) subject += fmt::format(", SGE {}", *broken.sge);
    environment.diagnose({broken.rule, std::move(subject), std::move(broken.detail), std::move(reaction)});
}

} // namespace rnicsim::roce
