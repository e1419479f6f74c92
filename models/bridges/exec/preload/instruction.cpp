#include "instruction.hpp"

#include <rnicsim/support/bytes.hpp>

#include <algorithm>

#include <cpuid.h>

namespace rnicsim::exec {
namespace {

constexpr std::array registers_by_encoding{REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                                           REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};

constexpr unsigned no_encoding = registers_by_encoding.size();

/// Of the general register that holds this one, if any does.
unsigned encoding_of(ZydisRegister name) {
    if (name < ZYDIS_REGISTER_AL || name > ZYDIS_REGISTER_R15) return no_encoding;
    if (name < ZYDIS_REGISTER_RAX) name = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
    return name - ZYDIS_REGISTER_RAX;
}

/// Of a general register, in bits.
unsigned width_of(ZydisRegister name) {
    return name >= ZYDIS_REGISTER_RAX ? 64 : ZydisRegisterGetWidth(ZYDIS_MACHINE_MODE_LONG_64, name);
}

unsigned lowest_bit_of(ZydisRegister name) { return name >= ZYDIS_REGISTER_AH && name <= ZYDIS_REGISTER_BH ? 8 : 0; }

std::uint64_t ones(unsigned bits) { return bits >= 64 ? ~0ULL : (1ULL << bits) - 1; }

bool ends_combining(const ZydisDecodedInstruction& instruction) {
    return instruction.mnemonic == ZYDIS_MNEMONIC_SFENCE || instruction.mnemonic == ZYDIS_MNEMONIC_MFENCE ||
           instruction.mnemonic == ZYDIS_MNEMONIC_XCHG || (instruction.attributes & ZYDIS_ATTRIB_HAS_LOCK) != 0;
}

bool repeats(const ZydisDecodedInstruction& instruction) {
    return (instruction.attributes & (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPNE)) != 0;
}

/// A mask or a count of zero leaves memory alone.
bool may_store_nothing(const ZydisDecodedInstruction& instruction) {
    constexpr std::array masked{ZYDIS_MNEMONIC_VMASKMOVPS, ZYDIS_MNEMONIC_VMASKMOVPD,  ZYDIS_MNEMONIC_VPMASKMOVD,
                                ZYDIS_MNEMONIC_VPMASKMOVQ, ZYDIS_MNEMONIC_VMASKMOVDQU, ZYDIS_MNEMONIC_MASKMOVDQU,
                                ZYDIS_MNEMONIC_MASKMOVQ};
    return repeats(instruction) || instruction.avx.mask.reg > ZYDIS_REGISTER_K0 ||
           std::ranges::find(masked, instruction.mnemonic) != masked.end();
}

} // namespace

const SaveLayout& SaveLayout::of_this_cpu() {
    // Asked once, because CPUID takes many microseconds in a virtual machine.
    static const SaveLayout layout = [] {
        SaveLayout found;
        std::array<unsigned, 3> unused{};
        for (const Part part : {ymm_upper, masks, zmm_upper, later_registers})
            __get_cpuid_count(0xd, part, &unused[0], &found.offsets[part], &unused[1], &unused[2]);
        return found;
    }();
    return layout;
}

Instruction::Instruction(ucontext_t& context, const SaveLayout& layout)
    : context_(context), layout_(layout), decoding_(decode(code(), fresh_)) {}

void Instruction::remember() const {
    if (&decoding_ == &fresh_) remember_decoding(code(), fresh_);
}

std::uint64_t Instruction::general_register(ZydisRegister name) const {
    const greg_t* registers = context_.uc_mcontext.gregs;
    if (name == ZYDIS_REGISTER_RIP) return registers[REG_RIP] + decoded_.length;
    const unsigned encoding = encoding_of(name);
    if (encoding == no_encoding) return 0;
    return static_cast<std::uint64_t>(registers[registers_by_encoding[encoding]]) >> lowest_bit_of(name) &
           ones(width_of(name));
}

// Zydis has scaled a compressed displacement.
std::uint64_t Instruction::address_of(const ZydisDecodedOperand& memory) const {
    return (general_register(memory.mem.base) + general_register(memory.mem.index) * memory.mem.scale +
            memory.mem.disp.value) &
           ones(decoded_.address_width);
}

void Instruction::read_part(SaveLayout::Part part, std::size_t index, std::size_t size, std::uint8_t* to) const {
    const auto* area = reinterpret_cast<const std::uint8_t*>(context_.uc_mcontext.fpregs);
    if (layout_.offsets[part] != 0 && (area[SaveLayout::present_parts] >> part & 1) != 0)
        std::memcpy(to, area + layout_.offsets[part] + index * size, size);
}

std::optional<Instruction::Value> Instruction::read(ZydisRegister name) const {
    Value value{};
    const _libc_fpstate* legacy = context_.uc_mcontext.fpregs;
    const auto number = static_cast<std::uint8_t>(ZydisRegisterGetId(name));
    if (encoding_of(name) != no_encoding) {
        store(value.data(), general_register(name));
    } else if (name >= ZYDIS_REGISTER_MM0 && name <= ZYDIS_REGISTER_MM7) {
        store(value.data(), legacy->_st[number].significand);
    } else if (name >= ZYDIS_REGISTER_K0 && name <= ZYDIS_REGISTER_K7) {
        read_part(SaveLayout::masks, number, 8, value.data());
    } else if (name < ZYDIS_REGISTER_XMM0 || name > ZYDIS_REGISTER_ZMM31) {
        return std::nullopt;
    } else if (number >= 16) {
        read_part(SaveLayout::later_registers, number - 16, 64, value.data());
    } else {
        store(value.data(), legacy->_xmm[number]);
        read_part(SaveLayout::ymm_upper, number, 16, &value[16]);
        read_part(SaveLayout::zmm_upper, number, 32, &value[32]);
    }
    return value;
}

std::optional<Instruction::Value> Instruction::read(const ZydisDecodedOperand& operand) const {
    Value value{};
    switch (operand.type) {
    case ZYDIS_OPERAND_TYPE_REGISTER: return read(operand.reg.value);
    case ZYDIS_OPERAND_TYPE_IMMEDIATE: store(value.data(), operand.imm.value.u); return value;
    case ZYDIS_OPERAND_TYPE_MEMORY:
        std::memcpy(value.data(), reinterpret_cast<const void*>(address_of(operand)),
                    std::min<std::size_t>(operand.size / 8U, value.size()));
        return value;
    default: return std::nullopt;
    }
}

bool Instruction::write(ZydisRegister name, std::uint64_t value) {
    const unsigned encoding = encoding_of(name);
    if (encoding == no_encoding) return false;
    greg_t& whole = context_.uc_mcontext.gregs[registers_by_encoding[encoding]];
    const unsigned width = width_of(name);
    // Writing 32 bits clears the upper half; writing fewer keeps the rest.
    const std::uint64_t kept = width >= 32 ? 0 : whole & ~(ones(width) << lowest_bit_of(name));
    whole = static_cast<greg_t>(kept | (value & ones(width)) << lowest_bit_of(name));
    return true;
}

bool Instruction::step() {
    greg_t* registers = context_.uc_mcontext.gregs;
    if (decoded_.meta.category == ZYDIS_CATEGORY_STRINGOP) {
        constexpr greg_t direction_flag = 0x400;
        const greg_t stride = ((registers[REG_EFL] & direction_flag) != 0 ? -1 : 1) * (operands_[0].size / 8);
        registers[REG_RDI] += stride;
        if (operands_[1].type == ZYDIS_OPERAND_TYPE_MEMORY) registers[REG_RSI] += stride;
        if (repeats(decoded_) && --registers[REG_RCX] != 0) return true;
    }
    skip();
    return false;
}

// Fences cannot be trapped, so this reads on through straight-line code. It keeps track of a few registers only: those
// that still hold what they hold now, and those that get a sum of such.
bool Instruction::store_comes_next(std::uint64_t start, std::uint64_t length) const {
    constexpr int most_instructions = 16;
    ucontext_t future;
    std::memcpy(future.uc_mcontext.gregs, context_.uc_mcontext.gregs, sizeof(gregset_t));
    std::uint32_t unknown = 0;
    const auto bit_of = [](ZydisRegister name) {
        const unsigned encoding = encoding_of(name);
        return encoding != no_encoding ? 1U << encoding : 0;
    };
    const auto is_known = [&](const ZydisDecodedOperand& memory) {
        return ((bit_of(memory.mem.base) | bit_of(memory.mem.index)) & unknown) == 0;
    };

    for (int count = 0; count < most_instructions; ++count) {
        Instruction next(future, layout_);
        if (next.mnemonic() == ZYDIS_MNEMONIC_INVALID || ends_combining(next.decoded_)) return false;
        next.remember();
        const auto operands = next.operands();
        if (next.mnemonic() == ZYDIS_MNEMONIC_LEA && operands[0].size == 64 && is_known(operands[1])) {
            next.write(operands[0].reg.value, next.address_of(operands[1]));
            unknown &= ~bit_of(operands[0].reg.value);
        } else {
            for (const ZydisDecodedOperand& operand : operands) {
                if ((operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) == 0) continue;
                if (operand.type == ZYDIS_OPERAND_TYPE_REGISTER) {
                    if (ZydisRegisterGetClass(operand.reg.value) == ZYDIS_REGCLASS_IP) return false;
                    unknown |= bit_of(operand.reg.value);
                } else if (is_known(operand) && next.address_of(operand) - start < length) {
                    return !may_store_nothing(next.decoded_);
                }
            }
        }
        next.skip();
    }
    return false;
}

} // namespace rnicsim::exec
