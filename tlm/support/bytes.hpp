#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <span>
#include <type_traits>

namespace rnicsim {

static_assert(std::endian::native == std::endian::little, "device layouts are declared as little-endian structs");

using Bytes = std::span<std::uint8_t>;
using ConstBytes = std::span<const std::uint8_t>;

inline constexpr std::uint64_t KiB = 1024;
inline constexpr std::uint64_t MiB = 1024 * KiB;
inline constexpr std::uint64_t GiB = 1024 * MiB;

/// The number behind an enumerator or a distinct integer type.
template <typename Enum>
requires std::is_enum_v<Enum>
constexpr std::underlying_type_t<Enum> raw(Enum value) { return static_cast<std::underlying_type_t<Enum>>(value); }

template <typename T>
ConstBytes bytes_of(const T& object) {
    static_assert(std::is_trivially_copyable_v<T>);
    return {reinterpret_cast<const std::uint8_t*>(&object), sizeof(T)};
}

template <typename T>
Bytes writable_bytes_of(T& object) {
    static_assert(std::is_trivially_copyable_v<T>);
    return {reinterpret_cast<std::uint8_t*>(&object), sizeof(T)};
}

/// Reads a T from memory of any alignment. The caller has checked the size.
template <typename T>
T load(const std::uint8_t* from) {
    static_assert(std::is_trivially_copyable_v<T>);
    T object;
    std::memcpy(static_cast<void*>(&object), from, sizeof(T));
    return object;
}

template <typename T>
void store(std::uint8_t* to, const T& object) {
    static_assert(std::is_trivially_copyable_v<T>);
    std::memcpy(to, &object, sizeof(T));
}

/// Converts between host and network byte order, either way.
constexpr std::uint16_t big_endian(std::uint16_t value) { return __builtin_bswap16(value); }
constexpr std::uint32_t big_endian(std::uint32_t value) { return __builtin_bswap32(value); }
constexpr std::uint64_t big_endian(std::uint64_t value) { return __builtin_bswap64(value); }

constexpr std::uint64_t divide_rounding_up(std::uint64_t value, std::uint64_t unit) {
    return value / unit + (value % unit != 0 ? 1 : 0);
}
constexpr std::uint64_t round_up(std::uint64_t value, std::uint64_t unit) {
    return divide_rounding_up(value, unit) * unit;
}

} // namespace rnicsim
