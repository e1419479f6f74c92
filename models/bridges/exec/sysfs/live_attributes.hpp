/// The files of a port whose values change. Each is written anew when a program is about to read it.
#pragma once

#include <rnicsim/exec/node.hpp>

namespace rnicsim::exec {

struct LiveAttribute {
    std::string path; ///< below the port's folder
    std::string value;
};

/// With their present values.
std::vector<LiveAttribute> live_attributes(const Node& node);

/// Where an adapter's folder lies in the run's directory. As in Linux, that is below its PCI function, which UCX finds
/// by going up from there.
std::string pci_function_path(const Node& node);
std::string adapter_path(const Node& node);

/// Updates the file behind a descriptor of a process. Refuses one that is no live attribute of the nodes.
void refresh_attribute(const Nodes& nodes, int process, int descriptor);

} // namespace rnicsim::exec
