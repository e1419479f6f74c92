/// The hosts' network interfaces. A confined process sees its own and `lo`. Any other sees the machine's, and once it
/// has joined, those of all hosts too: a launcher that saw them would take every host for its own.
#pragma once

#include <optional>

namespace rnicsim::exec {

/// Empty unless the ioctl is about a simulated interface, or lists them.
std::optional<int> control_interface(int socket, unsigned long request, void* argument);

} // namespace rnicsim::exec
