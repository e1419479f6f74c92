#pragma once

#include <rnicsim/device/protection_domains.hpp>

namespace rnicsim::device {

/// The memory windows. Work requests bind them, so what they are bound to is the transport's.
class MemoryWindows {
public:
    MemoryWindows(const Capabilities& limits, roce::Control& transport, ProtectionDomains& pds)
        : limits_(limits), transport_(transport), pds_(pds) {}

    Reply run(const command::CreateWindow& command);
    Reply run(const command::DestroyWindow& command);
    void clear();

    std::size_t size() const { return windows_.size(); }

private:
    const Capabilities& limits_;
    roce::Control& transport_;
    ProtectionDomains& pds_;
    HandleTable<MwHandle, PdHandle> windows_{"memory window", "windows"};
};

} // namespace rnicsim::device
