#pragma once

#include <rnicsim/adapter/dma_port.hpp>
#include <rnicsim/tlm/module.hpp>
#include <rnicsim/tlm/parameters.hpp>

namespace rnicsim::adapter {

/// What the caches of state whose home is host memory have in common: a miss costs a DMA read, and only so many are
/// served at once. Which entries are on chip is the derived class's business.
class OnChipCache : public Module {
public:
    DmaPort dma{"dma"};

    std::vector<Limit> limits() const override {
        return {{"concurrent_misses", &misses_queue_}, {"entries", &missing_}};
    }

protected:
    OnChipCache(const sc_core::sc_module_name& name, std::uint64_t entry_size, std::uint32_t concurrent_misses)
        : Module(name), entry_size_(entry_size), concurrent_misses_(concurrent_misses) {}

    /// Returns `hit`.
    bool count(bool hit) {
        ++(hit ? hits_ : misses_);
        return hit;
    }
    /// Reads finish in order.
    void read_entry(std::function<void()> done);

private:
    void start_fills();

    std::uint64_t entry_size_;
    std::uint32_t concurrent_misses_;
    Fifo<std::function<void()>> waiting_;
    std::uint32_t fills_in_flight_ = 0;
    Stopwatch missing_;
    Stopwatch misses_queue_;
    Counter hits_{*this, "hits"};
    Counter misses_{*this, "misses"};
    Probe filling_{*this, "misses_outstanding", 16};
};

} // namespace rnicsim::adapter
