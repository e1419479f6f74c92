#pragma once

#include <rnicsim/adapter/on_chip_cache.hpp>
#include <rnicsim/adapter/ports.hpp>

#include <unordered_map>

namespace rnicsim::adapter {

/// The send requests that are outstanding. One that is issued while the cache is full is not kept, and is read from
/// its queue again when its answer comes. In `lt` everything hits.
class WqeCache : public OnChipCache, public WqeCacheIf {
public:
    struct Parameters {
        std::uint32_t entries = 0; ///< 0 for an adapter that keeps them all, and has no such block
        std::uint64_t entry_size = 64;
        std::uint32_t concurrent_misses = 16;
        void declare(ParameterList& list);
    };

    WqeCache(const sc_core::sc_module_name& name, const Parameters& parameters);

    void issue(QpNumber qp) override;
    void retire(QpNumber qp) override;
    void reset(QpNumber qp) override;
    bool holds(std::uint64_t key) override;
    void fill(std::function<void()> done) override { read_entry(std::move(done)); }

private:
    struct Outstanding {
        Fifo<bool> kept;          ///< for each request, the oldest first
        std::size_t answered = 0; ///< this many of them have been asked for
    };

    std::uint32_t free_entries_;
    std::unordered_map<QpNumber, Outstanding> qps_;
};

} // namespace rnicsim::adapter
