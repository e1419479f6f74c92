#include "decodings.hpp"

#include <algorithm>
#include <atomic>

namespace rnicsim::exec {
namespace {

/// Written once, and then only read.
struct Remembered {
    std::atomic<bool> is_taken;
    std::atomic<const std::uint8_t*> code; ///< set last
    std::array<std::uint8_t, ZYDIS_MAX_INSTRUCTION_LENGTH> bytes;
    Decoding decoding;

    /// The program may have loaded other code there. No byte is read beyond the first that differs.
    bool is_of(const std::uint8_t* other) const {
        if (code.load(std::memory_order_acquire) != other) return false;
        for (std::size_t i = 0; i < decoding.instruction.length; ++i) {
            if (bytes[i] != other[i]) return false;
        }
        return true;
    }
};

constexpr std::size_t places_tried = 8;
std::array<Remembered, 509> remembered;

Remembered& place_for(const std::uint8_t* code, std::size_t attempt) {
    return remembered[(reinterpret_cast<std::uintptr_t>(code) + attempt) % remembered.size()];
}

} // namespace

const Decoding& decode(const std::uint8_t* code, Decoding& room) {
    for (std::size_t attempt = 0; attempt < places_tried; ++attempt) {
        const Remembered& place = place_for(code, attempt);
        if (place.is_of(code)) return place.decoding;
        if (!place.is_taken) break;
    }
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code, ZYDIS_MAX_INSTRUCTION_LENGTH, &room.instruction,
                                             room.operands.data()))) {
        room.instruction = {};
    }
    return room;
}

void remember_decoding(const std::uint8_t* code, const Decoding& decoding) {
    for (std::size_t attempt = 0; attempt < places_tried && decoding.instruction.length != 0; ++attempt) {
        Remembered& place = place_for(code, attempt);
        if (place.is_taken.exchange(true)) continue;
        std::copy_n(code, decoding.instruction.length, place.bytes.begin());
        place.decoding = decoding;
        place.code.store(code, std::memory_order_release);
        return;
    }
}

} // namespace rnicsim::exec
