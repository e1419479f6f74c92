#pragma once

#include <rnicsim/support/time.hpp>

#include <functional>

namespace rnicsim::bridges {

/// Calls `done` when what a host's software has done by `at` has taken effect outside the simulation. Whatever else
/// of that software could tell the outside so must wait for it. Calls finish in the order of their times.
using Fence = std::function<void(Time at, std::function<void()> done)>;

} // namespace rnicsim::bridges
