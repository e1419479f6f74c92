/// The preloaded library's decoder, on the bytes of instructions and a made-up signal frame. Nothing is executed, so
/// every CPU tests every encoding.
#include "write_combiner.hpp"

#include <gmock/gmock.h>

#include <map>
#include <random>

namespace rnicsim::exec {
namespace {

using testing::ElementsAre;
using testing::Pair;
using Value = Instruction::Value;
using Written = std::map<std::int64_t, std::uint8_t>; ///< by offset from `device`

constexpr std::uint64_t device = 0x7f12'3456'0000;
constexpr std::uint64_t mask = 0x8000'0001'0000'008d;

/// Sources; those below 32 are the vector registers.
enum Source : std::uint8_t { rax = 32, r13, mm3, k1, memory, sources };

struct Code {
    const char* assembly;
    const char* hex;
};

class Decoder : public testing::TestWithParam<SaveLayout> {
protected:
    /// RDI points at the device and RSI at `memory`; RDX is 8, K1 is `mask` and K2 is 0. ZMM7 and MM7 have the signs of
    /// bytes 3, 7, 15 and 23 set. All else is random.
    Decoder() {
        std::mt19937 random(1);
        for (Value& value : values) std::ranges::generate(value, random);
        values[7] = {};
        for (const int byte : {3, 7, 15, 23}) values[7][byte] = 0x80;
        store(values[k1].data(), mask);

        const auto place = [this](SaveLayout::Part part, std::size_t index, const std::uint8_t* from,
                                  std::size_t size) {
            std::copy_n(from, size, &area[GetParam().offsets[part] + index * size]);
            area[SaveLayout::present_parts] |= 1 << part;
        };
        auto* legacy = context.uc_mcontext.fpregs = reinterpret_cast<_libc_fpstate*>(area.data());
        for (std::size_t i = 0; i < 16; ++i) {
            std::memcpy(&legacy->_xmm[i], values[i].data(), 16);
            place(SaveLayout::ymm_upper, i, &values[i][16], 16);
            place(SaveLayout::zmm_upper, i, &values[i][32], 32);
            place(SaveLayout::later_registers, i, values[16 + i].data(), 64);
        }
        place(SaveLayout::masks, 1, values[k1].data(), 8);
        std::memcpy(&legacy->_st[3], values[mm3].data(), 8);
        std::memcpy(&legacy->_st[7], values[7].data(), 8);
    }

    Instruction at(const Code& text) {
        code.clear();
        for (const char* digits = text.hex; *digits != 0; digits += 2)
            code.push_back(std::stoi(std::string(digits, 2), nullptr, 16));
        length = code.size();
        code.resize(length + 64, 0xc3); // RET
        registers[REG_RIP] = reinterpret_cast<greg_t>(code.data());
        registers[REG_RAX] = load<greg_t>(values[rax].data());
        registers[REG_R13] = load<greg_t>(values[r13].data());
        registers[REG_RSI] = reinterpret_cast<greg_t>(values[memory].data());
        registers[REG_RDI] = device;
        registers[REG_RDX] = 8;
        return Instruction(context, GetParam());
    }

    Written run(const Code& text) {
        Instruction instruction = at(text);
        Written written;
        do {
            EXPECT_TRUE(write_of(instruction)) << text.assembly;
            const MemoryWrite write = write_of(instruction).value_or(MemoryWrite{});
            for (std::size_t i = 0; i < write.bytes.size(); ++i) {
                if ((write.enables >> i & 1) != 0) written[write.address + i - device] = write.bytes[i];
            }
        } while (instruction.step());
        EXPECT_EQ(registers[REG_RIP], reinterpret_cast<greg_t>(&code[length])) << text.assembly;
        return written;
    }

    Written picked(int source, std::initializer_list<int> bytes) const {
        Written written;
        for (const int byte : bytes) written.emplace(written.size(), values[source][byte]);
        return written;
    }

    bool continues(const Code& text) {
        Instruction instruction = at(text);
        instruction.step();
        return instruction.store_comes_next(device, 4096);
    }

    std::array<Value, sources> values{};
    alignas(64) std::array<std::uint8_t, 4096> area{};
    ucontext_t context{};
    greg_t* const registers = context.uc_mcontext.gregs;
    std::vector<std::uint8_t> code;
    std::size_t length = 0;
};

// AMD's has no room for MPX.
INSTANTIATE_TEST_SUITE_P(Layout, Decoder,
                         testing::Values(SaveLayout{{0, 0, 576, 0, 0, 1088, 1152, 1664}},
                                         SaveLayout{{0, 0, 576, 0, 0, 832, 896, 1408}}),
                         [](const auto& info) { return info.index == 0 ? "Intel" : "Amd"; });

/// A store of `size` bytes of `source`, from its byte `first` on, of which `enables` are written.
struct Copy {
    const char* assembly;
    const char* hex;
    std::int64_t offset;
    int source;
    int first;
    int size;
    std::uint64_t enables = ~0ULL;
};

constexpr Copy copies[] = {
    // General registers
    {"mov [rdi], rax", "488907", 0, rax, 0, 8},
    {"mov [rdi+4], r13d", "44896f04", 4, r13, 0, 4},
    {"mov [rdi+rdx*2-2], ax", "66894457fe", 14, rax, 0, 2},
    {"mov [rdi], al", "8807", 0, rax, 0, 1},
    {"mov [rdi], ah", "8827", 0, rax, 1, 1},
    {"mov [rdi+0x800], r13b", "4488af00080000", 2048, r13, 0, 1},
    {"movnti [rdi], rax", "480fc307", 0, rax, 0, 8},
    {"movdiri [rdi], r13d", "440f38f92f", 0, r13, 0, 4},
    {"xchg [rdi], rax", "488707", 0, rax, 0, 8},
    {"stosq", "48ab", 0, rax, 0, 8},
    {"stosb", "aa", 0, rax, 0, 1},
    {"movsd", "a5", 0, memory, 0, 4},
    {"movsw", "66a5", 0, memory, 0, 2},
    {"movdir64b rdi, [rsi]", "660f38f83e", 0, memory, 0, 64},
    {"kmovw [rdi], k1", "c5f8910f", 0, k1, 0, 2},
    {"kmovq [rdi], k1", "c4e1f8910f", 0, k1, 0, 8},
    // MMX and SSE
    {"movq [rdi], mm3", "0f7f1f", 0, mm3, 0, 8},
    {"movd [rdi], mm3", "0f7e1f", 0, mm3, 0, 4},
    {"movntq [rdi], mm3", "0fe71f", 0, mm3, 0, 8},
    {"movd [rdi], xmm9", "66440f7e0f", 0, 9, 0, 4},
    {"movq [rdi], xmm9", "66440fd60f", 0, 9, 0, 8},
    {"movss [rdi], xmm9", "f3440f110f", 0, 9, 0, 4},
    {"movsd [rdi], xmm9", "f2440f110f", 0, 9, 0, 8},
    {"movlps [rdi], xmm9", "440f130f", 0, 9, 0, 8},
    {"movlpd [rdi], xmm9", "66440f130f", 0, 9, 0, 8},
    {"movntss [rdi], xmm9", "f3440f2b0f", 0, 9, 0, 4},
    {"movntsd [rdi], xmm9", "f2440f2b0f", 0, 9, 0, 8},
    {"movhps [rdi+8], xmm1", "0f174f08", 8, 1, 8, 8},
    {"movhpd [rdi+8], xmm1", "660f174f08", 8, 1, 8, 8},
    {"movaps [rdi+16], xmm15", "440f297f10", 16, 15, 0, 16},
    {"movapd [rdi+16], xmm15", "66440f297f10", 16, 15, 0, 16},
    {"movups [rdi+16], xmm15", "440f117f10", 16, 15, 0, 16},
    {"movupd [rdi+16], xmm15", "66440f117f10", 16, 15, 0, 16},
    {"movdqa [rdi+16], xmm15", "66440f7f7f10", 16, 15, 0, 16},
    {"movdqu [rdi+16], xmm15", "f3440f7f7f10", 16, 15, 0, 16},
    {"movntdq [rdi+16], xmm15", "66440fe77f10", 16, 15, 0, 16},
    {"movntps [rdi+16], xmm15", "440f2b7f10", 16, 15, 0, 16},
    {"movntpd [rdi+16], xmm15", "66440f2b7f10", 16, 15, 0, 16},
    {"pextrb [rdi], xmm2, 21", "660f3a141715", 0, 2, 5, 1},
    {"pextrw [rdi], xmm2, 3", "660f3a151703", 0, 2, 6, 2},
    {"pextrd [rdi], xmm2, 2", "660f3a161702", 0, 2, 8, 4},
    {"pextrq [rdi], xmm2, 1", "66480f3a161701", 0, 2, 8, 8},
    {"extractps [rdi], xmm2, 3", "660f3a171703", 0, 2, 12, 4},
    {"maskmovdqu xmm2, xmm7", "660ff7d7", 0, 2, 0, 16, 0x8088},
    {"maskmovq mm3, mm7", "0ff7df", 0, mm3, 0, 8, 0x88},
    // VEX
    {"vmovd [rdi], xmm9", "c5797e0f", 0, 9, 0, 4},
    {"vmovq [rdi], xmm9", "c579d60f", 0, 9, 0, 8},
    {"vmovss [rdi], xmm9", "c57a110f", 0, 9, 0, 4},
    {"vmovsd [rdi], xmm9", "c57b110f", 0, 9, 0, 8},
    {"vmovlps [rdi], xmm9", "c578130f", 0, 9, 0, 8},
    {"vmovlpd [rdi], xmm9", "c579130f", 0, 9, 0, 8},
    {"vmovdqu [rdi], xmm9", "c57a7f0f", 0, 9, 0, 16},
    {"vmovhps [rdi], xmm1", "c5f8170f", 0, 1, 8, 8},
    {"vmovhpd [rdi], xmm1", "c5f9170f", 0, 1, 8, 8},
    {"vmovaps [rdi+32], ymm12", "c57c296720", 32, 12, 0, 32},
    {"vmovapd [rdi+32], ymm12", "c57d296720", 32, 12, 0, 32},
    {"vmovups [rdi+32], ymm12", "c57c116720", 32, 12, 0, 32},
    {"vmovupd [rdi+32], ymm12", "c57d116720", 32, 12, 0, 32},
    {"vmovdqa [rdi+32], ymm12", "c57d7f6720", 32, 12, 0, 32},
    {"vmovdqu [rdi+32], ymm12", "c57e7f6720", 32, 12, 0, 32},
    {"vmovntdq [rdi+32], ymm12", "c57de76720", 32, 12, 0, 32},
    {"vmovntps [rdi+32], ymm12", "c57c2b6720", 32, 12, 0, 32},
    {"vmovntpd [rdi+32], ymm12", "c57d2b6720", 32, 12, 0, 32},
    {"vpextrb [rdi], xmm2, 15", "c4e37914170f", 0, 2, 15, 1},
    {"vpextrw [rdi], xmm2, 1", "c4e379151701", 0, 2, 2, 2},
    {"vpextrd [rdi], xmm2, 1", "c4e379161701", 0, 2, 4, 4},
    {"vpextrq [rdi], xmm2, 1", "c4e3f9161701", 0, 2, 8, 8},
    {"vextractps [rdi], xmm2, 1", "c4e379171701", 0, 2, 4, 4},
    {"vextracti128 [rdi+16], ymm4, 1", "c4e37d39671001", 16, 4, 16, 16},
    {"vextractf128 [rdi], ymm4, 0", "c4e37d192700", 0, 4, 0, 16},
    {"vmaskmovps [rdi], ymm7, ymm4", "c4e2452e27", 0, 4, 0, 32, 0xf0f0ff},
    {"vpmaskmovd [rdi], xmm7, xmm4", "c4e2418e27", 0, 4, 0, 16, 0xf0ff},
    {"vmaskmovpd [rdi], ymm7, ymm4", "c4e2452f27", 0, 4, 0, 32, 0xffffff},
    {"vpmaskmovq [rdi], ymm7, ymm4", "c4e2c58e27", 0, 4, 0, 32, 0xffffff},
    {"vmaskmovdqu xmm2, xmm7", "c5f9f7d7", 0, 2, 0, 16, 0x8088},
    // EVEX, where a displacement of one byte counts in operands
    {"vmovdqu64 [rdi], ymm0", "62f1fe287f07", 0, 0, 0, 32},
    {"vmovdqu64 [rdi+rdx-32], ymm17", "62e1fe287f4c17ff", -24, 17, 0, 32},
    {"vmovdqu64 [rdi+48], xmm31", "6261fe087f7f03", 48, 31, 0, 16},
    {"vmovdqu64 [rdi+1], zmm16", "62e1fe487f8701000000", 1, 16, 0, 64},
    {"vmovaps [rdi+192], zmm3", "62f17c48295f03", 192, 3, 0, 64},
    {"vmovapd [rdi+192], zmm8", "6271fd48294703", 192, 8, 0, 64},
    {"vmovups [rdi+192], zmm13", "62717c48116f03", 192, 13, 0, 64},
    {"vmovupd [rdi+192], zmm18", "62e1fd48115703", 192, 18, 0, 64},
    {"vmovdqa32 [rdi+192], zmm23", "62e17d487f7f03", 192, 23, 0, 64},
    {"vmovdqa64 [rdi+192], zmm28", "6261fd487f6703", 192, 28, 0, 64},
    {"vmovdqu8 [rdi+192], zmm1", "62f17f487f4f03", 192, 1, 0, 64},
    {"vmovdqu16 [rdi+192], zmm6", "62f1ff487f7703", 192, 6, 0, 64},
    {"vmovdqu32 [rdi+192], zmm11", "62717e487f5f03", 192, 11, 0, 64},
    {"vmovntdq [rdi+192], zmm16", "62e17d48e74703", 192, 16, 0, 64},
    {"vmovntps [rdi+192], zmm21", "62e17c482b6f03", 192, 21, 0, 64},
    {"vmovntpd [rdi+192], zmm26", "6261fd482b5703", 192, 26, 0, 64},
    {"vmovw [rdi+8], xmm20", "62e57d087e6704", 8, 20, 0, 2},
    {"vmovsh [rdi+8], xmm20", "62e57e08116704", 8, 20, 0, 2},
    {"vmovd [rdi+8], xmm20", "62e17d087e6702", 8, 20, 0, 4},
    {"vmovq [rdi+8], xmm20", "62e1fd087e6701", 8, 20, 0, 8},
    {"vmovss [rdi+8], xmm20", "62e17e08116702", 8, 20, 0, 4},
    {"vmovsd [rdi+8], xmm20", "62e1ff08116701", 8, 20, 0, 8},
    {"vmovlps [rdi+8], xmm20", "62e17c08136701", 8, 20, 0, 8},
    {"vmovhps [rdi+8], xmm20", "62e17c08176701", 8, 20, 8, 8},
    {"vpextrq [rdi+8], xmm20, 1", "62e3fd0816670101", 8, 20, 8, 8},
    {"vextracti32x4 [rdi+64], zmm25, 3", "62637d48394f0403", 64, 25, 48, 16},
    {"vextractf32x4 [rdi+64], zmm25, 1", "62637d48194f0401", 64, 25, 16, 16},
    {"vextracti64x2 [rdi+64], zmm25, 2", "6263fd48394f0402", 64, 25, 32, 16},
    {"vextractf64x2 [rdi+64], zmm25, 3", "6263fd48194f0403", 64, 25, 48, 16},
    {"vextracti32x8 [rdi+64], zmm25, 1", "62637d483b4f0201", 64, 25, 32, 32},
    {"vextractf32x8 [rdi+64], zmm25, 0", "62637d481b4f0200", 64, 25, 0, 32},
    {"vextracti64x4 [rdi+64], zmm25, 1", "6263fd483b4f0201", 64, 25, 32, 32},
    {"vextractf64x4 [rdi+64], zmm25, 1", "6263fd481b4f0201", 64, 25, 32, 32},
    {"vextracti32x4 [rdi], ymm25, 3", "62637d28390f03", 0, 25, 16, 16},
    // EVEX under a mask
    {"vmovdqu8 [rdi]{k1}, zmm16", "62e17f497f07", 0, 16, 0, 64, mask},
    {"vmovdqu8 [rdi]{k1}, xmm3", "62f17f097f1f", 0, 3, 0, 16, 0x8d},
    {"vmovdqu16 [rdi]{k1}, ymm3", "62f1ff297f1f", 0, 3, 0, 32, 0xc0f3},
    {"vmovdqu32 [rdi]{k1}, zmm3", "62f17e497f1f", 0, 3, 0, 64, 0xf000ff0f},
    {"vmovups [rdi]{k1}, xmm3", "62f17c09111f", 0, 3, 0, 16, 0xff0f},
    {"vmovdqa64 [rdi-64]{k1}, zmm30", "6261fd497f77ff", -64, 30, 0, 64, 0xff000000ffff00ff},
    {"vmovss [rdi]{k1}, xmm3", "62f17e09111f", 0, 3, 0, 4},
    {"vmovsd [rdi]{k2}, xmm3", "62f1ff0a111f", 0, 3, 0, 0},
    {"vextracti32x4 [rdi]{k1}, zmm25, 2", "62637d49390f02", 0, 25, 32, 16, 0xff0f},
};

TEST_P(Decoder, EveryEncodingOfAStoreWritesItsBytes) {
    for (const Copy& copy : copies) {
        Written expected;
        for (int i = 0; i < copy.size; ++i) {
            if ((copy.enables >> i & 1) != 0) expected[copy.offset + i] = values[copy.source][copy.first + i];
        }
        EXPECT_EQ(run({copy.assembly, copy.hex}), expected) << copy.assembly;
    }
}

TEST_P(Decoder, SomeStoresRearrangeTheirSource) {
    EXPECT_EQ(run({"movbe [rdi], rax", "480f38f107"}), picked(rax, {7, 6, 5, 4, 3, 2, 1, 0}));
    EXPECT_EQ(run({"movbe [rdi], r13d", "440f38f12f"}), picked(r13, {3, 2, 1, 0}));
    EXPECT_EQ(run({"vpmovqd [rdi], xmm18", "62e27e083517"}), picked(18, {0, 1, 2, 3, 8, 9, 10, 11}));
    EXPECT_EQ(run({"vpmovqb [rdi], zmm2", "62f27e483217"}), picked(2, {0, 8, 16, 24, 32, 40, 48, 56}));
    EXPECT_EQ(run({"vpmovdw [rdi], xmm2", "62f27e083317"}), picked(2, {0, 1, 4, 5, 8, 9, 12, 13}));
    EXPECT_EQ(run({"vpcompressw [rdi]{k1}, xmm2", "62f2fd096317"}), picked(2, {0, 1, 4, 5, 6, 7, 14, 15}));
    EXPECT_EQ(run({"vcompressps [rdi]{k1}, xmm2", "62f27d098a17"}),
              picked(2, {0, 1, 2, 3, 8, 9, 10, 11, 12, 13, 14, 15}));
}

TEST_P(Decoder, AnImmediateKeepsItsSign) {
    const Written written = run({"mov qword ptr [rdi], -2", "48c707feffffff"});
    EXPECT_EQ(written, (Written{{0, 254}, {1, 255}, {2, 255}, {3, 255}, {4, 255}, {5, 255}, {6, 255}, {7, 255}}));
}

TEST_P(Decoder, PartsThatTheFrameLeavesOutAreZero) {
    area[SaveLayout::present_parts] = 0;
    Written expected;
    for (int i = 0; i < 64; ++i) expected[i] = i < 16 ? values[2][i] : 0;
    EXPECT_EQ(run({"vmovups [rdi], zmm2", "62f17c481117"}), expected);
}

TEST_P(Decoder, AStringInstructionRepeatsInEitherDirection) {
    registers[REG_RCX] = 3;
    EXPECT_EQ(run({"rep movsw", "66f3a5"}), picked(memory, {0, 1, 2, 3, 4, 5}));
    EXPECT_EQ(registers[REG_RCX], 0);
    EXPECT_EQ(registers[REG_RDI], device + 6);
    EXPECT_EQ(registers[REG_RSI], reinterpret_cast<greg_t>(&values[memory][6]));

    registers[REG_RCX] = 2;
    registers[REG_EFL] = 0x400;
    EXPECT_THAT(run({"rep stosb", "f3aa"}), ElementsAre(Pair(-1, values[rax][0]), Pair(0, values[rax][0])));
    EXPECT_EQ(registers[REG_RSI], reinterpret_cast<greg_t>(values[memory].data()));
}

TEST_P(Decoder, ALoadFillsItsRegister) {
    const auto loaded = [this](const Code& text, std::uint64_t size) {
        Instruction instruction = at(text);
        registers[REG_RAX] = 0x1111'1111'1111'1111;
        const MemoryRead read = read_of(instruction).value_or(MemoryRead{});
        EXPECT_EQ(std::pair(read.address, read.size), std::pair(device, size)) << text.assembly;
        finish_read(instruction, 0x8877'6655'8433'8281 & ~0ULL >> (64 - 8 * size));
        return static_cast<std::uint64_t>(registers[REG_RAX]);
    };
    EXPECT_EQ(loaded({"mov rax, [rdi]", "488b07"}, 8), 0x8877'6655'8433'8281);
    EXPECT_EQ(loaded({"mov eax, [rdi]", "8b07"}, 4), 0x8433'8281);
    EXPECT_EQ(loaded({"mov ah, [rdi]", "8a27"}, 1), 0x1111'1111'1111'8111);
    EXPECT_EQ(loaded({"movzx eax, word ptr [rdi]", "0fb707"}, 2), 0x8281);
    EXPECT_EQ(loaded({"movsx eax, byte ptr [rdi]", "0fbe07"}, 1), 0xffff'ff81);
    EXPECT_EQ(loaded({"movsxd rax, dword ptr [rdi]", "486307"}, 4), 0xffff'ffff'8433'8281);
    EXPECT_EQ(loaded({"movbe eax, [rdi]", "0f38f007"}, 4), 0x8182'3384);
    EXPECT_EQ(loaded({"xchg [rdi], eax", "8707"}, 4), 0x8433'8281);
}

TEST_P(Decoder, OtherInstructionsAreNotTakenForMoves) {
    for (const Code& text : std::initializer_list<Code>{{"add [rdi], eax", "0107"},
                                                        {"mov fs:[rdi], eax", "648907"},
                                                        {"vmovdqu64 zmm0, [rdi]", "62f1fe486f07"},
                                                        {"vpmovsqd [rdi], zmm2", "62f27e482517"},
                                                        {"none", "06"}}) {
        const Instruction instruction = at(text);
        EXPECT_FALSE(write_of(instruction) || read_of(instruction)) << text.assembly;
    }
}

TEST_P(Decoder, StoresAreHeldOnlyIfAnotherIsCertainToFollow) {
    EXPECT_TRUE(continues({"mov [rdi], rax; mov rax, [rsi]; mov [rdi+8], rax", "488907488b0648894708"}));
    EXPECT_TRUE(continues({"mov [rdi], rax; lea rcx, [rdi+96]; vmovdqu64 [rcx], ymm17", "488907488d4f6062e1fe287f09"}));
    EXPECT_FALSE(continues({"mov [rdi], rax; sfence; mov [rdi+8], rax", "4889070faef848894708"}));
    EXPECT_FALSE(continues({"mov [rdi], rax; jz .+6; mov [rdi+8], rax", "488907740448894708"}));
    EXPECT_FALSE(continues({"mov [rdi], rax; mov rdi, [rsi]; mov [rdi+8], rax", "488907488b3e48894708"}));
    EXPECT_FALSE(continues({"mov [rdi], rax; mov [rdi+4096], rax", "48890748898700100000"}));
    EXPECT_FALSE(continues({"mov [rdi], rax; vmovdqu8 [rdi+8]{k2}, xmm3", "48890762f17f0a7f9f08000000"}));
    EXPECT_FALSE(continues({"mov [rdi], rax; rep stosb", "488907f3aa"}));
}

TEST_P(Decoder, TheMovesBetweenTwoStoresAreCarriedOut) {
    const auto moved = [this](const Code& text) {
        Instruction instruction = at(text);
        registers[REG_RAX] = 0x1111'1111'1111'1111;
        EXPECT_TRUE(carry_out_move(instruction, [](const MemoryRead&) { return true; })) << text.assembly;
        EXPECT_EQ(registers[REG_RIP], reinterpret_cast<greg_t>(&code[length])) << text.assembly;
        return static_cast<std::uint64_t>(registers[REG_RAX]);
    };
    EXPECT_EQ(moved({"mov rax, [rsi+8]", "488b4608"}), load<std::uint64_t>(&values[memory][8]));
    EXPECT_EQ(moved({"movzx eax, word ptr [rsi]", "0fb706"}), load<std::uint16_t>(values[memory].data()));
    EXPECT_EQ(moved({"mov eax, r13d", "4489e8"}), load<std::uint32_t>(values[r13].data()));
    EXPECT_EQ(moved({"mov ah, dl", "88d4"}), 0x1111'1111'1111'0811);
    EXPECT_EQ(moved({"mov rax, -2", "48c7c0feffffff"}), -2ULL);
    EXPECT_EQ(moved({"mov eax, 0xfffffffe", "b8feffffff"}), 0xffff'fffe);
    EXPECT_EQ(moved({"lea rax, [rdi+rdx*4+1]", "488d449701"}), device + 33);
    EXPECT_EQ(moved({"lea eax, [rdi+1]", "8d4701"}), (device + 1) & 0xffff'ffff);
}

TEST_P(Decoder, WhateverElseComesBetweenTwoStoresIsLeftToTheThread) {
    for (const Code& text : std::initializer_list<Code>{{"mov rax, [rdi]", "488b07"},
                                                        {"mov rax, fs:[rsi]", "64488b06"},
                                                        {"mov eax, ds", "8cd8"},
                                                        {"xchg rax, rdx", "4892"},
                                                        {"add rax, 8", "4883c008"},
                                                        {"movups xmm0, [rsi]", "0f1006"},
                                                        {"movsq", "48a5"},
                                                        {"xchg [rdi], rax", "488707"},
                                                        {"none", "06"}}) {
        Instruction instruction = at(text);
        EXPECT_FALSE(carry_out_move(instruction, [](const MemoryRead& read) { return read.address != device; }))
            << text.assembly;
        EXPECT_FALSE(is_plain_store(instruction)) << text.assembly;
        EXPECT_EQ(registers[REG_RIP], reinterpret_cast<greg_t>(code.data())) << text.assembly;
    }
    EXPECT_TRUE(is_plain_store(at({"mov [rdi], rax", "488907"})));
    EXPECT_TRUE(is_plain_store(at({"vmovdqu64 [rdi], ymm0", "62f1fe287f07"})));
}

TEST(Decodings, OneIsRememberedOnlyWhileItsBytesStayTheSame) {
    static std::array<std::uint8_t, ZYDIS_MAX_INSTRUCTION_LENGTH> code;
    code = {0x48, 0x89, 0x07}; // mov [rdi], rax
    Decoding room;
    remember_decoding(code.data(), decode(code.data(), room));
    EXPECT_NE(&decode(code.data(), room), &room);
    EXPECT_EQ(decode(code.data(), room).instruction.mnemonic, ZYDIS_MNEMONIC_MOV);
    code[1] = 0x01;
    EXPECT_EQ(decode(code.data(), room).instruction.mnemonic, ZYDIS_MNEMONIC_ADD);
}

class Combining : public testing::Test {
protected:
    void add(std::uint64_t address, std::uint64_t enables, std::uint8_t change = 0) {
        MemoryWrite write{address, enables};
        for (std::size_t i = 0; i < write.bytes.size(); ++i) write.bytes[i] = address + i + change;
        combiner.add(write, send);
    }

    WriteCombiner combiner;
    std::vector<std::tuple<int, int, int>> sent; ///< address, size and first byte
    std::function<void(const Store&)> send = [this](const Store& run) {
        sent.emplace_back(run.address, run.size, run.bytes[0]);
    };
};

TEST_F(Combining, OverlappingStoresInAnyOrderLeaveAsWholeLines) {
    for (const std::uint64_t address : {96, 0, 32, 80, 48}) add(address, 0xffff'ffff);
    combiner.drain(send);
    EXPECT_THAT(sent, ElementsAre(std::tuple(0, 64, 0), std::tuple(64, 64, 64)));
}

TEST_F(Combining, BytesThatWereNotWrittenAreNotSent) {
    add(8, 0xff00'0000'0000'0f03);
    combiner.drain(send);
    EXPECT_THAT(sent, ElementsAre(std::tuple(8, 2, 8), std::tuple(16, 4, 16), std::tuple(64, 8, 64)));
}

TEST_F(Combining, ASecondValueDoesNotReplaceTheFirst) {
    add(0, 0xff);
    add(0, 0xff, 1);
    combiner.drain(send);
    EXPECT_THAT(sent, ElementsAre(std::tuple(0, 8, 0), std::tuple(0, 8, 1)));
}

TEST_F(Combining, AStoreIsHeldOnlyIfAllItsBytesAre) {
    add(0, 0x03);
    EXPECT_TRUE(combiner.holds({0, 0x03, {0, 1}}));
    EXPECT_FALSE(combiner.holds({0, 0x03, {0, 2}}));
    EXPECT_FALSE(combiner.holds({0, 0x07, {0, 1, 0}}));
    combiner.drain(send);
    EXPECT_FALSE(combiner.holds({0, 0x03, {0, 1}}));
}

TEST_F(Combining, ALongCopyLosesNoLine) {
    for (std::uint64_t address = 0; address < 20 * 64; ++address) add(address, 1);
    combiner.drain(send);
    ASSERT_EQ(sent.size(), 20);
    for (int line = 0; line < 20; ++line) EXPECT_EQ(sent[line], std::tuple(line * 64, 64, line * 64 % 256));
}

} // namespace
} // namespace rnicsim::exec
