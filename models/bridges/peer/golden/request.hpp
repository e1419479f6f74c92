#pragma once

#include <rnicsim/abi/verbs.hpp>

namespace rnicsim::golden {

/// A work request with one buffer, which always makes a completion. A receive has only the id and the buffer.
struct Request {
    std::uint64_t id = 0;
    Opcode opcode = Opcode::send;
    std::uint8_t flags = 0; ///< send_flags::fence and send_flags::solicited
    std::uint64_t address = 0;
    std::uint32_t length = 0;
    std::uint64_t remote_address = 0;
    MemoryKey remote_key{};
    std::uint32_t immediate = 0; ///< or the key to invalidate
    std::uint64_t compare = 0;
    std::uint64_t swap_or_add = 0;

    /// `buffer` must outlive the result.
    SendRequest as_send(const Sge& buffer) const {
        return {.id = id,
                .opcode = opcode,
                .flags = static_cast<std::uint8_t>(flags | send_flags::signalled),
                .sges = {&buffer, length != 0 ? 1U : 0U},
                .remote_address = remote_address,
                .remote_key = remote_key,
                .immediate = immediate,
                .invalidate_key = MemoryKey{immediate},
                .compare = compare,
                .swap_or_add = swap_or_add};
    }
};

} // namespace rnicsim::golden
