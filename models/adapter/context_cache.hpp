#pragma once

#include <rnicsim/adapter/on_chip_cache.hpp>
#include <rnicsim/adapter/ports.hpp>
#include <rnicsim/support/lru_set.hpp>

namespace rnicsim::adapter {

/// An on-chip cache of state whose home is host memory: QP contexts or address translations. A miss costs a DMA read.
/// In `lt` everything hits.
class ContextCache : public OnChipCache, public CacheIf {
public:
    struct Parameters {
        std::uint32_t entries = 1024;
        std::uint64_t entry_size = 256;
        std::uint32_t concurrent_misses = 8;
        void declare(ParameterList& list);
    };

    ContextCache(const sc_core::sc_module_name& name, const Parameters& parameters);

    bool holds(std::uint64_t key) override { return loosely_timed() || count(tags_.touch(key)); }
    void fill(std::function<void()> done) override { read_entry(std::move(done)); }

private:
    LruSet tags_;
};

} // namespace rnicsim::adapter
