/// What an instruction that moves data does to memory, or with what it finds there.
#pragma once

#include "instruction.hpp"

namespace rnicsim::exec {

struct MemoryWrite {
    std::uint64_t address = 0;
    std::uint64_t enables = 0; ///< a bit for each byte that is written
    Instruction::Value bytes{};
};

/// Empty unless the instruction is a store. Of a string instruction, this is the next element.
std::optional<MemoryWrite> write_of(const Instruction& instruction);

/// Whether it is a store from a register or of a constant, which reads no memory.
bool is_plain_store(const Instruction& instruction);

struct MemoryRead {
    std::uint64_t address = 0;
    std::uint64_t size = 0;
};

/// Empty unless the instruction loads a general register. An exchange both reads and writes.
std::optional<MemoryRead> read_of(const Instruction& instruction);
/// Gives that register the bytes that were read.
void finish_read(Instruction& instruction, std::uint64_t value);

/// Carries out a move into a general register, or a LEA, and skips it. False for any other instruction, or if
/// `may_read` refuses the memory that it reads.
bool carry_out_move(Instruction& instruction, bool (*may_read)(const MemoryRead&));

} // namespace rnicsim::exec
