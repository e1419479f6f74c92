#include "accesses.hpp"

#include <rnicsim/support/bytes.hpp>

#include <algorithm>

namespace rnicsim::exec {
namespace {

/// How a store gets from its source to the bytes in memory.
enum class Form : std::uint8_t {
    unknown,
    low,         ///< the source's first bytes
    high,        ///< its second eight
    indexed,     ///< the part that an immediate picks
    reversed,    ///< its bytes in the other order
    narrowed,    ///< the low bytes of each element
    compressed,  ///< the elements under the mask, one after the other
    sign_masked, ///< the elements whose sign is set in another vector
    byte_masked, ///< likewise for bytes, at RDI
    line,        ///< 64 bytes from memory, at the address in a register
};

// clang-format off
Form form_of(ZydisMnemonic mnemonic) {
    switch (mnemonic) {
    case ZYDIS_MNEMONIC_MOV: case ZYDIS_MNEMONIC_MOVNTI: case ZYDIS_MNEMONIC_MOVDIRI: case ZYDIS_MNEMONIC_XCHG:
    case ZYDIS_MNEMONIC_MOVSB: case ZYDIS_MNEMONIC_MOVSW: case ZYDIS_MNEMONIC_MOVSD: case ZYDIS_MNEMONIC_MOVSQ:
    case ZYDIS_MNEMONIC_STOSB: case ZYDIS_MNEMONIC_STOSW: case ZYDIS_MNEMONIC_STOSD: case ZYDIS_MNEMONIC_STOSQ:
    case ZYDIS_MNEMONIC_KMOVB: case ZYDIS_MNEMONIC_KMOVW: case ZYDIS_MNEMONIC_KMOVD: case ZYDIS_MNEMONIC_KMOVQ:
    case ZYDIS_MNEMONIC_MOVD: case ZYDIS_MNEMONIC_MOVQ: case ZYDIS_MNEMONIC_MOVSS:
    case ZYDIS_MNEMONIC_VMOVW: case ZYDIS_MNEMONIC_VMOVD: case ZYDIS_MNEMONIC_VMOVQ:
    case ZYDIS_MNEMONIC_VMOVSH: case ZYDIS_MNEMONIC_VMOVSS: case ZYDIS_MNEMONIC_VMOVSD:
    case ZYDIS_MNEMONIC_MOVLPS: case ZYDIS_MNEMONIC_MOVLPD: case ZYDIS_MNEMONIC_VMOVLPS: case ZYDIS_MNEMONIC_VMOVLPD:
    case ZYDIS_MNEMONIC_MOVAPS: case ZYDIS_MNEMONIC_MOVAPD: case ZYDIS_MNEMONIC_VMOVAPS: case ZYDIS_MNEMONIC_VMOVAPD:
    case ZYDIS_MNEMONIC_MOVUPS: case ZYDIS_MNEMONIC_MOVUPD: case ZYDIS_MNEMONIC_VMOVUPS: case ZYDIS_MNEMONIC_VMOVUPD:
    case ZYDIS_MNEMONIC_MOVDQA: case ZYDIS_MNEMONIC_MOVDQU: case ZYDIS_MNEMONIC_VMOVDQA: case ZYDIS_MNEMONIC_VMOVDQU:
    case ZYDIS_MNEMONIC_VMOVDQA32: case ZYDIS_MNEMONIC_VMOVDQA64: case ZYDIS_MNEMONIC_VMOVDQU8:
    case ZYDIS_MNEMONIC_VMOVDQU16: case ZYDIS_MNEMONIC_VMOVDQU32: case ZYDIS_MNEMONIC_VMOVDQU64:
    case ZYDIS_MNEMONIC_MOVNTQ: case ZYDIS_MNEMONIC_MOVNTSS: case ZYDIS_MNEMONIC_MOVNTSD:
    case ZYDIS_MNEMONIC_MOVNTDQ: case ZYDIS_MNEMONIC_MOVNTPS: case ZYDIS_MNEMONIC_MOVNTPD:
    case ZYDIS_MNEMONIC_VMOVNTDQ: case ZYDIS_MNEMONIC_VMOVNTPS: case ZYDIS_MNEMONIC_VMOVNTPD:
        return Form::low;
    case ZYDIS_MNEMONIC_MOVHPS: case ZYDIS_MNEMONIC_MOVHPD: case ZYDIS_MNEMONIC_VMOVHPS: case ZYDIS_MNEMONIC_VMOVHPD:
        return Form::high;
    case ZYDIS_MNEMONIC_PEXTRB: case ZYDIS_MNEMONIC_PEXTRW: case ZYDIS_MNEMONIC_PEXTRD: case ZYDIS_MNEMONIC_PEXTRQ:
    case ZYDIS_MNEMONIC_VPEXTRB: case ZYDIS_MNEMONIC_VPEXTRW: case ZYDIS_MNEMONIC_VPEXTRD: case ZYDIS_MNEMONIC_VPEXTRQ:
    case ZYDIS_MNEMONIC_EXTRACTPS: case ZYDIS_MNEMONIC_VEXTRACTPS:
    case ZYDIS_MNEMONIC_VEXTRACTF128: case ZYDIS_MNEMONIC_VEXTRACTI128:
    case ZYDIS_MNEMONIC_VEXTRACTF32X4: case ZYDIS_MNEMONIC_VEXTRACTF32X8: case ZYDIS_MNEMONIC_VEXTRACTF64X2:
    case ZYDIS_MNEMONIC_VEXTRACTF64X4: case ZYDIS_MNEMONIC_VEXTRACTI32X4: case ZYDIS_MNEMONIC_VEXTRACTI32X8:
    case ZYDIS_MNEMONIC_VEXTRACTI64X2: case ZYDIS_MNEMONIC_VEXTRACTI64X4:
        return Form::indexed;
    case ZYDIS_MNEMONIC_MOVBE:
        return Form::reversed;
    case ZYDIS_MNEMONIC_VPMOVWB: case ZYDIS_MNEMONIC_VPMOVDB: case ZYDIS_MNEMONIC_VPMOVDW:
    case ZYDIS_MNEMONIC_VPMOVQB: case ZYDIS_MNEMONIC_VPMOVQW: case ZYDIS_MNEMONIC_VPMOVQD:
        return Form::narrowed;
    case ZYDIS_MNEMONIC_VPCOMPRESSB: case ZYDIS_MNEMONIC_VPCOMPRESSW: case ZYDIS_MNEMONIC_VPCOMPRESSD:
    case ZYDIS_MNEMONIC_VPCOMPRESSQ: case ZYDIS_MNEMONIC_VCOMPRESSPS: case ZYDIS_MNEMONIC_VCOMPRESSPD:
        return Form::compressed;
    case ZYDIS_MNEMONIC_VMASKMOVPS: case ZYDIS_MNEMONIC_VMASKMOVPD: case ZYDIS_MNEMONIC_VPMASKMOVD:
    case ZYDIS_MNEMONIC_VPMASKMOVQ:
        return Form::sign_masked;
    case ZYDIS_MNEMONIC_MASKMOVQ: case ZYDIS_MNEMONIC_MASKMOVDQU: case ZYDIS_MNEMONIC_VMASKMOVDQU:
        return Form::byte_masked;
    case ZYDIS_MNEMONIC_MOVDIR64B:
        return Form::line;
    default:
        return Form::unknown;
    }
}
// clang-format on

/// A thread's own variables lie behind FS and GS, whose bases a signal frame lacks.
bool is_plain_memory(const ZydisDecodedOperand& operand) {
    return operand.type == ZYDIS_OPERAND_TYPE_MEMORY && operand.mem.segment != ZYDIS_REGISTER_FS &&
           operand.mem.segment != ZYDIS_REGISTER_GS;
}

/// A bit for each element.
std::uint64_t signs_of(const Instruction::Value& vector, std::size_t element_size) {
    std::uint64_t signs = 0;
    for (std::size_t i = 0; i < vector.size() / element_size; ++i)
        signs |= std::uint64_t{vector[(i + 1) * element_size - 1]} >> 7 << i;
    return signs;
}

/// A store as a row of elements, each of which is the start of a `stride` of the source.
struct Elements {
    const ZydisDecodedOperand* target = nullptr;
    const ZydisDecodedOperand* source = nullptr;
    std::size_t size = 0;
    std::size_t stride = 0;
    std::size_t skipped = 0; ///< bytes of the source
    std::uint64_t mask = ~0ULL;
};

Elements elements_of(const Instruction& instruction, Form form) {
    const auto operands = instruction.operands();
    const auto value_of = [&](const auto& source) { return instruction.read(source).value_or(Instruction::Value{}); };
    if (form == Form::byte_masked) return {&operands[2], &operands[0], 1, 1, 0, signs_of(value_of(operands[1]), 1)};

    // An EVEX instruction that could have a mask has it as its second operand, even if that is K0, which means none.
    const bool mask_first = form == Form::sign_masked || operands[1].encoding == ZYDIS_OPERAND_ENCODING_MASK;
    const std::size_t size = operands[0].element_size / 8U;
    Elements elements{&operands[0], &operands[mask_first ? 2 : 1], size, size};
    if (form == Form::sign_masked) elements.mask = signs_of(value_of(operands[1]), size);
    if (const ZydisRegister mask = instruction.decoded().avx.mask.reg; mask > ZYDIS_REGISTER_K0)
        elements.mask = load<std::uint64_t>(value_of(mask).data());
    if (form == Form::narrowed) elements.stride = elements.source->size / 8U / operands[0].element_count;
    if (form == Form::high) elements.skipped = 8;
    if (form == Form::indexed) {
        const std::size_t width = ZydisRegisterGetWidth(ZYDIS_MACHINE_MODE_LONG_64, elements.source->reg.value) / 8U;
        elements.skipped = (elements.source[1].imm.value.u & 0xff) * (operands[0].size / 8U) % width;
    }
    return elements;
}

/// Null unless the instruction is a load.
const ZydisDecodedOperand* loaded_register(const Instruction& instruction) {
    constexpr std::array loads{ZYDIS_MNEMONIC_MOV,    ZYDIS_MNEMONIC_MOVZX, ZYDIS_MNEMONIC_MOVSX,
                               ZYDIS_MNEMONIC_MOVSXD, ZYDIS_MNEMONIC_MOVBE, ZYDIS_MNEMONIC_XCHG};
    if (std::ranges::find(loads, instruction.mnemonic()) == loads.end()) return nullptr;
    const ZydisDecodedOperand& target = instruction.operands()[instruction.mnemonic() == ZYDIS_MNEMONIC_XCHG ? 1 : 0];
    const bool is_general = target.type == ZYDIS_OPERAND_TYPE_REGISTER && target.reg.value >= ZYDIS_REGISTER_AL &&
                            target.reg.value <= ZYDIS_REGISTER_R15;
    return is_general ? &target : nullptr;
}

} // namespace

std::optional<MemoryWrite> write_of(const Instruction& instruction) {
    const Form form = form_of(instruction.mnemonic());
    if (form == Form::unknown) return std::nullopt;
    const auto operands = instruction.operands();
    if (form == Form::line) {
        const auto address = instruction.read(operands[0]);
        const auto line = is_plain_memory(operands[1]) ? instruction.read(operands[1]) : std::nullopt;
        if (!address || !line) return std::nullopt;
        return MemoryWrite{load<std::uint64_t>(address->data()), ~0ULL, *line};
    }
    if (!is_plain_memory(operands[form == Form::byte_masked ? 2 : 0])) return std::nullopt;

    const Elements elements = elements_of(instruction, form);
    const std::size_t size = elements.target->size / 8U;
    std::optional<Instruction::Value> source = instruction.read(*elements.source);
    if (!source) return std::nullopt;
    if (form == Form::reversed) std::reverse(source->begin(), source->begin() + size);
    MemoryWrite write{instruction.address_of(*elements.target)};
    if (elements.mask == ~0ULL && elements.stride == elements.size && elements.skipped == 0) {
        write.enables = ~0ULL >> (write.bytes.size() - size);
        std::copy_n(source->begin(), size, write.bytes.begin());
        return write;
    }
    for (std::size_t i = 0, taken = 0; i < size / elements.size; ++i) {
        if ((elements.mask >> i & 1) == 0) continue;
        const std::size_t place = (form == Form::compressed ? taken++ : i) * elements.size;
        for (std::size_t byte = 0; byte < elements.size; ++byte) {
            write.bytes[place + byte] = (*source)[elements.skipped + i * elements.stride + byte];
            write.enables |= 1ULL << (place + byte);
        }
    }
    return write;
}

bool is_plain_store(const Instruction& instruction) {
    const auto operands = instruction.operands();
    return form_of(instruction.mnemonic()) == Form::low && instruction.mnemonic() != ZYDIS_MNEMONIC_XCHG &&
           operands.size() >= 2 && is_plain_memory(operands[0]) && operands[1].type != ZYDIS_OPERAND_TYPE_MEMORY;
}

std::optional<MemoryRead> read_of(const Instruction& instruction) {
    const ZydisDecodedOperand* target = loaded_register(instruction);
    if (target == nullptr) return std::nullopt;
    const ZydisDecodedOperand& source = instruction.operands()[target == instruction.operands().data() ? 1 : 0];
    if (!is_plain_memory(source)) return std::nullopt;
    return MemoryRead{instruction.address_of(source), source.size / 8U};
}

void finish_read(Instruction& instruction, std::uint64_t value) {
    const ZydisMnemonic mnemonic = instruction.mnemonic();
    const unsigned spare_bits = 64 - instruction.operands()[1].size;
    if (mnemonic == ZYDIS_MNEMONIC_MOVBE) value = big_endian(value) >> spare_bits;
    if (mnemonic == ZYDIS_MNEMONIC_MOVSX || mnemonic == ZYDIS_MNEMONIC_MOVSXD)
        value = static_cast<std::int64_t>(value << spare_bits) >> spare_bits;
    if (const ZydisDecodedOperand* target = loaded_register(instruction)) instruction.write(target->reg.value, value);
}

bool carry_out_move(Instruction& instruction, bool (*may_read)(const MemoryRead&)) {
    const auto operands = instruction.operands();
    if (instruction.mnemonic() == ZYDIS_MNEMONIC_LEA) {
        instruction.write(operands[0].reg.value, instruction.address_of(operands[1]));
    } else {
        if (instruction.mnemonic() == ZYDIS_MNEMONIC_XCHG || loaded_register(instruction) == nullptr) return false;
        if (operands[1].type == ZYDIS_OPERAND_TYPE_MEMORY) {
            const std::optional<MemoryRead> read = read_of(instruction);
            if (!read || !may_read(*read)) return false;
        }
        const std::optional<Instruction::Value> value = instruction.read(operands[1]);
        if (!value) return false;
        finish_read(instruction, load<std::uint64_t>(value->data()));
    }
    instruction.skip();
    return true;
}

} // namespace rnicsim::exec
