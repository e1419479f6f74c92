/// Charges a thread for the CPU time of its own code, if the user has given a scale for that.
#pragma once

#include <rnicsim/support/time.hpp>

namespace rnicsim::exec {

Duration cpu_time();

/// Adds the CPU time since the last of these calls to the thread's clock.
void charge_computing();
/// That time was this library's, or went into waiting.
void skip_computing();
/// Only `length` of it was.
void skip_computing(Duration length);

} // namespace rnicsim::exec
