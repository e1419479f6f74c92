/// How the library preloaded by `rnicsim exec` knows the files of sysfs whose values change.
#pragma once

#include <string_view>

#include <sys/stat.h>

namespace rnicsim::exec {

/// They lie below this folder of the run's directory.
inline constexpr std::string_view adapters_folder = "/adapters/";

/// The sticky bit means nothing on a file, so hardly another has it.
inline constexpr mode_t live_attribute_mode = S_ISVTX | S_IRUSR | S_IRGRP | S_IROTH;

/// One is writable for a moment while the simulator updates it.
constexpr bool is_live_attribute(mode_t mode) { return (mode & ~S_IWUSR) == (S_IFREG | live_attribute_mode); }

} // namespace rnicsim::exec
