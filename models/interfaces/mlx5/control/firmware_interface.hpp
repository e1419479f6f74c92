#pragma once

#include <rnicsim/adapter/host_interface.hpp>

namespace rnicsim::interfaces {

/// The mlx5 family with its own control plane, to which Linux's mlx5_core and mlx5_ib attach.
adapter::HostInterface mlx5_firmware_interface();

} // namespace rnicsim::interfaces
