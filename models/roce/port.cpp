#include <rnicsim/abi/addresses.hpp>
#include <rnicsim/roce/replier.hpp>

namespace rnicsim::roce {

Port::Port(const Transport::Settings& settings, Environment& environment)
    : settings(settings), environment(environment),
      make_congestion_control(find_congestion_control(settings.congestion_control)) {}

Outcome<QpNumber> Port::create_qp(const QpSpec& spec) {
    const std::uint32_t index = raw(spec.handle);
    if (index >= max_qps) return {Error::no_resources};
    const bool is_basic = spec.type >= QpType::gsi && spec.type <= QpType::ud;
    if (!is_basic && !is_xrc(spec.type) && spec.type != QpType::raw_packet) return {Error::invalid};
    if (spec.srq != no_srq && find_srq(spec.srq) == nullptr) return {Error::not_found};
    if (find_qp(spec.handle) != nullptr) return {Error::busy};
    if (spec.type == QpType::gsi && find_qp(gsi_qp_number) != nullptr) return {Error::busy};
    if (index >= qps_.size()) {
        qps_.resize(index + 1);
        timers.resize(qps_.size());
        ready.resize(qps_.size());
        urgent.resize(qps_.size());
    }
    std::unique_ptr<QueuePair>& qp = qps_[index];
    // Of the 16 generations, the last is left out: it holds the multicast QP number.
    const std::uint32_t generation = qp && !spec.short_number ? ((raw(qp->number) >> qp_index_bits) + 1) % 15 : 0;
    if (!qp) qp = std::make_unique<QueuePair>();
    qp->spec = spec;
    qp->number = QpNumber{generation << qp_index_bits | (index + first_qp_number)};
    if (spec.type == QpType::gsi) {
        qp->number = gsi_qp_number;
        gsi_ = spec.handle;
    }
    reset_qp(*qp);
    return {Error::none, qp->number};
}

void Port::reset_qp(QueuePair& qp) {
    Replier{*this, qp}.part();
    stalls.forget(qp.spec.handle);
    ready.set_priority(qp.spec.handle, 0);
    qp = QueuePair{.spec = qp.spec, .number = qp.number, .ticket = ++last_ticket_};
    qp.receives.pd = qp.spec.pd;
    qp.receives.max_sges = qp.spec.capacity.receive_sges;
}

void Port::destroy_qp(QueuePair& qp) {
    if (qp.is_datagram()) {
        for (auto& [group, members] : groups) std::erase(members, qp.spec.handle);
        std::erase_if(groups, [](const auto& group) { return group.second.empty(); });
    }
    reset_qp(qp);
    qp.ticket = 0;
}

std::size_t Port::match_pkey(const QueuePair& qp, std::uint16_t pkey) const {
    if (pkeys_match(settings.pkeys[qp.attributes.pkey_index], pkey)) return qp.attributes.pkey_index;
    std::size_t index = qp.spec.type == QpType::gsi ? 0 : settings.pkeys.size();
    while (index < settings.pkeys.size() && !pkeys_match(settings.pkeys[index], pkey)) ++index;
    return index;
}

bool Port::loops_back(Route& route) const {
    if (gids.contains(route.destination)) route.destination_mac = settings.mac;
    return route.destination_mac == settings.mac;
}

void Port::address(Packet& header, const QueuePair& qp, PacketOpcode opcode, Psn psn) const {
    header.route = qp.route;
    header.opcode = opcode;
    header.solicited = header.ack_requested = header.is_raw = false;
    header.pkey = settings.pkeys[qp.attributes.pkey_index];
    header.destination_qp = qp.attributes.destination_qp;
    header.psn = psn;
}

void Port::build(OutgoingPacket& packet, std::size_t payload_bytes, QpHandle qp, bool loops_back) const {
    Route& route = packet.header.route;
    route.source_mac = settings.mac;
    if (loops_back) route.destination_mac = settings.mac;
    packet.frame = build_headers(packet.header, payload_bytes, packet.frame);
    packet.payload_offset = packet.header.payload.data() - packet.frame.data();
    packet.inline_bytes = 0;
    packet.gather.clear();
    packet.qp = qp;
    packet.request_id = 0;
    packet.may_overtake = false;
    packet.to_wire = !loops_back;
    packet.to_self = loops_back || is_multicast(route.destination);
}

void Port::build_raw(OutgoingPacket& packet, std::size_t bytes, QpHandle qp) {
    packet.frame = packet.frame.first(bytes);
    packet.header.is_raw = true;
    packet.header.payload = packet.frame;
    packet.payload_offset = packet.inline_bytes = 0;
    packet.gather.clear();
    packet.qp = qp;
    packet.may_overtake = false;
}

void Port::gather(OutgoingPacket& packet, const Placement& placement) {
    placement.for_each_extent([&gather = packet.gather](BusAddress address, std::uint32_t length) {
        if (!gather.empty() && gather.back().address + gather.back().length == address)
            gather.back().length += length;
        else
            gather.push_back({address, length});
    });
}

void Port::write(const Placement& placement, ConstBytes data) {
    placement.for_each_extent([&](BusAddress address, std::uint32_t length) {
        environment.write_memory(address, data.first(length));
        data = data.subspan(length);
    });
}

Verdict Port::scatter(const SgeList& sges, std::uint64_t offset, ConstBytes data, PdHandle pd) {
    return keys.walk(sges.view(), offset, data.size(), pd, rights::local_write, [&](const Placement& placement) {
        write(placement, data);
        data = data.subspan(placement.length);
    });
}

void Port::complete_send(QueuePair& qp, Status status) {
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
        if (work.fetches()) --send.fetches;
    }
    if (send.cursor != 0) --send.cursor;
    ++send.completed;
    send.requests.drop_front();
}

void Port::complete_receive(QueuePair& qp, Completion completion) {
    completion.id = qp.inbound.receive.id;
    completion.qp = qp.spec.handle;
    if (qp.spec.type == QpType::xrc_receive) completion.source_qp = QpNumber{raw(qp.spec.srq)};
    if (!completion.is_receive()) completion.opcode = Opcode::receive;
    if (completion.status != Status::success) counters.count_failure(completion);
    qp.inbound.holds_receive = false;
    environment.complete(completion, qp.inbound.receive.origin.slot, true);
}

void Port::flush_sends(QueuePair& qp) {
    SendQueue& send = qp.send;
    while (!send.requests.empty()) complete_send(qp, Status::flushed);
    send.unacked_psn = send.next_psn = send.awaited_psn = send.unsent_psn;
    send.ack_deadline = send.rnr_deadline = never;
    qp.attributes.draining = 0;
    stalls.forget(qp.spec.handle);
}

void Port::flush_receives(QueuePair& qp) {
    if (qp.inbound.holds_receive) complete_receive(qp, {.status = Status::flushed});
    while (!qp.receives.requests.empty()) {
        qp.receives.take(qp.inbound.receive);
        complete_receive(qp, {.status = Status::flushed});
    }
}

void Port::fail(QueuePair& qp) {
    if (qp.state() == QpState::error) return;
    qp.attributes.state = QpState::error;
    // The responses that precede a fatal NAK are still owed.
    if (!qp.replies.ack || !is_fatal_nak(*qp.replies.ack)) Replier{*this, qp}.cancel_fetches();
    flush_sends(qp);
    flush_receives(qp);
    if (qp.spec.srq != no_srq) raise(EventType::last_request_reached, qp);
}

void Port::check_drained(QueuePair& qp) {
    if (qp.attributes.draining == 0 || qp.send.started != 0) return;
    qp.attributes.draining = 0;
    if (qp.attributes.notify_when_drained != 0) raise(EventType::send_queue_drained, qp);
}

void Port::diagnose(Violation broken, std::string subject, std::string reaction) {
    if (broken.sge) subject += fmt::format(", SGE {}", *broken.sge);
    environment.diagnose({broken.rule, std::move(subject), std::move(broken.detail), std::move(reaction)});
}

} // namespace rnicsim::roce
