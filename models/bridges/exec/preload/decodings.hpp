/// Decodes instructions, and keeps those that trap again and again. Signal handlers may call it: it takes no lock.
#pragma once

#include <Zydis/Zydis.h>

#include <array>
#include <cstdint>

namespace rnicsim::exec {

struct Decoding {
    ZydisDecodedInstruction instruction; ///< all zero if the bytes are no instruction
    std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> operands;
};

/// Returns a remembered decoding of the same bytes, or else `room`.
const Decoding& decode(const std::uint8_t* code, Decoding& room);
/// Does nothing once there is no place left.
void remember_decoding(const std::uint8_t* code, const Decoding& decoding);

} // namespace rnicsim::exec
