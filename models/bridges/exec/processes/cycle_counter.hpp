#pragma once

#include <cstdint>
#include <string>

namespace rnicsim::exec {

/// The rate of the machine's cycle counter, in whole MHz so that every run finds the same. The first call takes 5 ms.
std::uint64_t cycles_per_second();

/// /proc/cpuinfo, with that rate as the clock of every core. Programs such as perftest take the one for the other.
std::string steady_cpu_description();

} // namespace rnicsim::exec
