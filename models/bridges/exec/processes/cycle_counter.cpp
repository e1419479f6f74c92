#include <rnicsim/exec/processes/cycle_counter.hpp>

#include <fmt/core.h>

#include <cmath>
#include <fstream>

#include <time.h>

namespace rnicsim::exec {
namespace {

struct Reading {
    std::uint64_t cycles = 0;
    std::int64_t nanoseconds = 0;
};

std::uint64_t read_cycles() {
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    return 0;
#endif
}

/// The quickest of several tries has not been interrupted.
Reading read_both() {
    Reading best;
    std::uint64_t least = UINT64_MAX;
    for (int attempt = 0; attempt < 50; ++attempt) {
        timespec time{};
        const std::uint64_t before = read_cycles();
        clock_gettime(CLOCK_MONOTONIC_RAW, &time);
        const std::uint64_t taken = read_cycles() - before;
        if (taken < least) best = {before + taken / 2, time.tv_sec * 1'000'000'000 + time.tv_nsec};
        least = std::min(least, taken);
    }
    return best;
}

} // namespace

std::uint64_t cycles_per_second() {
    static const std::uint64_t rate = [] {
        const Reading first = read_both();
        constexpr timespec span{0, 5'000'000};
        nanosleep(&span, nullptr);
        const Reading second = read_both();
        const double megahertz = 1e3 * static_cast<double>(second.cycles - first.cycles) /
                                 static_cast<double>(second.nanoseconds - first.nanoseconds);
        return static_cast<std::uint64_t>(std::llround(megahertz)) * 1'000'000;
    }();
    return rate;
}

std::string steady_cpu_description() {
    std::ifstream real("/proc/cpuinfo");
    std::string text;
    for (std::string line; std::getline(real, line);)
        text += line.starts_with("cpu MHz") ? fmt::format("cpu MHz\t\t: {}.000\n", cycles_per_second() / 1'000'000)
                                            : line + "\n";
    return text;
}

} // namespace rnicsim::exec
