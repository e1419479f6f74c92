/// Waits for things that the simulator knows nothing of. The kernel does the waiting; what is left to do here is
/// to make a timeout pass in simulated time as well.
#pragma once

#include <span>

#include <poll.h>

namespace rnicsim::exec {

/// The C library's ppoll. True if the descriptor is ready.
int poll_for_real(std::span<pollfd> descriptors, const sigset_t& mask);

} // namespace rnicsim::exec
