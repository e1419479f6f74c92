#include <rnicsim/adapter/context_cache.hpp>

#include <rnicsim/tlm/range_check.hpp>

namespace rnicsim::adapter {

void ContextCache::Parameters::declare(ParameterList& list) {
    list.add("entries", entries, {1, 1 << 24}, "Entries on chip");
    list.add_size("entry_size", entry_size, {8, 4 * KiB}, "What a miss reads from host memory");
    list.add("concurrent_misses", concurrent_misses, {1, 1024}, "Misses that can be served at once");
}

ContextCache::ContextCache(const sc_core::sc_module_name& name, const Parameters& parameters)
    : OnChipCache(name, in_range(parameters).entry_size, parameters.concurrent_misses), tags_(parameters.entries) {}

} // namespace rnicsim::adapter
