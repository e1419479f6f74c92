#include <rnicsim/abi/names.hpp>
#include <rnicsim/roce/replier.hpp>
#include <rnicsim/roce/responder.hpp>

namespace rnicsim::roce {
namespace {

bool consumes_receive(const OpcodeInfo& info) { return info.kind == PacketKind::send || info.has(trait::immediate); }

/// Where an atomic's eight bytes lie, unless the region's pages split or misalign them.
std::optional<BusAddress> atomic_target(const Placement& placement) {
    std::optional<BusAddress> target;
    placement.for_each_extent([&](BusAddress address, std::uint32_t length) {
        if (length == sizeof(std::uint64_t) && raw(address) % length == 0) target = address;
    });
    return target;
}

} // namespace

void Responder::post_receive(const ReceiveRequest& request, Origin origin) {
    Verdict verdict = qp_.receives.post(request, origin);
    const bool is_misplaced = qp_.state() == QpState::reset || qp_.spec.srq != no_srq;
    if (is_misplaced)
        verdict = qp_.spec.srq != no_srq ? violation("receive-with-srq",
                                                     "the QP takes its receive requests from SRQ {}", raw(qp_.spec.srq))
                                         : violation("receive-in-reset", "a receive request was posted in state RESET");
    if (verdict)
        port_.diagnose(std::move(*verdict), fmt::format("QP {}, receive slot {}", raw(qp_.number), origin.slot),
                       is_misplaced ? "completed with WR_FLUSH_ERR" : "it fails when a message takes it");
    if (!is_misplaced && qp_.state() != QpState::error) return;
    qp_.receives.requests.drop_front(); // in these cases there is no other
    const Completion flushed{
        .id = request.id, .qp = qp_.spec.handle, .opcode = Opcode::receive, .status = Status::flushed};
    port_.counters.count_failure(flushed);
    port_.environment.complete(flushed, origin.slot, true);
}

void Responder::prerequisites(const Packet& packet, Prerequisites& needs) const {
    const OpcodeInfo& info = packet.info();
    if (qp_.is_reliable() && packet.psn != inbound_.expected_psn) return;
    if (consumes_receive(info) && !inbound_.holds_receive && qp_.spec.type == QpType::xrc_receive) {
        const SrqHandle srq{raw(packet.source_qp)};
        if (check_shared_queue(packet)) return;
        if (port_.find_srq(srq)->requests.empty()) needs.starved_srq = srq;
        if (port_.falls_below_limit(srq, 1)) needs.low_srq = srq;
    } else if (consumes_receive(info) && !inbound_.holds_receive) {
        const ReceiveQueue* queue = port_.receive_queue_of(qp_);
        if (queue != nullptr && queue->requests.empty()) needs.starved_qps.push_back(qp_.spec.handle);
        if (port_.falls_below_limit(qp_.spec.srq, 1)) needs.low_srq = qp_.spec.srq;
    } else if (info.kind == PacketKind::atomic && !check_request(packet)) {
        if (const Placement placement = port_.keys.resolve(remote_access(packet)))
            needs.atomic_target = atomic_target(placement);
        needs.atomic_qp = qp_.spec.handle;
    }
}

void Responder::receive(const Packet& packet, std::optional<std::uint64_t> atomic_operand) {
    if (qp_.state() == QpState::rtr && !std::exchange(inbound_.established, true))
        port_.raise(EventType::communication_established, qp_);
    if (!(qp_.is_reliable() ? check_reliable_sequence(packet) : check_unreliable_sequence(packet))) return;
    if (Verdict verdict = check_request(packet)) return refuse(packet, Syndrome::invalid_request, std::move(*verdict));
    if (qp_.spec.type == QpType::xrc_receive) qp_.spec.srq = SrqHandle{raw(packet.source_qp)};

    const OpcodeInfo& info = packet.info();
    if (consumes_receive(info) && !take_receive()) {
        if (qp_.is_reliable()) {
            inbound_.nak_sent = true;
            Replier{port_, qp_}.acknowledge(rnr_nak(qp_.attributes.min_rnr_timer));
        } else {
            inbound_.open_message = PacketKind::unknown;
        }
        return;
    }
    if (info.kind == PacketKind::read) return execute_read(packet);
    if (info.kind == PacketKind::atomic) return execute_atomic(packet, atomic_operand);

    if (info.has(trait::first)) inbound_.received_bytes = 0;
    if (!(info.kind == PacketKind::send ? execute_send(packet) : execute_write(packet))) return;
    inbound_.received_bytes += packet.payload.size();
    accept(packet, 1);
    if (info.has(trait::last) && inbound_.holds_receive && consumes_receive(info))
        port_.complete_receive(qp_, completion_for(packet));
    // A NAK that still waits has been overtaken by events, and becomes an ACK.
    if (qp_.is_reliable() && (packet.ack_requested || info.has(trait::last) || qp_.replies.ack))
        Replier{port_, qp_}.acknowledge(Syndrome::ack);
}

bool Responder::take_receive() {
    if (inbound_.holds_receive) return true;
    ReceiveQueue* queue = port_.receive_queue_of(qp_);
    if (queue == nullptr || queue->requests.empty()) {
        ++port_.counters.out_of_buffer;
        return false;
    }
    queue->take(inbound_.receive);
    if (port_.falls_below_limit(qp_.spec.srq, 0)) {
        queue->limit = 0;
        port_.environment.raise({EventType::srq_limit_reached, raw(qp_.spec.srq)});
    }
    return inbound_.holds_receive = true;
}

/// Writes into the receive buffer, which the message is known to fill as far as `end`.
bool Responder::deliver(const Packet& packet, std::uint64_t offset, ConstBytes data, std::uint64_t end) {
    const ReceiveWork& work = inbound_.receive;
    const ReceiveQueue* queue = port_.receive_queue_of(qp_);
    if (work.origin.fault != Status::success) {
        fail_receive(packet, work.origin.fault, {});
    } else if (end > std::min(work.room, max_message_bytes)) {
        fail_receive(packet, Status::local_length_error,
                     violation("receive-length", "a message of {}{} bytes{} met a buffer of {}",
                               packet.info().has(trait::last) ? "" : "more than ", end,
                               qp_.is_datagram() ? ", with the 40 of its network header," : "", work.room));
    } else if (Verdict verdict = port_.scatter(work.sges, offset, data, queue != nullptr ? queue->pd : qp_.spec.pd)) {
        fail_receive(packet, Status::local_protection_error, std::move(verdict));
    } else {
        return true;
    }
    return false;
}

bool Responder::execute_send(const Packet& packet) {
    const std::uint64_t offset = inbound_.received_bytes;
    if (!deliver(packet, offset, packet.payload, offset + packet.payload.size())) return false;
    if (!packet.info().has(trait::ieth)) return true;
    Verdict verdict =
        port_.keys.invalidate(MemoryKey{packet.immediate}, port_.remote_pd(qp_, qp_.spec.srq), qp_.number);
    if (!verdict) return true;
    refuse(packet, Syndrome::invalid_request, std::move(*verdict));
    return false;
}

bool Responder::execute_write(const Packet& packet) {
    Placement placement = check_remote_key(packet, remote_access(packet));
    if (!placement) return false;
    if (packet.info().has(trait::immediate) && !deliver(packet, 0, {}, 0)) return false;
    if (packet.info().has(trait::first)) {
        ++port_.counters.rx_write_requests;
        inbound_.write_key = packet.remote_key;
        inbound_.write_address = packet.remote_address;
        inbound_.write_length = packet.dma_length;
    }
    placement.length = packet.payload.size();
    port_.write(placement, packet.payload);
    return true;
}

void Responder::execute_read(const Packet& packet) {
    if (!check_remote_key(packet, remote_access(packet))) return;
    ++port_.counters.rx_read_requests;
    accept(packet, qp_.packets_for(packet.dma_length));
    Replier{port_, qp_}.answer(packet, 0);
}

void Responder::execute_atomic(const Packet& packet, std::optional<std::uint64_t> operand) {
    const Placement placement = check_remote_key(packet, remote_access(packet));
    if (!placement) return;
    const std::optional<BusAddress> target = atomic_target(placement);
    if (!target)
        return refuse(
            packet, Syndrome::invalid_request,
            violation("atomic-alignment", "address {:#x} is not aligned in host memory", packet.remote_address));
    if (!operand)
        return refuse(packet, Syndrome::remote_operation_error,
                      violation("dma-read", "reading the operand at bus address {:#x} failed", raw(*target)));
    const bool adds = operation_of(packet.opcode) == Operation::fetch_add;
    const std::uint64_t result = adds ? *operand + packet.swap_or_add : packet.swap_or_add;
    if (adds || *operand == packet.compare) port_.environment.write_memory(*target, bytes_of(result));
    ++port_.counters.rx_atomic_requests;
    accept(packet, 1);
    Replier{port_, qp_}.answer(packet, *operand);
}

void Responder::accept(const Packet& packet, std::uint32_t psns) {
    const bool last = packet.info().has(trait::last);
    inbound_.expected_psn = packet.psn + psns;
    inbound_.nak_sent = false;
    inbound_.open_message = last ? PacketKind::unknown : packet.info().kind;
    if (last) inbound_.message_number = (inbound_.message_number + 1) & 0xffffff;
}

Completion Responder::completion_for(const Packet& packet) const {
    const OpcodeInfo& info = packet.info();
    Completion completion{.length = inbound_.received_bytes,
                          .immediate = info.has(trait::immediate | trait::ieth) ? packet.immediate : 0,
                          .source_qp = qp_.is_datagram() ? packet.source_qp : qp_.attributes.destination_qp,
                          .pkey_index = qp_.attributes.pkey_index,
                          .source_mac = packet.route.source_mac,
                          .opcode =
                              info.kind == PacketKind::send ? Opcode::receive : Opcode::receive_write_with_immediate,
                          .network = packet.route.network,
                          .service_level = packet.route.vlan_priority};
    if (info.has(trait::immediate)) completion.flags |= completion_flags::has_immediate;
    if (info.has(trait::ieth)) completion.flags |= completion_flags::has_invalidated_key;
    if (packet.solicited) completion.flags |= completion_flags::solicited;
    if (packet.route.vlan != no_vlan) {
        completion.flags |= completion_flags::has_vlan;
        completion.vlan = packet.route.vlan;
    }
    return completion;
}

void Responder::receive_frame(const Packet& packet) {
    if (!take_receive() || !deliver(packet, 0, packet.payload, packet.payload.size())) return;
    port_.complete_receive(qp_, {.length = static_cast<std::uint32_t>(packet.payload.size())});
}

void Responder::receive_datagram(const Packet& packet, std::uint16_t pkey_index) {
    if (packet.qkey != qp_.qkey()) {
        ++port_.counters.bad_qkeys;
        return refuse(packet, Syndrome::invalid_request,
                      violation("qkey-mismatch", "it carries Q_Key {:#x}; the QP's is {:#x}", packet.qkey, qp_.qkey()));
    }
    if (packet.payload.size() > port_.settings.port_mtu)
        return refuse(packet, Syndrome::invalid_request,
                      violation("request-length", "{} bytes exceed the port's MTU", packet.payload.size()));
    if (!take_receive()) return;

    // An IPv4 header, without its options, takes the last 20 of the 40 bytes.
    const std::size_t kept = packet.route.network == NetworkType::ipv4 ? 20 : grh_bytes;
    const std::uint64_t end = grh_bytes + packet.payload.size();
    std::array<std::uint8_t, grh_bytes> header{};
    std::copy_n(packet.network_header.begin(), kept, header.end() - kept);
    if (!deliver(packet, 0, header, end) || !deliver(packet, grh_bytes, packet.payload, end)) return;
    inbound_.received_bytes = end;
    Completion completion = completion_for(packet);
    completion.flags |= completion_flags::has_grh;
    completion.pkey_index = pkey_index;
    port_.complete_receive(qp_, completion);
}

} // namespace rnicsim::roce
