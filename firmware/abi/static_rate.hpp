#pragma once

#include <rnicsim/support/time.hpp>

#include <array>
#include <cstdint>

namespace rnicsim {

/// The fastest that packets to an address may leave: enum ib_rate, in gigabits per second.
enum class StaticRate : std::uint8_t {
    port = 0, ///< no limit but the port's
    gbps_2_5 = 2,
    gbps_10,
    gbps_30,
    gbps_5,
    gbps_20,
    gbps_40,
    gbps_60,
    gbps_80,
    gbps_120,
    gbps_14,
    gbps_56,
    gbps_112,
    gbps_168,
    gbps_25,
    gbps_100,
    gbps_200,
    gbps_300,
    gbps_28,
    gbps_50,
    gbps_400,
    gbps_600,
    gbps_800,
    gbps_1200,
};

constexpr bool is_defined(StaticRate rate) {
    return rate == StaticRate::port || (rate >= StaticRate::gbps_2_5 && rate <= StaticRate::gbps_1200);
}

/// Of a defined rate other than `port`. Like a port's rate, it counts headers and the gaps between frames.
constexpr BitRate bit_rate_of(StaticRate rate) {
    constexpr auto gigabits = std::to_array<double>(
        {2.5, 10, 30, 5, 20, 40, 60, 80, 120, 14, 56, 112, 168, 25, 100, 200, 300, 28, 50, 400, 600, 800, 1200});
    return gigabits_per_second(
        gigabits[static_cast<std::size_t>(rate) - static_cast<std::size_t>(StaticRate::gbps_2_5)]);
}

} // namespace rnicsim
