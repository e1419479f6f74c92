#include "instruction.hpp"

#include <rnicsim/support/bytes.hpp>

namespace rnicsim::exec {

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
    static constexpr std::array by_encoding{REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                                            REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
    const greg_t* registers = context_.uc_mcontext.gregs;
    if (name == ZYDIS_REGISTER_RIP) return registers[REG_RIP] + decoded_.length;
    const ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
    if (whole < ZYDIS_REGISTER_RAX || whole > ZYDIS_REGISTER_R15) return 0;
    const std::uint64_t value = registers[by_encoding[whole - ZYDIS_REGISTER_RAX]];
    return name >= ZYDIS_REGISTER_AH && name <= ZYDIS_REGISTER_BH ? value >> 8 : value;
}

std::uint64_t Instruction::address_of(const ZydisDecodedOperand& memory) const {
    return general_register(memory.mem.base) + general_register(memory.mem.index) * memory.mem.scale +
           memory.mem.disp.value;
}

bool Instruction::read(const ZydisDecodedOperand& operand, std::array<std::uint8_t, 16>& value) const {
    if (operand.type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
        store(value.data(), operand.imm.value.u);
        return true;
    }
    if (operand.type != ZYDIS_OPERAND_TYPE_REGISTER) return false;
    const ZydisRegister name = operand.reg.value;
    if (name >= ZYDIS_REGISTER_XMM0 && name <= ZYDIS_REGISTER_XMM15) {
        store(value.data(), context_.uc_mcontext.fpregs->_xmm[name - ZYDIS_REGISTER_XMM0]);
        return true;
    }
    store(value.data(), general_register(name));
    return name >= ZYDIS_REGISTER_AL && name <= ZYDIS_REGISTER_R15;
}

} // namespace rnicsim::exec
