#pragma once

#include "decodings.hpp"

#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include <ucontext.h>

namespace rnicsim::exec {

/// Where the parts of a signal frame's XSAVE area lie, which differs between makes of CPU.
struct SaveLayout {
    enum Part : std::uint8_t { ymm_upper = 2, masks = 5, zmm_upper = 6, later_registers = 7 };
    static constexpr std::size_t present_parts = 512; ///< the offset of a bit for each part that is not all zero

    static const SaveLayout& of_this_cpu();

    std::array<std::uint32_t, later_registers + 1> offsets{};
};

/// The x86-64 instruction at which a signal found a thread, and the registers that it works on.
class Instruction {
public:
    using Value = std::array<std::uint8_t, 64>;

    explicit Instruction(ucontext_t& context, const SaveLayout& layout = SaveLayout::of_this_cpu());
    Instruction(const Instruction&) = delete;
    Instruction& operator=(const Instruction&) = delete;

    /// For one that is likely to be met again.
    void remember() const;

    /// ZYDIS_MNEMONIC_INVALID if it could not be decoded.
    ZydisMnemonic mnemonic() const { return decoded_.mnemonic; }
    const ZydisDecodedInstruction& decoded() const { return decoded_; }
    /// The implicit ones too.
    std::span<const ZydisDecodedOperand> operands() const { return {operands_.data(), decoded_.operand_count}; }

    /// Without the base of a segment.
    std::uint64_t address_of(const ZydisDecodedOperand& memory) const;
    /// Empty unless it is a general, vector, MMX or mask register.
    std::optional<Value> read(ZydisRegister name) const;
    /// Likewise, or an immediate, or memory that the thread can read.
    std::optional<Value> read(const ZydisDecodedOperand& operand) const;
    /// False unless it is a general register.
    bool write(ZydisRegister name, std::uint64_t value);

    void skip() { context_.uc_mcontext.gregs[REG_RIP] += decoded_.length; }
    /// Moves on to a string instruction's next element, or else skips. Says whether the instruction has more to do.
    bool step();
    /// Whether the thread, from where it now stands, is certain to store to these addresses before any fence.
    bool store_comes_next(std::uint64_t start, std::uint64_t length) const;

private:
    const std::uint8_t* code() const {
        return reinterpret_cast<const std::uint8_t*>(context_.uc_mcontext.gregs[REG_RIP]);
    }
    std::uint64_t general_register(ZydisRegister name) const;
    void read_part(SaveLayout::Part part, std::size_t index, std::size_t size, std::uint8_t* to) const;

    ucontext_t& context_;
    const SaveLayout& layout_;
    Decoding fresh_; ///< unless it has been remembered
    const Decoding& decoding_;
    const ZydisDecodedInstruction& decoded_ = decoding_.instruction;
    const decltype(Decoding::operands)& operands_ = decoding_.operands;
};

} // namespace rnicsim::exec
