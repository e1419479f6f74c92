/// The parts of a perftest command line that `rnicsim perf` takes without acting on them.
#pragma once

#include "command.hpp"

namespace rnicsim::cli {

/// Those that only pick a device, a side channel or a unit, and the server's name.
void accept_perftest_surroundings(Options& options);

/// Those that would change what is measured or printed in a way that `perf` cannot repeat. Each is refused by name.
void refuse_perftest_extras(Options& options);

} // namespace rnicsim::cli
