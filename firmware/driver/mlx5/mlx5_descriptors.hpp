#pragma once

#include <rnicsim/abi/mlx5.hpp>

#include <vector>

namespace rnicsim::driver {

/// Sets `out` to the descriptor of a request that will start at block `index`, padded to whole blocks.
void write_mlx5_descriptor(const SendRequest& request, QpType type, QpNumber qp, std::uint16_t index,
                           std::vector<std::uint8_t>& out);

} // namespace rnicsim::driver
