#pragma once

#include <rnicsim/driver/device.hpp>
#include <rnicsim/exec/file_table.hpp>
#include <rnicsim/exec/node.hpp>
#include <rnicsim/exec/providers/provider.hpp>
#include <rnicsim/host/host.hpp>

namespace rnicsim::exec {

class UserContext;

/// What all contexts of one adapter share.
struct VerbsDevice {
    host::Host& host;
    driver::Device& driver;
    const Nodes& nodes;
    const Node& node;
    const ProviderKind& provider;
    FileTable& files;
    std::vector<UserContext*> contexts{};
};

} // namespace rnicsim::exec
