/// Finds out whether a thread that makes no calls is spinning on memory, by stepping through its next instructions.
/// If two passes of a loop touch the same addresses, the simulator is told which ones it reads.
#pragma once

#include <ucontext.h>

namespace rnicsim::exec {

void begin_probe(ucontext_t& context);
/// Takes a single-step trap. False if no probe has asked for it.
bool continue_probe(ucontext_t& context);
void abandon_probe(ucontext_t& context);

} // namespace rnicsim::exec
