#include <rnicsim/abi/names.hpp>
#include <rnicsim/roce/response_sender.hpp>
#include <rnicsim/roce/trains.hpp>

namespace rnicsim::roce {

void ResponseSender::acknowledge(Syndrome syndrome) {
    responses_.ack = syndrome;
    schedule();
}

void ResponseSender::refuse(Syndrome syndrome, Psn psn) {
    if (syndrome == Syndrome::remote_access_error) ++port_.counters.resp_remote_access_errors;
    responses_.fatal_psn = psn;
    acknowledge(syndrome);
    port_.fail(qp_);
}

bool ResponseSender::has_free_resource() const {
    const std::size_t depth = qp_.attributes.max_reads_incoming;
    const std::size_t held = responses_.resources.size();
    return held < depth || (depth != 0 && responses_.resources[held - depth].answered);
}

void ResponseSender::respond(const Packet& request, std::uint64_t original) {
    while (responses_.resources.size() >= qp_.attributes.max_reads_incoming)
        if (responses_.resources.pop().pending) --responses_.pending_resources;
    const bool is_atomic = request.info().kind == PacketKind::atomic;
    responses_.resources.push({.first_psn = request.psn,
                               .packets = is_atomic ? 1 : qp_.packets_for(request.dma_length),
                               .msn = qp_.inbound.msn,
                               .is_atomic = is_atomic,
                               .pd = port_.remote_pd(qp_, qp_.spec.srq),
                               .original = original});
    responses_.ack.reset(); // the response acknowledges all before it
    start(responses_.resources.back(), request);
}

ResponderResource* ResponseSender::resource_of(Psn psn) {
    for (std::size_t index = responses_.resources.size(); index-- != 0;) {
        ResponderResource& resource = responses_.resources[index];
        if (psn.since(resource.first_psn) < resource.packets) return &resource;
    }
    return nullptr;
}

void ResponseSender::respond_to_duplicate(const Packet& request) {
    const bool is_atomic = request.info().kind == PacketKind::atomic;
    ResponderResource* resource = resource_of(request.psn);
    if (resource != nullptr && resource->is_atomic == is_atomic &&
        (is_atomic ||
         qp_.packets_for(request.dma_length) <= resource->packets - request.psn.since(resource->first_psn)))
        return start(*resource, request);
    ++port_.counters.rx_roce_discards;
}

void ResponseSender::start(ResponderResource& resource, const Packet& request) {
    if (qp_.selective) [[unlikely]]
        return queue_range(request);
    if (!std::exchange(resource.pending, true)) ++responses_.pending_resources;
    resource.at_start = true;
    resource.next_psn = request.psn;
    resource.key = request.remote_key;
    resource.address = request.remote_address;
    resource.bytes_left = request.dma_length;
    schedule();
}

/// Ranges are answered in the order of their arrival, from which the requester tells loss.
void ResponseSender::queue_range(const Packet& request) {
    SelectiveState& state = *qp_.selective;
    if (state.waiting_ranges.size() < port_.settings.selective.bitmap)
        state.waiting_ranges.push({.psn = request.psn,
                                   .packets = std::max(request.selective.number, 1U),
                                   .stamp = state.latest_stamp,
                                   .key = request.remote_key,
                                   .bytes_left = request.dma_length,
                                   .address = request.remote_address});
    else
        ++port_.counters.rx_roce_discards;
    start_next_range();
    schedule();
}

void ResponseSender::start_next_range() {
    SelectiveState& state = *qp_.selective;
    while (responses_.pending_resources == 0 && !state.waiting_ranges.empty()) {
        const ResponseRange& range = state.current_range = state.waiting_ranges.pop();
        ResponderResource* resource = resource_of(range.psn);
        if (resource == nullptr) continue;
        ++responses_.pending_resources;
        resource->pending = true;
        resource->at_start = range.psn == resource->first_psn;
        resource->next_psn = range.psn;
        resource->key = range.key;
        resource->address = range.address;
        resource->bytes_left = range.bytes_left;
    }
}

void ResponseSender::echo_range(Packet& header) const {
    const SelectiveState& state = *qp_.selective;
    header.selective = {.stamp = state.current_range.stamp + header.psn.since(state.current_range.psn),
                        .connection = state.peer_connection};
}

void ResponseSender::suspend(ResponderResource& resource) {
    resource.pending = false;
    --responses_.pending_resources;
    if (qp_.selective) [[unlikely]]
        start_next_range();
}

void ResponseSender::finish(ResponderResource& resource) {
    resource.answered = true;
    suspend(resource);
}

void ResponseSender::check_cnp_timer(Time now) {
    if (std::exchange(responses_.cnp_deferred, false) && qp_.can_receive()) send_cnp(now);
}

void ResponseSender::send_cnp(Time now) {
    responses_.cnp_deferred = now < responses_.next_cnp && port_.settings.deferred_cnp;
    if (responses_.cnp_deferred) port_.timers.wake_by(responses_.next_cnp, qp_.spec.handle, TimerKind::cnp);
    if (now < responses_.next_cnp) return;
    responses_.next_cnp = now + port_.settings.cnp_interval;
    responses_.cnp_pending = true;
    schedule();
}

void ResponseSender::release_resources() {
    if (responses_.pending_resources != 0) responses_.ack.reset(); // it would vouch for responses that never left
    responses_.resources.clear();
    responses_.pending_resources = 0;
    if (qp_.selective) qp_.selective->waiting_ranges.clear();
}

void ResponseSender::save_final_ack() {
    if (!responses_.ack || responses_.pending_resources != 0 || responses_.unfinished != 0) return;
    PortContext::FinalAck final_ack{.qp = qp_.spec.handle, .loops_back = qp_.loops_back};
    take_ack(final_ack.header);
    port_.final_acks.push(final_ack);
}

ResponderResource& ResponseSender::oldest_pending() {
    std::size_t index = 0;
    while (!responses_.resources[index].pending) ++index;
    return responses_.resources[index];
}

/// An acknowledgement that passed an earlier READ response would tell the peer that the response was lost.
bool ResponseSender::response_may_overtake() {
    return responses_.unfinished == 0 && (responses_.pending_resources == 0 || oldest_pending().is_atomic);
}

void ResponseSender::schedule() {
    if (responses_.cnp_pending) port_.urgent.add(qp_.spec.handle);
    if (owes_response()) response_may_overtake() ? port_.urgent.add(qp_.spec.handle) : port_.ready.add(qp_.spec.handle);
}

void ResponseSender::address_ack(Packet& header, Operation operation, Psn psn) const {
    port_.address(header, qp_, opcode_of(qp_.service, operation), psn);
    header.route.traffic_class &= ~3U; // nothing would slow down if it were marked
    header.syndrome = Syndrome::ack;
    if (responses_.telemetry) [[unlikely]]
        header.telemetry = {.load = responses_.telemetry->load};
}

void ResponseSender::take_ack(Packet& header) {
    const Syndrome syndrome = std::exchange(responses_.ack, std::nullopt).value_or(Syndrome::ack);
    const Psn expected = qp_.inbound.expected_psn;
    address_ack(header, Operation::acknowledge,
                is_ack(syndrome)         ? expected - 1
                : is_fatal_nak(syndrome) ? responses_.fatal_psn
                                         : expected);
    header.syndrome = syndrome;
    header.message_number = qp_.inbound.msn;
    if (SelectiveState* state = qp_.selective.get()) [[unlikely]] {
        header.selective = {.stamp = state->latest_stamp, .connection = state->peer_connection};
        if (state->window.report(expected, header.selective) && qp_.can_receive()) responses_.ack = Syndrome::ack;
    }
}

/// The oldest pending atomic response, or else the acknowledgement.
void ResponseSender::take_short_response(OutgoingPacket& packet) {
    if (responses_.pending_resources == 0) {
        take_ack(packet.header);
    } else {
        ResponderResource& resource = oldest_pending();
        address_ack(packet.header, Operation::atomic_acknowledge, resource.first_psn);
        packet.header.message_number = resource.msn;
        packet.header.original = resource.original;
        if (qp_.selective) echo_range(packet.header);
        finish(resource);
    }
    port_.build(packet, 0, qp_.spec.handle, qp_.loops_back);
}

bool ResponseSender::next_overtaking(OutgoingPacket& packet) {
    if (std::exchange(responses_.cnp_pending, false)) {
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

bool ResponseSender::next_packet(OutgoingPacket& packet) {
    while (owes_response()) {
        if (responses_.pending_resources == 0 || oldest_pending().is_atomic)
            take_short_response(packet);
        else if (!take_read_response(oldest_pending(), packet))
            continue;
        packet.epoch = qp_.epoch;
        ++responses_.unfinished;
        return true;
    }
    return false;
}

bool ResponseSender::take_read_response(ResponderResource& resource, OutgoingPacket& packet) {
    const std::uint32_t sent = resource.at_start ? 0 : resource.next_psn.since(resource.first_psn);
    const std::uint32_t count = packets_in_next_frame(port_, qp_, sent, qp_.packets_for(resource.bytes_left));
    const std::uint32_t bytes = std::min<std::uint32_t>(resource.bytes_left, count * qp_.attributes.path_mtu);
    const Access access{resource.key, resource.address, bytes, rights::remote_read, resource.pd, qp_.number};
    const Placement placement = bytes == 0 ? Placement{} : port_.keys.resolve(access);
    if (!placement) {
        // The network may repeat a request long after its key has rightly gone.
        if (resource.answered)
            finish(resource);
        else
            abort_read(resource.next_psn, Syndrome::remote_access_error, EventType::qp_access_error,
                       port_.keys.explain(access, placement.fault));
        return false;
    }
    using enum Operation;
    const bool last = bytes == resource.bytes_left;
    const Operation operation = std::exchange(resource.at_start, false)
                                    ? (last ? read_response_only : read_response_first)
                                    : (last ? read_response_last : read_response_middle);
    port_.address(packet.header, qp_, opcode_of(qp_.service, operation), resource.next_psn);
    packet.header.syndrome = Syndrome::ack;
    packet.header.message_number = resource.msn;
    if (qp_.selective) echo_range(packet.header);
    if (responses_.telemetry) packet.header.telemetry = {.period = responses_.telemetry->period};
    port_.build(packet, bytes, qp_.spec.handle, qp_.loops_back);
    packet.count = count;
    packet.sequence = resource.answered ? 1 : 0;
    PortContext::gather(packet, placement);
    resource.next_psn += count;
    resource.address += bytes;
    resource.bytes_left -= bytes;
    if (last)
        finish(resource);
    else if (qp_.selective && --qp_.selective->current_range.packets == 0)
        suspend(resource);
    return true;
}

void ResponseSender::abort_read(Psn psn, Syndrome syndrome, EventType event, Violation broken) {
    release_resources();
    if (qp_.state() == QpState::error) return;
    port_.diagnose(
        std::move(broken), fmt::format("QP {}, READ response with PSN {}", raw(qp_.number), psn.value()),
        fmt::format("answered with {} and raised {}; the QP is now in ERR", name_of(syndrome), name_of(event)));
    port_.raise(event, qp_);
    refuse(syndrome, psn);
}

bool ResponseSender::finish_packet(const OutgoingPacket& packet, bool gathered) {
    --responses_.unfinished;
    const bool is_repeat = packet.sequence != 0;
    if (!gathered && !is_repeat)
        abort_read(packet.header.psn, Syndrome::remote_operation_error, EventType::qp_fatal,
                   PortContext::unreadable(packet));
    if (responses_.unfinished == 0) schedule();
    return gathered;
}

} // namespace rnicsim::roce
