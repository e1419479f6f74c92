/// The simulated host on which a process runs.
#pragma once

#include <string_view>

namespace rnicsim::exec {

/// Whether the process's view of the files has its own version of this absolute path.
inline bool is_host_path(std::string_view /*path*/) { return false; }

} // namespace rnicsim::exec
