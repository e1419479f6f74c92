/// A copy of what Linux shows of the adapters in /sys and /dev.
#pragma once

#include <rnicsim/exec/node.hpp>

#include <filesystem>

namespace rnicsim::exec {

/// Writes one tree with all adapters, and one for each host.
void write_device_trees(const std::filesystem::path& directory, const Nodes& nodes);

} // namespace rnicsim::exec
