#include <rnicsim/roce/request_checker.hpp>

#include <rnicsim/roce/response_sender.hpp>
#include <rnicsim/roce/trains.hpp>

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

Verdict RequestChecker::check_request(const Packet& packet) const {
    if (Verdict verdict = check_operation(packet)) return verdict;
    if (Verdict verdict = check_shared_queue(packet)) return verdict;
    if (packet.info().has(trait::sreth)) [[unlikely]] {
        if (Verdict verdict = check_position(packet)) return verdict;
    }
    return check_length(packet);
}

bool RequestChecker::may_keep(const Packet& packet) const {
    const OpcodeInfo& info = packet.info();
    const std::uint32_t needed = right_needed_by(info.kind);
    return info.is_request() && (qp_.attributes.access & needed) == needed &&
           packet.payload.size() <= qp_.attributes.path_mtu &&
           (info.kind != PacketKind::write || packet.payload.size() <= packet.dma_length) &&
           (qp_.spec.type != QpType::xrc_receive || has_shared_queue(SrqHandle{raw(packet.source_qp)}));
}

/// Under selective repeat a packet says where it belongs, and that must follow from those before it.
Verdict RequestChecker::check_position(const Packet& packet) const {
    const OpcodeInfo& info = packet.info();
    const SelectiveHeaders& fields = packet.selective;
    const std::uint32_t offset = info.has(trait::first) ? 0 : inbound_.received_bytes;
    if (info.has(trait::oeth) && fields.offset != offset)
        return violation("request-length", "it claims byte {} of its message, and stands at byte {}", fields.offset,
                         offset);
    if (info.kind == PacketKind::send && fields.number != qp_.selective->receives_completed)
        return violation("request-opcode", "it names receive request {}, but {} is next", fields.number,
                         qp_.selective->receives_completed);
    if (info.kind == PacketKind::write && !info.has(trait::first) &&
        (packet.remote_key != inbound_.write_key || packet.remote_address != inbound_.write_address + offset ||
         packet.dma_length != inbound_.write_length - offset))
        return violation("request-length", "its address, key or length is not that of byte {} of its WRITE", offset);
    return {};
}

bool RequestChecker::has_shared_queue(SrqHandle srq) const {
    const ReceiveQueue* queue = port_.srqs.find(srq);
    return queue != nullptr && queue->xrc_domain == qp_.spec.pd;
}

bool RequestChecker::is_in_opcode_sequence(const OpcodeInfo& info) const {
    if (inbound_.open_message == PacketKind::unknown) return info.has(trait::first);
    return !info.has(trait::first) && info.kind == inbound_.open_message;
}

Verdict RequestChecker::check_operation(const Packet& packet) const {
    const OpcodeInfo& info = packet.info();
    if (info.kind == PacketKind::unknown) return violation("request-opcode", "the opcode is reserved");
    if (info.has(trait::placement)) return violation("request-opcode", "the adapter does not offer it");
    if (!is_in_opcode_sequence(info))
        return violation("request-opcode", "{}",
                         info.has(trait::first) ? "the previous message has not ended" : "no such message has begun");
    const std::uint32_t needed = right_needed_by(info.kind);
    if ((qp_.attributes.access & needed) != needed)
        return violation("qp-rights", "the QP's access flags ({:#x}) do not allow it", qp_.attributes.access);
    if ((info.kind == PacketKind::read || info.kind == PacketKind::atomic) &&
        !ResponseSender{port_, qp_}.has_free_resource())
        return violation("responder-depth", "more READs and atomics are outstanding than max_dest_rd_atomic, {}",
                         qp_.attributes.max_reads_incoming);
    if (info.kind == PacketKind::atomic && packet.remote_address % 8 != 0)
        return violation("atomic-alignment", "address {:#x} is not a multiple of 8", packet.remote_address);
    return {};
}

Verdict RequestChecker::check_shared_queue(const Packet& packet) const {
    if (qp_.spec.type != QpType::xrc_receive) return {};
    const SrqHandle srq{raw(packet.source_qp)};
    if (!has_shared_queue(srq)) return violation("qp-rights", "the QP's XRC domain has no SRQ {}", raw(srq));
    if (!packet.info().has(trait::first) && srq != qp_.spec.srq)
        return violation("qp-rights", "it names SRQ {}, but its message began in SRQ {}", raw(srq), raw(qp_.spec.srq));
    return {};
}

Verdict RequestChecker::check_length(const Packet& packet) const {
    const OpcodeInfo& info = packet.info();
    const std::size_t bytes = packet.payload.size();
    const std::size_t mtu = qp_.attributes.path_mtu;
    const std::size_t most = info.has(trait::payload) ? mtu * packets_in(port_, qp_, packet) : 0;
    const std::size_t least = !info.has(trait::last) ? mtu : info.has(trait::first) ? 0 : 1;
    if (bytes < least || bytes > most)
        return violation("request-length", "a payload of {} bytes does not suit this opcode at a path MTU of {}", bytes,
                         mtu);
    if (info.has(trait::reth) && packet.dma_length > max_message_bytes)
        return violation("request-length", "{} bytes exceed the longest message", packet.dma_length);
    return info.kind == PacketKind::write ? check_write_length(packet) : Verdict{};
}

Verdict RequestChecker::check_write_length(const Packet& packet) const {
    const bool first = packet.info().has(trait::first);
    const std::uint64_t announced = first ? packet.dma_length : inbound_.write_length;
    const std::uint64_t arrived = (first ? 0 : inbound_.received_bytes) + packet.payload.size();
    if (packet.info().has(trait::last) ? arrived == announced : arrived < announced) return {};
    return violation("request-length", "the WRITE announced {} bytes, and this packet ends at byte {}", announced,
                     arrived);
}

/// A packet with an address is checked for all the rest of its message, another for its own bytes.
Access RequestChecker::remote_access(const Packet& packet) const {
    const OpcodeInfo& info = packet.info();
    Access access{packet.remote_key,
                  packet.remote_address,
                  packet.dma_length,
                  right_needed_by(info.kind),
                  port_.remote_pd(qp_, SrqHandle{raw(packet.source_qp)}),
                  qp_.number};
    if (info.kind == PacketKind::atomic) access.length = sizeof(std::uint64_t);
    if (!info.has(trait::first | trait::sreth)) {
        access.key = inbound_.write_key;
        access.address = inbound_.write_address + inbound_.received_bytes;
        access.length = packet.payload.size();
    }
    return access;
}

} // namespace rnicsim::roce
