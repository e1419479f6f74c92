#pragma once

#include <cstdint>

namespace rnicsim::roce {

/// A packet sequence number: 24 bits that wrap. Of any two, the earlier is the one less than half a circle behind.
class Psn {
public:
    static constexpr std::uint32_t mask = 0xffffff;
    /// The most packets that may be unacknowledged at once.
    static constexpr std::uint32_t window = 1U << 23;

    constexpr Psn() = default;
    constexpr explicit Psn(std::uint32_t value) : value_(value & mask) {}

    constexpr std::uint32_t value() const { return value_; }
    /// How many steps forward lead from `base` to here, in [0, 2^24).
    constexpr std::uint32_t since(Psn base) const { return (value_ - base.value_) & mask; }
    constexpr bool before(Psn other) const { return since(other) >= window; }
    constexpr bool after(Psn other) const { return *this != other && !before(other); }

    constexpr Psn operator+(std::uint32_t steps) const { return Psn{value_ + steps}; }
    constexpr Psn operator-(std::uint32_t steps) const { return Psn{value_ - steps}; }
    constexpr Psn& operator+=(std::uint32_t steps) { return *this = *this + steps; }
    friend constexpr bool operator==(Psn, Psn) = default;

private:
    std::uint32_t value_ = 0;
};

} // namespace rnicsim::roce
