/// Structures that are strings of big-endian bit fields.
#pragma once

#include <rnicsim/support/bytes.hpp>

#include <string_view>

namespace rnicsim::bit_fields {

struct Field {
    std::uint32_t offset = 0; ///< in bits, from the first byte's highest
    std::uint32_t width = 0;  ///< up to 64
    std::string_view name{};  ///< only of a main field, which logs show

    /// The same field of a structure that starts at the bit `base`.
    constexpr Field at(std::uint32_t base) const { return {base + offset, width, name}; }
    /// How many bytes it takes to hold the field.
    constexpr std::size_t end() const { return divide_rounding_up(std::uint64_t{offset} + width, 8); }
};

/// Bits beyond `bytes` read as 0.
constexpr std::uint64_t get(ConstBytes bytes, Field field) {
    std::uint64_t value = 0;
    for (std::uint32_t bit = field.offset; bit != field.offset + field.width; ++bit)
        value = value << 1 | (bit / 8 < bytes.size() ? bytes[bit / 8] >> (7 - bit % 8) & 1U : 0);
    return value;
}

/// Bits beyond `bytes` are dropped.
constexpr void set(Bytes bytes, Field field, std::uint64_t value) {
    for (std::uint32_t bit = field.offset + field.width; bit-- != field.offset; value >>= 1) {
        if (bit / 8 >= bytes.size()) continue;
        const unsigned shift = 7 - bit % 8;
        bytes[bit / 8] = static_cast<std::uint8_t>((bytes[bit / 8] & ~(1U << shift)) | (value & 1) << shift);
    }
}

} // namespace rnicsim::bit_fields
