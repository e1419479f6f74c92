#include <rnicsim/host/dma_cache.hpp>

#include <rnicsim/support/input_error.hpp>

#include <fmt/core.h>

namespace rnicsim::host {

void DmaCache::Parameters::declare(ParameterList& list) {
    list.add_size("size", size, {0, GiB}, "The processor's cache that DMA may use, as with DDIO; 0 is none");
    list.add("read_latency", read_latency, {0ns, 100us}, "From the arrival of a DMA read that hits to its data");
    list.add("write_latency", write_latency, {0ns, 100us},
             "From the arrival of a DMA write that hits until the CPU can see it");
    list.add("bandwidth", bandwidth, {gigabits_per_second(1), gigabits_per_second(100000)},
             "Bandwidth that is available to DMA that hits the cache");
}

DmaCache::DmaCache(const Parameters& parameters) : lines_(parameters.size / line_bytes) {
    if (parameters.size >= line_bytes) return;
    throw InputError(fmt::format("memory.cache.size is {} B, less than one line of {} B", parameters.size, line_bytes));
}

std::uint64_t DmaCache::touch(std::uint64_t address, std::uint64_t size) {
    std::uint64_t missing = 0;
    while (size != 0) {
        const std::uint64_t part = std::min(size, line_bytes - address % line_bytes);
        if (!lines_.touch(address / line_bytes)) missing += part;
        address += part;
        size -= part;
    }
    return missing;
}

} // namespace rnicsim::host
