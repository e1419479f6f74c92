#pragma once

#include <Zydis/Zydis.h>

#include <array>
#include <cstdint>
#include <span>

#include <ucontext.h>

namespace rnicsim::exec {

/// The x86-64 instruction at which a signal found a thread.
class Instruction {
public:
    explicit Instruction(ucontext_t& context);

    /// ZYDIS_MNEMONIC_INVALID if it could not be decoded.
    ZydisMnemonic mnemonic() const { return decoded_.mnemonic; }
    /// The implicit ones too.
    std::span<const ZydisDecodedOperand> operands() const { return {operands_.data(), decoded_.operand_count}; }

    /// Without the base of a segment.
    std::uint64_t address_of(const ZydisDecodedOperand& memory) const;
    /// False unless the operand is an immediate, a general register or a vector register.
    bool read(const ZydisDecodedOperand& operand, std::array<std::uint8_t, 64>& value) const;

    /// False unless the operand is a general register of 32 or 64 bits.
    bool write(const ZydisDecodedOperand& operand, std::uint64_t value);

    /// Whether this store's first operand is certain to be continued, at the next address, before any fence.
    bool is_followed_by_adjacent_store() const;

    void skip() { context_.uc_mcontext.gregs[REG_RIP] += decoded_.length; }

private:
    std::uint64_t general_register(ZydisRegister name) const;

    void read_vector(unsigned number, std::size_t size, std::uint8_t* to) const;

    ucontext_t& context_;
    ZydisDecodedInstruction decoded_;
    std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> operands_;
};

} // namespace rnicsim::exec
