#include "instruction.hpp"

#include <rnicsim/support/bytes.hpp>

#include <cpuid.h>

namespace rnicsim::exec {
namespace {

constexpr std::array registers_by_encoding{REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                                           REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};

ZydisRegister whole_register(ZydisRegister name) {
    return ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
}

bool ends_combining(const ZydisDecodedInstruction& instruction) {
    return instruction.mnemonic == ZYDIS_MNEMONIC_SFENCE || instruction.mnemonic == ZYDIS_MNEMONIC_MFENCE ||
           instruction.mnemonic == ZYDIS_MNEMONIC_XCHG || (instruction.attributes & ZYDIS_ATTRIB_HAS_LOCK) != 0;
}

} // namespace

Instruction::Instruction(ucontext_t& context) : context_(context) {
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    const auto* code = reinterpret_cast<const void*>(context.uc_mcontext.gregs[REG_RIP]);
    if (!ZYAN_SUCCESS(
            ZydisDecoderDecodeFull(&decoder, code, ZYDIS_MAX_INSTRUCTION_LENGTH, &decoded_, operands_.data()))) {
        decoded_ = {};
    }
}

std::uint64_t Instruction::general_register(ZydisRegister name) const {
    const greg_t* registers = context_.uc_mcontext.gregs;
    if (name == ZYDIS_REGISTER_RIP) return registers[REG_RIP] + decoded_.length;
    const ZydisRegister whole = whole_register(name);
    if (whole < ZYDIS_REGISTER_RAX || whole > ZYDIS_REGISTER_R15) return 0;
    const std::uint64_t value = registers[registers_by_encoding[whole - ZYDIS_REGISTER_RAX]];
    return name >= ZYDIS_REGISTER_AH && name <= ZYDIS_REGISTER_BH ? value >> 8 : value;
}

std::uint64_t Instruction::address_of(const ZydisDecodedOperand& memory) const {
    return general_register(memory.mem.base) + general_register(memory.mem.index) * memory.mem.scale +
           memory.mem.disp.value;
}

// The signal frame is an XSAVE area, which keeps a wide register in parts and leaves out the parts that are all zero.
void Instruction::read_vector(unsigned number, std::size_t size, std::uint8_t* to) const {
    enum Part : std::uint8_t { ymm_upper = 2, zmm_upper = 6, later_registers = 7 };
    const auto* area = reinterpret_cast<const std::uint8_t*>(context_.uc_mcontext.fpregs);
    const auto copy_part = [area](Part part, std::size_t index, std::size_t bytes, std::uint8_t* into) {
        constexpr std::size_t present_parts = 512;
        std::array<unsigned, 4> layout{};
        __cpuid_count(0xd, part, layout[0], layout[1], layout[2], layout[3]);
        std::memset(into, 0, bytes);
        if ((area[present_parts] >> part & 1) != 0) std::memcpy(into, area + layout[1] + index * bytes, bytes);
    };
    if (number >= 16) return copy_part(later_registers, number - 16, 64, to);
    store(to, context_.uc_mcontext.fpregs->_xmm[number]);
    if (size > 16) copy_part(ymm_upper, number, 16, to + 16);
    if (size > 32) copy_part(zmm_upper, number, 32, to + 32);
}

bool Instruction::read(const ZydisDecodedOperand& operand, std::array<std::uint8_t, 64>& value) const {
    if (operand.type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
        store(value.data(), operand.imm.value.u);
        return true;
    }
    if (operand.type != ZYDIS_OPERAND_TYPE_REGISTER) return false;
    const ZydisRegister name = operand.reg.value;
    if (name >= ZYDIS_REGISTER_XMM0 && name <= ZYDIS_REGISTER_ZMM31) {
        read_vector(ZydisRegisterGetId(name), operand.size / 8U, value.data());
        return true;
    }
    store(value.data(), general_register(name));
    return name >= ZYDIS_REGISTER_AL && name <= ZYDIS_REGISTER_R15;
}

bool Instruction::write(const ZydisDecodedOperand& operand, std::uint64_t value) {
    if (operand.type != ZYDIS_OPERAND_TYPE_REGISTER || operand.size < 32) return false;
    const ZydisRegister whole = whole_register(operand.reg.value);
    if (whole < ZYDIS_REGISTER_RAX || whole > ZYDIS_REGISTER_R15) return false;
    context_.uc_mcontext.gregs[registers_by_encoding[whole - ZYDIS_REGISTER_RAX]] = static_cast<greg_t>(value);
    return true;
}

// Fences cannot be trapped, so this reads on through straight-line code. It keeps track of a few registers only: those
// that still hold what they hold now, and those that get a sum of such.
bool Instruction::is_followed_by_adjacent_store() const {
    constexpr int most_instructions = 16;
    const std::uint64_t wanted = address_of(operands_[0]) + operands_[0].size / 8;
    ucontext_t future;
    std::memcpy(future.uc_mcontext.gregs, context_.uc_mcontext.gregs, sizeof(gregset_t));
    future.uc_mcontext.gregs[REG_RIP] += decoded_.length;
    std::uint32_t unknown = 0;
    const auto bit_of = [](ZydisRegister name) {
        const ZydisRegister whole = whole_register(name);
        return whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15 ? 1U << (whole - ZYDIS_REGISTER_RAX) : 0;
    };
    const auto is_known = [&](const ZydisDecodedOperand& memory) {
        return ((bit_of(memory.mem.base) | bit_of(memory.mem.index)) & unknown) == 0;
    };

    for (int count = 0; count < most_instructions; ++count) {
        Instruction next(future);
        if (next.mnemonic() == ZYDIS_MNEMONIC_INVALID || ends_combining(next.decoded_)) return false;
        const auto operands = next.operands();
        if (next.mnemonic() == ZYDIS_MNEMONIC_LEA && operands[0].size == 64 && is_known(operands[1])) {
            next.write(operands[0], next.address_of(operands[1]));
            unknown &= ~bit_of(operands[0].reg.value);
        } else {
            for (const ZydisDecodedOperand& operand : operands) {
                if ((operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) == 0) continue;
                if (operand.type == ZYDIS_OPERAND_TYPE_REGISTER) {
                    if (ZydisRegisterGetClass(operand.reg.value) == ZYDIS_REGCLASS_IP) return false;
                    unknown |= bit_of(operand.reg.value);
                } else if (is_known(operand) && next.address_of(operand) == wanted) {
                    return true;
                }
            }
        }
        next.skip();
    }
    return false;
}

} // namespace rnicsim::exec
