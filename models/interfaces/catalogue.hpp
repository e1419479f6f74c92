#pragma once

#include <rnicsim/adapter/host_interface.hpp>

namespace rnicsim::interfaces {

struct IonicParameters {
    std::uint32_t version = 2;
    std::uint32_t opcodes = 11;
    std::uint32_t pipelines = 2;
    std::uint64_t controller_memory = 8 * MiB;
    bool express_doorbells = true;
    void declare(ParameterList& list);
};

struct Mlx5Parameters {
    std::string control_plane = "mailbox";

    void declare(ParameterList& list);
};

/// Chooses and sets up a host interface.
struct Parameters {
    std::string name = "pvrdma";
    std::uint32_t pvrdma_version = 20;
    IonicParameters ionic;
    Mlx5Parameters mlx5;
    bool bar64 = false;                 ///< widens every BAR, unless the interface's identity chooses some itself
    bool resets_as_in_format_2 = false; ///< see pcie::Identity

    bool has_mlx5_firmware() const { return name == "mlx5" && mlx5.control_plane == "firmware"; }
    void declare(ParameterList& list);
};

/// Is called for each adapter, whose formats and control plane must be its own.
using InterfaceFactory = std::function<adapter::HostInterface(const Parameters&)>;

/// Makes `name` a value of the parameter adapter.interface. Throws InputError if it is one already.
void add_interface(const std::string& name, InterfaceFactory factory);
std::vector<std::string_view> interface_names();

/// Throws InputError for an unknown name.
adapter::HostInterface make_interface(const Parameters& parameters);

} // namespace rnicsim::interfaces
