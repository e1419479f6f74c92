/// Finds out whether a thread that makes no calls is spinning on memory, by stepping through its next instructions.
/// If two passes of a loop touch the same addresses, the simulator is told which ones it reads.
#pragma once

#include <signal.h>
#include <ucontext.h>

namespace rnicsim::exec {

inline constexpr greg_t trap_flag = 0x100;

void begin_probe(ucontext_t& context);
/// Takes a single-step trap. False if no probe has asked for it.
bool continue_probe(ucontext_t& context);
void abandon_probe(ucontext_t& context);
/// The thread has called the simulator of its own accord.
void note_call();

/// The simulator asks for probes, but on a busy machine it gets no CPU until the spinner's time slice is over. So a
/// thread that has spun lately sets a timer for itself whenever it goes back to its own code.
void expect_spin();
/// Whether the probe signal is from that timer or from the simulator.
bool is_probe_request(const siginfo_t& signal);
void forget_spins();

} // namespace rnicsim::exec
