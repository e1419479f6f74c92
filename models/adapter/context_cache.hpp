#pragma once

#include <rnicsim/adapter/dma_port.hpp>
#include <rnicsim/adapter/ports.hpp>
#include <rnicsim/support/lru_set.hpp>
#include <rnicsim/tlm/module.hpp>
#include <rnicsim/tlm/parameters.hpp>

namespace rnicsim::adapter {

/// An on-chip cache of state whose home is host memory: QP contexts or address translations. A miss costs a DMA read.
/// In `lt` everything hits.
class ContextCache : public Module, public CacheIf {
public:
    DmaPort dma{"dma"};

    struct Parameters {
        std::uint32_t entries = 1024;
        std::uint64_t entry_size = 256;
        std::uint32_t concurrent_misses = 8;
        void declare(ParameterList& list);
    };

    ContextCache(const sc_core::sc_module_name& name, const Parameters& parameters);

    bool holds(std::uint64_t key) override {
        if (loosely_timed()) return true;
        const bool hit = tags_.touch(key);
        ++(hit ? hits_ : misses_);
        return hit;
    }
    void fill(std::function<void()> done) override;

    std::vector<Limit> limits() const override {
        return {{"concurrent_misses", &misses_queue_}, {"entries", &missing_}};
    }

private:
    void start_fills();

    Parameters parameters_;
    LruSet tags_;
    Fifo<std::function<void()>> waiting_;
    std::uint32_t fills_in_flight_ = 0;
    Stopwatch missing_;
    Stopwatch misses_queue_;
    Counter hits_{*this, "hits"};
    Counter misses_{*this, "misses"};
    Probe filling_{*this, "misses_outstanding", 16};
};

} // namespace rnicsim::adapter
