#include <rnicsim/adapter/context_cache.hpp>

#include <rnicsim/tlm/range_check.hpp>

namespace rnicsim::adapter {

void ContextCache::Parameters::declare(ParameterList& list) {
    list.add("entries", entries, {1, 1 << 24}, "Entries on chip");
    list.add_size("entry_size", entry_size, {8, 4 * KiB}, "What a miss reads from host memory");
    list.add("concurrent_misses", concurrent_misses, {1, 1024}, "Misses that can be served at once");
}

ContextCache::ContextCache(const sc_core::sc_module_name& name, const Parameters& parameters)
    : Module(name), parameters_(in_range(parameters)), tags_(parameters.entries) {}

void ContextCache::fill(std::function<void()> done) {
    waiting_.push(std::move(done));
    start_fills();
}

void ContextCache::start_fills() {
    filling_.set(std::min<std::size_t>(waiting_.size(), 0xffff));
    missing_.set(!waiting_.empty(), now());
    misses_queue_.set(waiting_.size() > parameters_.concurrent_misses, now());
    while (fills_in_flight_ < std::min<std::size_t>(waiting_.size(), parameters_.concurrent_misses)) {
        ++fills_in_flight_;
        dma.read_for_timing(parameters_.entry_size, [this](Transaction&) {
            const std::function<void()> done = waiting_.pop();
            --fills_in_flight_;
            start_fills();
            done();
        });
    }
}

} // namespace rnicsim::adapter
