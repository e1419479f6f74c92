#pragma once

#include <rnicsim/abi/uverbs_call.hpp>

namespace rnicsim::bridges {

/// A host::Backing that is another process's memory, and can have that process register it with a real device.
class PinningOwner {
public:
    virtual ~PinningOwner() = default;
    /// `request.start` is an offset into the backing. Blocks until the process has answered.
    virtual PinResult pin(int device, const PinRequest& request) = 0;
};

} // namespace rnicsim::bridges
