#pragma once

#include <rnicsim/device/protection_domains.hpp>

namespace rnicsim::device {

/// The MRs. Their keys and pages are the transport's.
class MemoryRegions {
public:
    MemoryRegions(const Capabilities& limits, roce::Control& transport, ProtectionDomains& pds)
        : limits_(limits), transport_(transport), pds_(pds) {}

    Reply run(const command::CreateMr& command, std::vector<PageList>& pages);
    Reply run(const command::ReregisterMr& command, std::vector<PageList>& pages);
    Reply run(const command::DestroyMr& command);
    /// Work requests move such a key between PDs, so the transport counts it for them.
    Reply create_key(const roce::KeySpec& spec);
    void clear();

    std::size_t size() const { return mrs_.size(); }

private:
    struct Mr {
        std::optional<PdHandle> pd; ///< empty for a programmable key
        MrKind kind{};
        roce::RegionKeys keys;
        bool zero_based = false;
    };

    roce::RegionSpec region_spec(const command::CreateMr& command, std::vector<PageList>& pages);

    const Capabilities& limits_;
    roce::Control& transport_;
    ProtectionDomains& pds_;
    HandleTable<MrHandle, Mr> mrs_{"MR", "mrs"};
};

} // namespace rnicsim::device
