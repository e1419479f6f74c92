#pragma once

#include <array>
#include <cstdint>

namespace rnicsim {

/// A rate as verbs report it: the codes of a link width and of a lane's speed.
struct PortSpeed {
    std::uint32_t gigabits_per_second;
    std::uint8_t width;
    std::uint8_t speed;
};

inline constexpr std::array<PortSpeed, 9> port_speeds{{{10, 1, 4},
                                                       {20, 2, 2},
                                                       {25, 1, 32},
                                                       {40, 2, 4},
                                                       {50, 1, 64},
                                                       {56, 2, 16},
                                                       {100, 2, 32},
                                                       {200, 2, 64},
                                                       {400, 2, 128}}};

/// The slowest that is at least as fast as `bits_per_second`, or else the fastest.
constexpr PortSpeed port_speed_of(std::uint64_t bits_per_second) {
    for (const PortSpeed& entry : port_speeds) {
        if (entry.gigabits_per_second * 1'000'000'000ULL >= bits_per_second) return entry;
    }
    return port_speeds.back();
}

} // namespace rnicsim
