#include <rnicsim/roce/responder.hpp>

#include <rnicsim/abi/names.hpp>
#include <rnicsim/roce/response_sender.hpp>
#include <rnicsim/roce/selective_responder.hpp>
#include <rnicsim/roce/trains.hpp>

namespace rnicsim::roce {
namespace {

/// Where an atomic's eight bytes lie, unless the region's pages split or misalign them.
std::optional<BusAddress> atomic_target(const Placement& placement) {
    std::optional<BusAddress> target;
    placement.for_each_extent([&](BusAddress address, std::uint32_t length) {
        if (length == sizeof(std::uint64_t) && raw(address) % length == 0) target = address;
    });
    return target;
}

} // namespace

void Responder::prerequisites(const Packet& packet, Prerequisites& needs) const {
    const OpcodeInfo& info = packet.info();
    if (qp_.is_reliable() && packet.psn != inbound_.expected_psn) {
        if (qp_.selective) SelectiveResponder{port_, qp_}.prerequisites(packet, needs);
    } else if (info.consumes_receive() && !receives().holds_one()) {
        if (!checker().check_shared_queue(packet)) receives().prerequisites(packet, needs);
    } else if (info.kind == PacketKind::atomic && !checker().check_request(packet)) {
        if (const Placement placement = port_.keys.resolve(checker().remote_access(packet)))
            needs.atomic_target = atomic_target(placement);
        needs.atomic_qp = qp_.spec.handle;
    }
}

void Responder::receive(const Packet& packet, std::optional<std::uint64_t> atomic_operand) {
    if (qp_.state() == QpState::rtr && !std::exchange(inbound_.established, true))
        port_.raise(EventType::communication_established, qp_);
    if (!(qp_.is_reliable() ? check_reliable_sequence(packet) : check_unreliable_sequence(packet))) return;
    if (Verdict verdict = checker().check_request(packet))
        return refuse(packet, Syndrome::invalid_request, std::move(*verdict));
    if (qp_.spec.type == QpType::xrc_receive) qp_.spec.srq = SrqHandle{raw(packet.source_qp)};

    const OpcodeInfo& info = packet.info();
    if (info.consumes_receive() && !receives().take()) {
        if (qp_.is_reliable()) {
            inbound_.nak_sent = true;
            ResponseSender{port_, qp_}.acknowledge(rnr_nak(qp_.attributes.min_rnr_timer));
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
    accept(packet, packets_in(port_, qp_, packet));
    if (info.has(trait::last) && receives().holds_one() && info.consumes_receive())
        receives().complete(receives().completion_for(packet, inbound_.received_bytes));
    // A NAK that still waits has been overtaken by events, and becomes an ACK.
    const bool ends_message = info.has(trait::last) && !takes_trains(port_, qp_);
    if (qp_.is_reliable() && (packet.ack_requested || ends_message || qp_.responses.ack))
        ResponseSender{port_, qp_}.acknowledge(Syndrome::ack);
}

bool Responder::check_reliable_sequence(const Packet& packet) {
    if (packet.psn == inbound_.expected_psn) return true;
    ResponseSender responses{port_, qp_};
    if (packet.psn.before(inbound_.expected_psn)) {
        ++port_.counters.duplicate_request;
        const PacketKind kind = packet.info().kind;
        if (kind == PacketKind::read || kind == PacketKind::atomic)
            responses.respond_to_duplicate(packet);
        else if (!qp_.responses.ack)
            responses.acknowledge(Syndrome::ack);
    } else if (!std::exchange(inbound_.nak_sent, true)) {
        ++port_.counters.out_of_sequence;
        responses.acknowledge(Syndrome::sequence_error);
    }
    return false;
}

/// A gap costs the message that it falls in; the next first packet starts afresh, whatever its PSN.
bool Responder::check_unreliable_sequence(const Packet& packet) {
    if (packet.psn != inbound_.expected_psn) ++port_.counters.out_of_sequence;
    if (packet.psn != inbound_.expected_psn || !checker().is_in_opcode_sequence(packet.info()))
        inbound_.open_message = PacketKind::unknown;
    inbound_.expected_psn = packet.psn + 1;
    return checker().is_in_opcode_sequence(packet.info());
}

/// Refuses the packet if the key does not allow it. An empty READ or WRITE needs no key.
Placement Responder::check_remote_key(const Packet& packet) {
    const Access access = checker().remote_access(packet);
    if (access.length == 0) return {};
    const Placement placement = port_.keys.resolve(access);
    if (!placement) refuse(packet, Syndrome::remote_access_error, port_.keys.explain(access, placement.fault));
    return placement;
}

bool Responder::execute_send(const Packet& packet) {
    const std::uint64_t offset = inbound_.received_bytes;
    if (!receives().deliver(packet, offset, packet.payload, offset + packet.payload.size())) return false;
    if (!packet.info().has(trait::ieth)) return true;
    Verdict verdict =
        port_.keys.invalidate(MemoryKey{packet.immediate}, port_.remote_pd(qp_, qp_.spec.srq), qp_.number);
    if (!verdict) return true;
    refuse(packet, Syndrome::invalid_request, std::move(*verdict));
    return false;
}

bool Responder::execute_write(const Packet& packet) {
    Placement placement = check_remote_key(packet);
    if (!placement) return false;
    if (packet.info().has(trait::immediate) && !receives().deliver(packet, 0, {}, 0)) return false;
    if (packet.info().has(trait::first)) {
        ++port_.counters.rx_write_requests;
        inbound_.write_key = packet.remote_key;
        inbound_.write_address = packet.remote_address;
        inbound_.write_length = packet.dma_length;
    }
    placement.length = packet.payload.size();
    port_.write(placement, packet.payload, qp_.request_guard());
    return true;
}

void Responder::execute_read(const Packet& packet) {
    if (!check_remote_key(packet)) return;
    ++port_.counters.rx_read_requests;
    accept(packet, qp_.packets_for(packet.dma_length));
    ResponseSender{port_, qp_}.respond(packet, 0);
}

void Responder::execute_atomic(const Packet& packet, std::optional<std::uint64_t> operand) {
    const Placement placement = check_remote_key(packet);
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
    ResponseSender{port_, qp_}.respond(packet, *operand);
}

void Responder::accept(const Packet& packet, std::uint32_t psns) {
    const bool last = packet.info().has(trait::last);
    inbound_.expected_psn = packet.psn + psns;
    inbound_.nak_sent = false;
    inbound_.open_message = last ? PacketKind::unknown : packet.info().kind;
    if (last) inbound_.msn = (inbound_.msn + 1) & 0xffffff;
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
    if (!receives().take()) return;

    // An IPv4 header, without its options, takes the last 20 of the 40 bytes.
    const std::size_t kept = packet.route.network == NetworkType::ipv4 ? 20 : grh_bytes;
    const std::uint64_t end = grh_bytes + packet.payload.size();
    std::array<std::uint8_t, grh_bytes> header{};
    std::copy_n(packet.network_header.begin(), kept, header.end() - kept);
    if (!receives().deliver(packet, 0, header, end) || !receives().deliver(packet, grh_bytes, packet.payload, end))
        return;
    Completion completion = receives().completion_for(packet, end);
    completion.flags |= completion_flags::has_grh;
    completion.pkey_index = pkey_index;
    receives().complete(completion);
}

std::string Responder::subject(const Packet& packet) const {
    return fmt::format("QP {}, {} with PSN {} from {}", raw(qp_.number), name_of(packet.opcode), packet.psn.value(),
                       format_gid(packet.route.source));
}

/// The peer is at fault. Software hears of it through the receive request in use, or else through an event.
void Responder::refuse(const Packet& packet, Syndrome syndrome, Violation broken) {
    inbound_.open_message = PacketKind::unknown;
    if (!qp_.is_reliable()) {
        ++port_.counters.rx_roce_discards;
        return port_.diagnose(std::move(broken), subject(packet), "the message was dropped");
    }
    const bool denied = syndrome == Syndrome::remote_access_error;
    const Status status = denied ? Status::local_access_error : Status::remote_invalid_request;
    const EventType event = denied                                  ? EventType::qp_access_error
                            : syndrome == Syndrome::invalid_request ? EventType::qp_request_error
                                                                    : EventType::qp_fatal;
    port_.diagnose(std::move(broken), subject(packet),
                   fmt::format("answered with {} and {} {}; the QP is now in ERR", name_of(syndrome),
                               receives().holds_one() ? "completed the receive with" : "raised",
                               receives().holds_one() ? name_of(status) : name_of(event)));
    if (receives().holds_one())
        receives().complete({.status = status});
    else
        port_.raise(event, qp_);
    ResponseSender{port_, qp_}.refuse(syndrome, packet.psn);
}

} // namespace rnicsim::roce
