/// Finds out whether a thread that makes no calls is spinning on memory, by stepping through its next instructions.
/// If two passes of a loop touch the same addresses, the simulator is told which ones it reads.
#pragma once

#include <signal.h>
#include <ucontext.h>

namespace rnicsim::exec {

void begin_probe(ucontext_t& context);
/// Takes a single-step trap. False if no probe has asked for it.
bool continue_probe(ucontext_t& context);
void abandon_probe(ucontext_t& context);

/// The simulator asks for probes, but on a busy machine it gets no CPU until the spinner's time slice is over. So a
/// thread that has spun lately sets a timer for itself whenever it goes back to its own code.
void expect_spin();
bool is_from_probe_timer(const siginfo_t& signal);
void forget_spins();

} // namespace rnicsim::exec
