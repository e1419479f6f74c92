#pragma once

#include <chrono>
#include <cstdint>

namespace rnicsim {

using namespace std::chrono_literals;

/// A stretch of simulated time, in picoseconds.
using Duration = std::chrono::duration<std::int64_t, std::pico>;

/// An instant of simulated time, as the duration since the simulation began.
using Time = Duration;

inline constexpr Time never = Time::max();

constexpr double to_nanoseconds(Duration duration) { return static_cast<double>(duration.count()) / 1e3; }
constexpr double to_microseconds(Duration duration) { return static_cast<double>(duration.count()) / 1e6; }
constexpr double to_seconds(Duration duration) { return static_cast<double>(duration.count()) / 1e12; }

struct BitRate {
    double bits_per_second = 0;

    /// How long `bytes` take at this rate.
    constexpr Duration time_for(std::uint64_t bytes) const {
        // NOLINTNEXTLINE(bugprone-incorrect-roundings): never negative, and lround is not constexpr
        return Duration{static_cast<std::int64_t>(static_cast<double>(bytes) * 8e12 / bits_per_second + 0.5)};
    }
    friend constexpr bool operator==(BitRate, BitRate) = default;
};

/// As BitRate::time_for(), but it divides only when the size differs from the last. A packet's path has a dozen such
/// divisions, each of which the next step waits for.
class TransferTime {
public:
    explicit constexpr TransferTime(BitRate rate) : rate_(rate) {}

    constexpr Duration operator()(std::uint64_t bytes) {
        if (bytes != bytes_) time_ = rate_.time_for(bytes_ = bytes);
        return time_;
    }

private:
    BitRate rate_;
    std::uint64_t bytes_ = 0;
    Duration time_{};
};

constexpr BitRate gigabits_per_second(double value) { return {value * 1e9}; }

} // namespace rnicsim
