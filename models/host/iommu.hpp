#pragma once

#include <rnicsim/support/lru_set.hpp>
#include <rnicsim/tlm/module.hpp>
#include <rnicsim/tlm/parameters.hpp>
#include <rnicsim/tlm/sockets.hpp>

namespace rnicsim::host {

/// The time that address translation costs DMA. The mapping is one to one; a page that is not in the translation
/// cache takes a table walk.
class Iommu : public Module {
public:
    TargetSocket device;
    InitiatorSocket memory;

    struct Parameters {
        bool enabled = false;
        std::uint32_t cache_entries = 128;
        std::uint64_t page_size = 4 * KiB;
        Duration walk_latency = 280ns;
        std::uint32_t walkers = 4;
        void declare(ParameterList& list);
    };

    Iommu(const sc_core::sc_module_name& name, const Parameters& parameters);

private:
    Time translate(const Payload& payload, Time at);

    Parameters parameters_;
    LruSet cache_;
    Resource walkers_{*this, "walkers"};
    Counter hits_{*this, "hits"};
    Counter misses_{*this, "misses"};
};

} // namespace rnicsim::host
