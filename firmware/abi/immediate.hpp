#pragma once

#include <rnicsim/abi/verbs.hpp>

namespace rnicsim {

constexpr bool invalidates_key(Opcode opcode) {
    return opcode == Opcode::send_with_invalidate || opcode == Opcode::local_invalidate;
}

/// Descriptors and packets keep a request's immediate data, or the key that it invalidates, in one field.
constexpr std::uint32_t immediate_or_key(const SendRequest& request) {
    return invalidates_key(request.opcode) ? raw(request.invalidate_key) : request.immediate;
}

} // namespace rnicsim
