/// Conversions to and from the kernel's time that inline. Each hop of a transaction makes several, and the kernel's
/// own functions for them are calls into a shared library.
#pragma once

#include <rnicsim/support/time.hpp>

#include <systemc>

#include <cstring>

namespace rnicsim::kernel_clock {

/// Throws std::logic_error if the resolution is too coarse.
[[gnu::cold]] std::uint64_t measure_steps_per_picosecond();

inline std::uint64_t steps_per_picosecond() {
    static constinit std::uint64_t steps = 0;
    if (steps == 0) [[unlikely]]
        steps = measure_steps_per_picosecond();
    return steps;
}

/// The kernel exists as soon as any socket does.
inline std::uint64_t steps_now() { return sc_core::sc_curr_simcontext->time_stamp().value(); }

inline Time time_of(std::uint64_t steps) {
    const std::uint64_t unit = steps_per_picosecond();
    if (unit > 1) [[unlikely]]
        steps /= unit;
    return Time{static_cast<std::int64_t>(steps)};
}

/// Negative durations give zero.
inline sc_core::sc_time sc_time_of(Duration duration) {
    static_assert(sizeof(sc_core::sc_time) == sizeof(std::uint64_t), "an sc_time is taken to be its count of steps");
    const std::uint64_t steps = duration.count() > 0 ? duration.count() * steps_per_picosecond() : 0;
    sc_core::sc_time time;
    std::memcpy(static_cast<void*>(&time), &steps, sizeof(steps));
    return time;
}

} // namespace rnicsim::kernel_clock
