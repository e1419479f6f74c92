#pragma once

#include <rnicsim/adapter/host_interface.hpp>

namespace rnicsim::interfaces {

/// Chooses and sets up a host interface.
struct Parameters {
    std::string name = "pvrdma";
    std::uint32_t pvrdma_version = 20;
    void declare(ParameterList& list);
};

std::vector<std::string_view> interface_names();

/// Throws std::invalid_argument for an unknown name.
std::unique_ptr<adapter::HostInterface> make_interface(const Parameters& parameters);

} // namespace rnicsim::interfaces
