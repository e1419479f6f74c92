/// The responder's checks, in the order in which it makes them, and what follows when one fails.
#include <rnicsim/abi/names.hpp>
#include <rnicsim/roce/replier.hpp>
#include <rnicsim/roce/responder.hpp>

namespace rnicsim::roce {
namespace {

std::uint32_t right_needed_by(PacketKind kind) {
    switch (kind) {
    case PacketKind::write: return rights::remote_write;
    case PacketKind::read: return rights::remote_read;
    case PacketKind::atomic: return rights::remote_atomic;
    default: return 0;
    }
}

} // namespace

bool Responder::check_reliable_sequence(const Packet& packet) {
    if (packet.psn == inbound_.expected_psn) return true;
    Replier replier{port_, qp_};
    if (packet.psn.before(inbound_.expected_psn)) {
        ++port_.counters.duplicate_request;
        const PacketKind kind = packet.info().kind;
        if (kind == PacketKind::read || kind == PacketKind::atomic)
            replier.answer_again(packet);
        else if (!qp_.replies.ack)
            replier.acknowledge(Syndrome::ack);
    } else if (!std::exchange(inbound_.nak_sent, true)) {
        ++port_.counters.out_of_sequence;
        replier.acknowledge(Syndrome::sequence_error);
    }
    return false;
}

/// A gap costs the message that it falls in; the next first packet starts afresh, whatever its PSN.
bool Responder::check_unreliable_sequence(const Packet& packet) {
    if (packet.psn != inbound_.expected_psn) ++port_.counters.out_of_sequence;
    if (packet.psn != inbound_.expected_psn || !continues_properly(packet.info()))
        inbound_.open_message = PacketKind::unknown;
    inbound_.expected_psn = packet.psn + 1;
    return continues_properly(packet.info());
}

bool Responder::continues_properly(const OpcodeInfo& info) const {
    if (inbound_.open_message == PacketKind::unknown) return info.has(trait::first);
    return !info.has(trait::first) && info.kind == inbound_.open_message;
}

Verdict Responder::check_request(const Packet& packet) const {
    if (Verdict verdict = check_operation(packet)) return verdict;
    if (Verdict verdict = check_shared_queue(packet)) return verdict;
    return check_length(packet);
}

Verdict Responder::check_shared_queue(const Packet& packet) const {
    if (qp_.spec.type != QpType::xrc_receive) return {};
    const SrqHandle srq{raw(packet.source_qp)};
    const ReceiveQueue* queue = port_.find_srq(srq);
    if (queue == nullptr || queue->xrc_domain != qp_.spec.pd)
        return violation("qp-rights", "the QP's XRC domain has no SRQ {}", raw(srq));
    if (!packet.info().has(trait::first) && srq != qp_.spec.srq)
        return violation("qp-rights", "it names SRQ {}, but its message began in SRQ {}", raw(srq), raw(qp_.spec.srq));
    return {};
}

Verdict Responder::check_operation(const Packet& packet) const {
    const OpcodeInfo& info = packet.info();
    if (info.kind == PacketKind::unknown) return violation("request-opcode", "the opcode is reserved");
    if (!continues_properly(info))
        return violation("request-opcode", "{}",
                         info.has(trait::first) ? "the previous message has not ended" : "no such message has begun");
    const std::uint32_t needed = right_needed_by(info.kind);
    if ((qp_.attributes.access & needed) != needed)
        return violation("qp-rights", "the QP's access flags ({:#x}) do not allow it", qp_.attributes.access);
    if ((info.kind == PacketKind::read || info.kind == PacketKind::atomic) && !Replier{port_, qp_}.has_room())
        return violation("responder-depth", "more READs and atomics are outstanding than max_dest_rd_atomic, {}",
                         qp_.attributes.max_reads_incoming);
    if (info.kind == PacketKind::atomic && packet.remote_address % 8 != 0)
        return violation("atomic-alignment", "address {:#x} is not a multiple of 8", packet.remote_address);
    return {};
}

Verdict Responder::check_length(const Packet& packet) const {
    const OpcodeInfo& info = packet.info();
    const std::size_t bytes = packet.payload.size();
    const std::size_t mtu = qp_.attributes.path_mtu;
    const std::size_t most = info.has(trait::payload) ? mtu : 0;
    const std::size_t least = !info.has(trait::last) ? mtu : info.has(trait::first) ? 0 : 1;
    if (bytes < least || bytes > most)
        return violation("request-length", "a payload of {} bytes does not suit this opcode at a path MTU of {}", bytes,
                         mtu);
    if (info.has(trait::reth) && packet.dma_length > max_message_bytes)
        return violation("request-length", "{} bytes exceed the longest message", packet.dma_length);
    return info.kind == PacketKind::write ? check_write_length(packet) : Verdict{};
}

Verdict Responder::check_write_length(const Packet& packet) const {
    const bool first = packet.info().has(trait::first);
    const std::uint64_t announced = first ? packet.dma_length : inbound_.write_length;
    const std::uint64_t arrived = (first ? 0 : inbound_.received_bytes) + packet.payload.size();
    if (packet.info().has(trait::last) ? arrived == announced : arrived < announced) return {};
    return violation("request-length", "the WRITE announced {} bytes, and this packet ends at byte {}", announced,
                     arrived);
}

/// A first packet is checked for all of its message, a later one for its own bytes.
Access Responder::remote_access(const Packet& packet) const {
    const OpcodeInfo& info = packet.info();
    Access access{packet.remote_key,
                  packet.remote_address,
                  packet.dma_length,
                  right_needed_by(info.kind),
                  port_.remote_pd(qp_, SrqHandle{raw(packet.source_qp)}),
                  qp_.number};
    if (info.kind == PacketKind::atomic) access.length = sizeof(std::uint64_t);
    if (!info.has(trait::first)) {
        access.key = inbound_.write_key;
        access.address = inbound_.write_address + inbound_.received_bytes;
        access.length = packet.payload.size();
    }
    return access;
}

/// Refuses the packet if the key does not allow it. An empty READ or WRITE needs no key.
Placement Responder::check_remote_key(const Packet& packet, const Access& access) {
    if (access.length == 0) return {};
    const Placement placement = port_.keys.resolve(access);
    if (!placement) refuse(packet, Syndrome::remote_access_error, port_.keys.explain(access, placement.fault));
    return placement;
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
                               inbound_.holds_receive ? "completed the receive with" : "raised",
                               inbound_.holds_receive ? name_of(status) : name_of(event)));
    if (inbound_.holds_receive)
        port_.complete_receive(qp_, {.status = status});
    else
        port_.raise(event, qp_);
    Replier{port_, qp_}.refuse(syndrome, packet.psn);
}

/// The receive request is at fault. Without a cause, it has been reported already.
void Responder::fail_receive(const Packet& packet, Status status, Verdict cause) {
    const bool too_short = status == Status::local_length_error;
    const bool fatal = qp_.is_reliable() || !too_short;
    if (cause) {
        const std::string queue = qp_.spec.srq == no_srq ? "receive" : fmt::format("SRQ {}", raw(qp_.spec.srq));
        port_.diagnose(std::move(*cause),
                       fmt::format("QP {}, {} slot {}", raw(qp_.number), queue, inbound_.receive.origin.slot),
                       fmt::format("completed with {}{}", name_of(status), fatal ? "; the QP is now in ERR" : ""));
    }
    inbound_.open_message = PacketKind::unknown;
    port_.complete_receive(qp_, {.status = status});
    if (qp_.is_reliable())
        Replier{port_, qp_}.refuse(too_short ? Syndrome::invalid_request : Syndrome::remote_operation_error,
                                   packet.psn);
    else if (fatal)
        port_.fail(qp_);
}

} // namespace rnicsim::roce
