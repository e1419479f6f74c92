/// A port's counters, under the names that Linux gives them.
#pragma once

#include <rnicsim/exec/node.hpp>
#include <rnicsim/roce/counters.hpp>

namespace rnicsim::exec {

/// Those of the `counters` folder, which all drivers share. Empty, like the next, if a real device does the work.
std::vector<roce::PortCounter> standard_counters(const Node& node);
/// Those of the `hw_counters` folder, which each driver names for itself.
std::vector<roce::PortCounter> driver_counters(const Node& node);

} // namespace rnicsim::exec
