#include <rnicsim/host/noise.hpp>

#include <rnicsim/support/input_error.hpp>
#include <rnicsim/support/quantities.hpp>

#include <fmt/core.h>

#include <cmath>

namespace rnicsim::host {

Time Stalls::finish_between_stalls(Time start, Duration work, std::uint64_t unit) const {
    const auto interval = static_cast<double>(parameters_.interval.count());
    const auto mean = static_cast<double>(parameters_.mean.count());
    const std::uint64_t own_stream = Random(stream_ + unit, {}).next();
    // A stall may reach into the next interval.
    for (std::int64_t number = start / parameters_.interval - 1;; ++number) {
        Random draws(own_stream + static_cast<std::uint64_t>(number), {});
        const Time begin = number * parameters_.interval + Duration{std::llround(draws.fraction() * interval)};
        if (begin > start + work) return start + work;
        const Time end = begin + Duration{std::llround(std::min(-mean * std::log(1 - draws.fraction()), interval))};
        if (end <= start) continue;
        work -= std::max(begin - start, Duration{});
        start = end;
    }
}

void NoiseParameters::declare(ParameterList& list) {
    const Range<Duration> interval{100ns, 10s};
    const Range<Duration> length{0ns, 1s};
    list.add("enabled", enabled, "Cores and memory stall at seeded random times, so that latencies have tails");
    list.add("cpu_interval", cpu.interval, interval, "With noise, each core is interrupted once in this time");
    list.add("cpu_stall", cpu.mean, length, "Mean length of a core's stall; at most a quarter of cpu_interval");
    list.add("memory_interval", memory.interval, interval, "With noise, memory keeps DMA waiting once in this time");
    list.add("memory_stall", memory.mean, length,
             "Mean length of a memory stall; at most a quarter of memory_interval");
}

Stalls::Parameters NoiseParameters::in_effect(const Stalls::Parameters& stalls, std::string_view name) const {
    if (!enabled) return {};
    if (4 * stalls.mean <= stalls.interval) return stalls;
    throw InputError(fmt::format("noise.{0}_stall is {1}, which is more than a quarter of noise.{0}_interval, {2}",
                                 name, format_duration(stalls.mean), format_duration(stalls.interval)));
}

} // namespace rnicsim::host
