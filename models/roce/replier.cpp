#include <rnicsim/abi/names.hpp>
#include <rnicsim/roce/replier.hpp>

namespace rnicsim::roce {

void Replier::acknowledge(Syndrome syndrome) {
    replies_.ack = syndrome;
    schedule();
}

void Replier::refuse(Syndrome syndrome, Psn psn) {
    if (syndrome == Syndrome::remote_access_error) ++port_.counters.resp_remote_access_errors;
    replies_.fatal_psn = psn;
    acknowledge(syndrome);
    port_.fail(qp_);
}

bool Replier::has_room() const {
    const std::size_t depth = qp_.attributes.max_reads_incoming;
    const std::size_t held = replies_.fetches.size();
    return held < depth || (depth != 0 && replies_.fetches[held - depth].answered);
}

void Replier::answer(const Packet& request, std::uint64_t original) {
    while (replies_.fetches.size() >= qp_.attributes.max_reads_incoming)
        if (replies_.fetches.pop().pending) --replies_.pending_fetches;
    const bool is_atomic = request.info().kind == PacketKind::atomic;
    replies_.fetches.push({.first_psn = request.psn,
                           .packets = is_atomic ? 1 : qp_.packets_for(request.dma_length),
                           .message_number = qp_.inbound.message_number,
                           .is_atomic = is_atomic,
                           .pd = port_.remote_pd(qp_, qp_.spec.srq),
                           .original = original});
    replies_.ack.reset(); // the response acknowledges all before it
    start(replies_.fetches.back(), request);
}

void Replier::answer_again(const Packet& request) {
    const bool is_atomic = request.info().kind == PacketKind::atomic;
    for (std::size_t index = replies_.fetches.size(); index-- != 0;) {
        Fetch& fetch = replies_.fetches[index];
        const std::uint32_t skipped = request.psn.since(fetch.first_psn);
        if (skipped >= fetch.packets) continue;
        if (fetch.is_atomic == is_atomic &&
            (is_atomic || qp_.packets_for(request.dma_length) <= fetch.packets - skipped))
            return start(fetch, request);
        break;
    }
    ++port_.counters.rx_roce_discards;
}

void Replier::start(Fetch& fetch, const Packet& request) {
    if (!std::exchange(fetch.pending, true)) ++replies_.pending_fetches;
    fetch.at_start = true;
    fetch.next_psn = request.psn;
    fetch.key = request.remote_key;
    fetch.address = request.remote_address;
    fetch.bytes_left = request.dma_length;
    schedule();
}

void Replier::finish(Fetch& fetch) {
    fetch.pending = false;
    fetch.answered = true;
    --replies_.pending_fetches;
}

void Replier::notify_congestion(Time now) {
    if (now < replies_.next_cnp) return;
    replies_.next_cnp = now + port_.settings.cnp_interval;
    replies_.cnp_pending = true;
    schedule();
}

void Replier::cancel_fetches() {
    if (replies_.pending_fetches != 0) replies_.ack.reset(); // it would vouch for responses that never left
    replies_.fetches.clear();
    replies_.pending_fetches = 0;
}

void Replier::part() {
    if (!replies_.ack || replies_.pending_fetches != 0 || replies_.unfinished != 0) return;
    Port::PartingAck parting{.qp = qp_.spec.handle, .loops_back = qp_.loops_back};
    take_ack(parting.header);
    port_.parting_acks.push(parting);
}

Fetch& Replier::oldest_pending() {
    std::size_t index = 0;
    while (!replies_.fetches[index].pending) ++index;
    return replies_.fetches[index];
}

/// An acknowledgement that passed an earlier READ response would tell the peer that the response was lost.
bool Replier::response_may_overtake() {
    return replies_.unfinished == 0 && (replies_.pending_fetches == 0 || oldest_pending().is_atomic);
}

void Replier::schedule() {
    if (replies_.cnp_pending) port_.urgent.add(qp_.spec.handle);
    if (owes_response()) response_may_overtake() ? port_.urgent.add(qp_.spec.handle) : port_.ready.add(qp_.spec.handle);
}

void Replier::address_ack(Packet& header, Operation operation, Psn psn) const {
    port_.address(header, qp_, opcode_of(qp_.service(), operation), psn);
    header.route.traffic_class &= ~3U; // nothing would slow down if it were marked
    header.syndrome = Syndrome::ack;
}

void Replier::take_ack(Packet& header) {
    const Syndrome syndrome = std::exchange(replies_.ack, std::nullopt).value_or(Syndrome::ack);
    const Psn expected = qp_.inbound.expected_psn;
    address_ack(header, Operation::acknowledge,
                is_ack(syndrome)         ? expected - 1
                : is_fatal_nak(syndrome) ? replies_.fatal_psn
                                         : expected);
    header.syndrome = syndrome;
    header.message_number = qp_.inbound.message_number;
}

/// The oldest pending atomic response, or else the acknowledgement.
void Replier::take_short_response(OutgoingPacket& packet) {
    if (replies_.pending_fetches == 0) {
        take_ack(packet.header);
    } else {
        Fetch& fetch = oldest_pending();
        address_ack(packet.header, Operation::atomic_acknowledge, fetch.first_psn);
        packet.header.message_number = fetch.message_number;
        packet.header.original = fetch.original;
        finish(fetch);
    }
    port_.build(packet, 0, qp_.spec.handle, qp_.loops_back);
}

bool Replier::next_overtaking(OutgoingPacket& packet) {
    if (std::exchange(replies_.cnp_pending, false)) {
        port_.address(packet.header, qp_, PacketOpcode::cnp, Psn{});
        packet.header.route.traffic_class = port_.settings.cnp_traffic_class;
        packet.header.route.vlan_priority = port_.settings.cnp_traffic_class >> 5;
        port_.build(packet, 0, qp_.spec.handle, qp_.loops_back);
        ++port_.counters.np_cnp_sent;
    } else if (owes_response() && response_may_overtake()) {
        take_short_response(packet);
    } else {
        return false;
    }
    packet.may_overtake = true;
    return true;
}

bool Replier::next_packet(OutgoingPacket& packet) {
    while (owes_response()) {
        if (replies_.pending_fetches == 0 || oldest_pending().is_atomic)
            take_short_response(packet);
        else if (!take_read_response(oldest_pending(), packet))
            continue;
        packet.ticket = qp_.ticket;
        ++replies_.unfinished;
        return true;
    }
    return false;
}

bool Replier::take_read_response(Fetch& fetch, OutgoingPacket& packet) {
    const std::uint32_t bytes = std::min<std::uint32_t>(fetch.bytes_left, qp_.attributes.path_mtu);
    const Access access{fetch.key, fetch.address, bytes, rights::remote_read, fetch.pd, qp_.number};
    const Placement placement = bytes == 0 ? Placement{} : port_.keys.resolve(access);
    if (!placement) {
        // The network may repeat a request long after its key has rightly gone.
        if (fetch.answered)
            finish(fetch);
        else
            abort_read(fetch.next_psn, Syndrome::remote_access_error, EventType::qp_access_error,
                       port_.keys.explain(access, placement.fault));
        return false;
    }
    using enum Operation;
    const bool last = bytes == fetch.bytes_left;
    const Operation operation = std::exchange(fetch.at_start, false)
                                    ? (last ? read_response_only : read_response_first)
                                    : (last ? read_response_last : read_response_middle);
    port_.address(packet.header, qp_, opcode_of(qp_.service(), operation), fetch.next_psn);
    packet.header.syndrome = Syndrome::ack;
    packet.header.message_number = fetch.message_number;
    port_.build(packet, bytes, qp_.spec.handle, qp_.loops_back);
    packet.sequence = fetch.answered ? 1 : 0;
    Port::gather(packet, placement);
    fetch.next_psn += 1;
    fetch.address += bytes;
    fetch.bytes_left -= bytes;
    if (last) finish(fetch);
    return true;
}

void Replier::abort_read(Psn psn, Syndrome syndrome, EventType event, Violation broken) {
    cancel_fetches();
    if (qp_.state() == QpState::error) return;
    port_.diagnose(
        std::move(broken), fmt::format("QP {}, READ response with PSN {}", raw(qp_.number), psn.value()),
        fmt::format("answered with {} and raised {}; the QP is now in ERR", name_of(syndrome), name_of(event)));
    port_.raise(event, qp_);
    refuse(syndrome, psn);
}

bool Replier::finish_packet(const OutgoingPacket& packet, bool gathered) {
    --replies_.unfinished;
    const bool is_repeat = packet.sequence != 0;
    if (!gathered && !is_repeat)
        abort_read(packet.header.psn, Syndrome::remote_operation_error, EventType::qp_fatal,
                   violation("dma-read", "reading the payload from host memory failed"));
    if (replies_.unfinished == 0) schedule();
    return gathered;
}

} // namespace rnicsim::roce
