#include <rnicsim/abi/addresses.hpp>
#include <rnicsim/abi/names.hpp>
#include <rnicsim/roce/completer.hpp>
#include <rnicsim/roce/frame_sender.hpp>
#include <rnicsim/roce/requester.hpp>
#include <rnicsim/roce/selective_requester.hpp>
#include <rnicsim/roce/send_checks.hpp>
#include <rnicsim/roce/trains.hpp>

namespace rnicsim::roce {
namespace {

Operation operation_for(Opcode opcode, bool first, bool last) {
    using enum Operation;
    // Middle, first, last and only packets of the opcodes that go on the wire.
    static constexpr std::array<std::array<Operation, 4>, 8> operations{{
        {write_middle, write_first, write_last, write_only},
        {write_middle, write_first, write_last_immediate, write_only_immediate},
        {send_middle, send_first, send_last, send_only},
        {send_middle, send_first, send_last_immediate, send_only_immediate},
        {read_request, read_request, read_request, read_request},
        {compare_swap, compare_swap, compare_swap, compare_swap},
        {fetch_add, fetch_add, fetch_add, fetch_add},
        {send_middle, send_first, send_last_invalidate, send_only_invalidate},
    }};
    return operations[raw(opcode)][(first ? 1 : 0) + (last ? 2 : 0)];
}

} // namespace

std::string Requester::subject(const SendWork& work) const {
    return fmt::format("QP {}, send slot {}", raw(qp_.number), work.slot);
}

void Requester::mark_failed(SendWork& work, Status status, Violation broken) {
    work.fault = status;
    port_.diagnose(
        std::move(broken), subject(work),
        fmt::format("completed with {}; the QP is now in {}", name_of(status), qp_.is_reliable() ? "ERR" : "SQE"));
}

void Requester::post(const SendRequest& request, Origin origin, std::span<const BusAddress> pages) {
    SendWork& work = send_.requests.push_recycled();
    const std::uint64_t length = work.assign(request, origin);
    if (qp_.state() == QpState::error || qp_.state() == QpState::sqe) return port_.flush_sends(qp_);
    if (qp_.state() < QpState::rts) handle_post_outside_rts(work);
    if (qp_.state() == QpState::reset) return;
    port_.ready.add(qp_.spec.handle);
    if (work.fault != Status::success) return;
    if (Verdict verdict = check_send_opcode(qp_.spec, request))
        return mark_failed(work, Status::local_qp_operation_error, std::move(*verdict));
    if (Verdict verdict = check_send_length(qp_.spec, work, length, port_.settings.port_mtu))
        return mark_failed(work, Status::local_length_error, std::move(*verdict));
    if (qp_.is_raw() && !work.is_local()) [[unlikely]]
        return keep_frame(work, request);
    if (work.brings_data() || qp_.is_datagram() || work.is_local()) work.keep_extras(request, pages);
}

void Requester::handle_post_outside_rts(const SendWork& work) {
    const bool is_reset = qp_.state() == QpState::reset;
    port_.diagnose(violation("send-before-rts", "a send request was posted in state {}", name_of(qp_.state())),
                   subject(work), is_reset ? "completed with WR_FLUSH_ERR" : "it waits until the QP is in RTS");
    if (is_reset) port_.flush_sends(qp_);
}

void Requester::keep_frame(SendWork& work, const SendRequest& request) {
    if (Verdict verdict = FrameSender::check(request, work.length))
        return mark_failed(work, Status::local_length_error, std::move(*verdict));
    work.keep_extras(request, {});
    work.extras->offloads = request.offloads;
}

bool Requester::next_packet(OutgoingPacket& packet) {
    if (send_.rnr_deadline != never) [[unlikely]]
        return false;
    if (qp_.selective) [[unlikely]]
        return SelectiveRequester{port_, qp_}.next_packet(packet);
    SendWork* work = current_work();
    if (work == nullptr) return false;
    const std::uint64_t end_psn = work->is_read_or_atomic() ? work->end_psn : send_.next_psn + 1;
    if (end_psn - send_.unacked_psn > Psn::window) [[unlikely]]
        return false;
    if (!(qp_.window ? next_within_window(*work, end_psn, packet) : build(send_.cursor, send_.next_psn, false, packet)))
        return false;
    if (send_.next_psn < send_.unsent_psn && !send_.repeats_for_rnr) ++port_.counters.retransmitted_packets;
    advance(*work, end_psn + packet.count - 1);
    return true;
}

void Requester::advance(const SendWork& work, std::uint64_t end_psn) {
    send_.next_psn = end_psn;
    send_.unsent_psn = std::max(send_.unsent_psn, end_psn);
    if (end_psn == work.end_psn) ++send_.cursor;
}

bool Requester::next_within_window(SendWork& work, std::uint64_t end_psn, OutgoingPacket& packet) {
    CongestionWindow& window = *qp_.window;
    const std::uint64_t limit = qp_.congestion->window().value_or(0);
    if (!window.requests.admit(window.in_flight(), limit)) return false;
    const std::uint32_t bytes = bytes_at(work, send_.next_psn) + nominal_header_bytes;
    if (!build(send_.cursor, send_.next_psn, window.requests.is_due(window.in_flight(), bytes, limit), packet))
        return false;
    window.requests.note(packet.header, bytes);
    window.add(send_.next_psn, end_psn, bytes);
    return true;
}

std::uint32_t Requester::bytes_at(const SendWork& work, std::uint64_t psn) const {
    const std::uint32_t mtu = qp_.attributes.path_mtu;
    return std::min<std::uint32_t>(mtu, work.length - (psn - work.first_psn) * mtu);
}

SendWork* Requester::current_work() {
    while (send_.cursor < send_.requests.size()) {
        SendWork& work = send_.requests[send_.cursor];
        const bool is_new = send_.cursor == send_.started;
        if (is_new) {
            if (!may_start(work)) return nullptr;
            start(work);
        }
        const bool valid = work.fault == Status::success;
        if (valid && send_.next_psn < work.end_psn) return &work;
        if (valid) ++send_.cursor;
        if (is_new) Completer{port_, qp_}.retire();
        if (!valid) break;
    }
    return nullptr;
}

bool Requester::may_start(const SendWork& work) const {
    if (qp_.state() != QpState::rts) return false;
    if (work.has(send_flags::fence) && send_.outstanding_reads != 0) return false;
    // An earlier request may have to be sent again, and need the key.
    if (work.opcode == Opcode::local_invalidate) return send_.started == 0;
    if (send_.outstanding_reads != 0 && qp_.selective && overwrites_atomic(work)) return false;
    return !exceeds_reads(work);
}

/// A WRITE that is placed out of order could change the word before an earlier atomic has had its turn.
bool Requester::overwrites_atomic(const SendWork& work) const {
    if (work.opcode != Opcode::write && work.opcode != Opcode::write_with_immediate) return false;
    for (std::uint32_t index = 0; index < send_.started; ++index) {
        const SendWork& earlier = send_.requests[index];
        if (earlier.is_atomic() && (earlier.remote_address - work.remote_address < work.length ||
                                    work.remote_address - earlier.remote_address < earlier.length))
            return true;
    }
    return false;
}

bool Requester::exceeds_reads(const SendWork& work) const {
    return work.is_read_or_atomic() && send_.outstanding_reads != 0 &&
           send_.outstanding_reads >= qp_.attributes.max_reads_outgoing;
}

bool Requester::waits_for_reads() const {
    return send_.started < send_.requests.size() && exceeds_reads(send_.requests[send_.started]);
}

void Requester::start(SendWork& work) {
    ++send_.started;
    if (work.is_read_or_atomic()) ++send_.outstanding_reads;
    work.first_psn = work.end_psn = send_.next_psn;
    if (work.fault != Status::success) return;
    if (work.is_local()) {
        if (Verdict verdict = run_locally(work)) mark_failed(work, Status::window_bind_error, std::move(*verdict));
        return;
    }
    const std::uint32_t packets = qp_.service != Service::ud ? qp_.packets_for(work.length)
                                  : qp_.is_raw()             ? FrameSender::frames_for(work)
                                                             : 1;
    work.end_psn += packets;
    if (work.is_read_or_atomic() || packets > 1) check_before_sending(work);
}

/// No part of a message leaves unless all of it can. A single packet is checked as it is built.
void Requester::check_before_sending(SendWork& work) {
    if (work.is_read_or_atomic() && qp_.attributes.max_reads_outgoing == 0)
        return mark_failed(work, Status::local_qp_operation_error,
                           violation("read-depth", "{} on a QP whose max_rd_atomic is 0", name_of(work.opcode)));
    if (work.has(send_flags::inline_data)) return;
    const std::uint32_t needed = work.is_read_or_atomic() ? rights::local_write : 0;
    if (Verdict verdict =
            port_.keys.walk(work.sges.view(), 0, work.length - work.prefix_bytes(), qp_.spec.pd, needed, [](auto&) {}))
        mark_failed(work, Status::local_protection_error, std::move(*verdict));
}

Verdict Requester::run_locally(const SendWork& work) {
    switch (work.opcode) {
    case Opcode::local_invalidate: return port_.keys.invalidate(MemoryKey{work.immediate}, qp_.spec.pd, {});
    case Opcode::fast_register:
        if (const auto& update = work.extras->update)
            return port_.keys.update(*update, work.extras->pages, qp_.spec.pd);
        return port_.keys.fast_register(work.extras->binding, work.extras->pages, qp_.spec.pd);
    case Opcode::bind_window: return port_.keys.bind_window(work.extras->binding, qp_.spec.pd, qp_.number);
    default: return {};
    }
}

Verdict Requester::address_datagram(Packet& header, const Datagram& datagram, bool& loops_back) const {
    constexpr std::uint32_t use_own_qkey = 1U << 31;
    if (Verdict verdict = port_.gids.make_route(datagram.address, header.route)) return verdict;
    header.route.source_port = flow_port(header.route.flow_label, qp_.number, datagram.destination_qp);
    header.destination_qp = datagram.destination_qp;
    header.source_qp = qp_.number;
    header.qkey = qp_.spec.type == QpType::gsi || (datagram.qkey & use_own_qkey) != 0 ? qp_.qkey() : datagram.qkey;
    loops_back = port_.loops_back(header.route);
    return {};
}

void Requester::label(std::uint32_t position, OutgoingPacket& packet) const {
    packet.request_id = send_.requests[position].id;
    packet.epoch = qp_.epoch;
    packet.sequence = send_.completed + position;
}

bool Requester::build_frame(SendWork& work, std::uint32_t index, OutgoingPacket& packet) {
    port_.address(packet.header, qp_, opcode_of(Service::ud, Operation::send_only), Psn(send_.next_psn));
    label(send_.cursor, packet);
    Verdict verdict = FrameSender{port_}.build(qp_, work, index, packet);
    if (!verdict) return true;
    mark_failed(work, Status::local_protection_error, std::move(*verdict));
    return false;
}

bool Requester::build(std::uint32_t position, std::uint64_t psn, bool asks_for_ack, OutgoingPacket& packet) {
    if (build_packet(position, psn, asks_for_ack, packet)) return true;
    Completer{port_, qp_}.retire();
    return false;
}

bool Requester::build_packet(std::uint32_t position, std::uint64_t psn, bool asks_for_ack, OutgoingPacket& packet) {
    SendWork& work = send_.requests[position];
    const auto index = static_cast<std::uint32_t>(psn - work.first_psn);
    if (qp_.is_raw()) [[unlikely]]
        return build_frame(work, index, packet);
    const std::uint32_t offset = index * qp_.attributes.path_mtu;
    const bool last = work.is_read_or_atomic() || psn + 1 == work.end_psn;
    // What is sent again goes packet by packet, because the responder may expect any of them.
    const std::uint32_t count =
        last || psn < send_.unsent_psn
            ? 1
            : packets_in_next_frame(port_, qp_, index, static_cast<std::uint32_t>(work.end_psn - psn));
    const std::uint32_t bytes = work.is_read_or_atomic() ? 0
                                : last                   ? work.length - offset
                                                         : count * qp_.attributes.path_mtu;

    Packet& header = packet.header;
    port_.address(header, qp_, opcode_of(qp_.service, operation_for(work.opcode, index == 0, last)), Psn(psn));
    if (qp_.window) [[unlikely]]
        header.telemetry = telemetry_for(*qp_.congestion);
    header.solicited =
        last && work.has(send_flags::solicited) && work.opcode != Opcode::write && !work.is_read_or_atomic();
    const std::uint32_t ack_interval = std::min(port_.settings.ack_request_interval, 1U << send_.log_ack_interval);
    header.ack_requested = qp_.is_reliable() && ((last && !shares_next_ack(port_, qp_, work)) || asks_for_ack ||
                                                 (index + count) % ack_interval < count);
    header.remote_address = work.remote_address + offset;
    header.remote_key = work.remote_key;
    header.dma_length = work.length - offset;
    header.immediate = work.immediate;
    if (qp_.spec.type == QpType::xrc_send) header.source_qp = QpNumber{raw(work.remote_srq)};
    header.compare = work.opcode == Opcode::compare_swap ? work.compare : 0;
    header.swap_or_add = work.swap_or_add;
    bool loops_back = qp_.loops_back;
    if (qp_.is_datagram()) {
        if (Verdict verdict = address_datagram(header, work.extras->datagram, loops_back)) {
            mark_failed(work, Status::local_qp_operation_error, std::move(*verdict));
            return false;
        }
    }

    const Bytes room = packet.frame;
    port_.build(packet, bytes, qp_.spec.handle, loops_back);
    packet.count = count;
    label(position, packet);
    if (work.has(send_flags::inline_data)) {
        std::copy_n(work.extras->inline_data.begin() + offset, bytes, &packet.frame[packet.payload_offset]);
        return true;
    }
    const std::uint32_t prefix = work.prefix_bytes();
    if (offset < prefix) {
        packet.inline_bytes = std::min(bytes, prefix - offset);
        std::copy_n(work.extras->inline_data.begin() + offset, packet.inline_bytes,
                    &packet.frame[packet.payload_offset]);
    }
    if (Verdict verdict =
            port_.keys.walk(work.sges.view(), std::max(offset, prefix) - prefix, bytes - packet.inline_bytes,
                            qp_.spec.pd, 0, [&](const Placement& piece) { PortContext::gather(packet, piece); })) {
        mark_failed(work, Status::local_protection_error, std::move(*verdict));
        packet.frame = room;
        return false;
    }
    return true;
}

bool Requester::finish_packet(Time now, OutgoingPacket& packet, bool gathered) {
    const std::uint32_t index = packet.sequence - send_.completed;
    if (index >= send_.started) return false; // acknowledged or flushed meanwhile, so its buffer is no longer ours
    SendWork& work = send_.requests[index];
    const std::uint64_t psn = work.first_psn + packet.header.psn.since(Psn(work.first_psn));
    std::uint64_t end_psn = work.is_read_or_atomic() ? work.end_psn : psn + packet.count;
    if (qp_.selective) [[unlikely]]
        end_psn = SelectiveRequester{port_, qp_}.finish_packet(now, psn, packet);
    else if (qp_.window) [[unlikely]]
        qp_.window->time(now, psn, packet.header);
    Completer completer{port_, qp_};
    if (!gathered && work.fault == Status::success) {
        mark_failed(work, Status::local_protection_error, PortContext::unreadable(packet));
        send_.cursor = std::min(send_.cursor, index);
        completer.retire();
        return false;
    }
    if (work.fault != Status::success) return false;
    if (!qp_.is_reliable())
        completer.sent_unreliably(end_psn);
    else if (packet.header.ack_requested)
        completer.await(now, end_psn);
    return true;
}

} // namespace rnicsim::roce
