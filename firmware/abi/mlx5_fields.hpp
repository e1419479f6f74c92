/// The mlx5 family's commands and contexts are strings of big-endian bit fields.
#pragma once

#include <rnicsim/abi/bit_fields.hpp>

namespace rnicsim::mlx5 {

using bit_fields::Field;
using bit_fields::get;
using bit_fields::set;

} // namespace rnicsim::mlx5
