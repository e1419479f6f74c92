#pragma once

#include <rnicsim/device/user_contexts.hpp>

namespace rnicsim::device {

/// The addresses that descriptors name by a handle, on the host interfaces that do so.
class AddressHandles {
public:
    AddressHandles(const Capabilities& limits, Hardware& hardware, UserContexts& contexts)
        : limits_(limits), hardware_(hardware), contexts_(contexts) {}

    Reply run(const command::CreateAddress& command);
    Reply run(const command::DestroyAddress& command);
    void clear();

private:
    const Capabilities& limits_;
    Hardware& hardware_;
    UserContexts& contexts_;
    HandleTable<AhHandle, ContextHandle> addresses_{"address handle", "address_handles"};
};

} // namespace rnicsim::device
