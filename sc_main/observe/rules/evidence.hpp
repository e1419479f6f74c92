/// What helps to find the cause of a diagnosis or a stall.
#pragma once

#include <rnicsim/tlm/module.hpp>

namespace rnicsim {

/// A line for each of the last few register and doorbell accesses to the adapter of the module's host.
std::string last_accesses(const Module& module);

/// What software has left undone; then `lines`; then each host's spinning threads and its QPs' unfinished requests.
/// Each is on a new line.
std::string who_waits(std::vector<std::string> lines = {});

} // namespace rnicsim
