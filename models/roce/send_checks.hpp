/// What a send request must be before any transport starts it.
#pragma once

#include <rnicsim/abi/names.hpp>
#include <rnicsim/roce/work.hpp>

namespace rnicsim::roce {

constexpr bool type_supports(QpType type, Opcode opcode) {
    if (type == QpType::xrc_receive) return false;
    if (type == QpType::raw_packet) return opcode == Opcode::send || opcode == Opcode::no_operation;
    if (type == QpType::xrc_send) type = QpType::rc;
    switch (opcode) {
    case Opcode::send:
    case Opcode::send_with_immediate:
    case Opcode::no_operation: return true;
    case Opcode::write:
    case Opcode::write_with_immediate:
    case Opcode::local_invalidate:
    case Opcode::fast_register:
    case Opcode::bind_window: return type == QpType::rc || type == QpType::uc;
    case Opcode::read:
    case Opcode::compare_swap:
    case Opcode::fetch_add:
    case Opcode::send_with_invalidate: return type == QpType::rc;
    default: return false;
    }
}

inline Verdict check_send_opcode(const QpSpec& qp, const SendRequest& request) {
    if (request.update == nullptr && !type_supports(qp.type, request.opcode))
        return violation("opcode-for-qp-type", "{} QPs cannot do {}", name_of(qp.type), name_of(request.opcode));
    if (request.opcode == Opcode::fast_register && !qp.privileged)
        return violation("fast-register-privilege", "only the kernel's QPs may do fast registration");
    if (request.sges.size() > qp.capacity.send_sges && (request.flags & send_flags::inline_data) == 0)
        return violation("sge-count", "{} SGEs exceed the queue's {}", request.sges.size(), qp.capacity.send_sges);
    return {};
}

inline Verdict check_send_length(const QpSpec& qp, const SendWork& work, std::uint64_t length, std::uint16_t mtu) {
    if (length > max_message_bytes)
        return violation("message-length", "{} bytes exceed the longest message, {}", length, max_message_bytes);
    if (work.has(send_flags::inline_data) && length > qp.capacity.inline_bytes)
        return violation("inline-length", "{} bytes exceed the QP's {} of inline data", length,
                         qp.capacity.inline_bytes);
    if ((qp.type == QpType::ud || qp.type == QpType::gsi) && length > mtu)
        return violation("datagram-length", "{} bytes exceed the port's MTU of {}", length, mtu);
    if (work.is_atomic() && length != sizeof(std::uint64_t))
        return violation("atomic-length", "the result of an atomic takes 8 bytes, not {}", length);
    return {};
}

} // namespace rnicsim::roce
