#pragma once

#include <rnicsim/adapter/parameters.hpp>

namespace rnicsim::adapter {

/// What a block is built from.
struct Setup {
    const Parameters& parameters;
    const pcie::LinkParameters& link;
    const MacAddress& mac;
    QueueFormats& formats;
    /// Both follow from the backend, so its own factory and those of the caches and the MAC get them empty.
    Capabilities capabilities{};
    pcie::Identity identity{};
};

} // namespace rnicsim::adapter
