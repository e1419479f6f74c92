#pragma once

#include <rnicsim/interfaces/mlx5/control/hca.hpp>

namespace rnicsim::interfaces::hca {

/// The commands of the port and the Ethernet netdev. Each set may refer to those before it, and is cleared first.
CommandSets make_ethernet_commands(Hca& hca);

} // namespace rnicsim::interfaces::hca
