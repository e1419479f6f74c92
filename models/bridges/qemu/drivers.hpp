/// Which kernel modules each guest loads for its adapter.
#pragma once

#include <rnicsim/qemu/settings.hpp>

#include <map>
#include <span>

namespace rnicsim::qemu {

/// What a guest with the adapter finds on its bus.
struct AdapterKind {
    std::string interface;
    bool has_netdev = false; ///< mlx5 with its own firmware; any other has a vmxnet3 beside it
    std::uint64_t roce_mtu = 4096;
};

struct Drivers {
    std::map<std::string, std::string> own_files;   ///< by the module's name
    std::vector<std::vector<std::string>> of_guest; ///< names, in the order of loading
};

/// `settings` must have been settled. Throws InputError for a guest without a driver, and for a module without a guest.
Drivers choose_drivers(const Settings& settings, std::span<const AdapterKind> adapters);

} // namespace rnicsim::qemu
