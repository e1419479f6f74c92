#include <rnicsim/host/iommu.hpp>

namespace rnicsim::host {

void Iommu::Parameters::declare(ParameterList& list) {
    list.add("enabled", enabled, "DMA addresses are translated");
    list.add("cache_entries", cache_entries, {1, 1 << 20}, "Pages in the translation cache");
    list.add_binary_size("page_size", page_size, {4 * KiB, GiB}, "Memory that one translation covers");
    list.add("walk_latency", walk_latency, {0ns, 100us}, "One page-table walk");
    list.add("walkers", walkers, {1, 256}, "Walks that can be under way at once");
}

Iommu::Iommu(const sc_core::sc_module_name& name, const Parameters& parameters)
    : Module(name), device("device", [this](Payload& payload, Time at,
                                            Timing timing) { memory.send(payload, translate(payload, at), timing); }),
      memory(
          "memory", [this](Payload& payload, Time at) { device.respond(payload, at); }, Ordering::here),
      parameters_(parameters), cache_(parameters.cache_entries) {
    device.keeps_order = true;
    device.on_dmi_request = [this](Payload& payload, tlm::tlm_dmi& dmi) { return memory.get_dmi(payload, dmi); };
    device.on_debug = [this](Payload& payload) { return memory.debug(payload); };
    memory.on_dmi_invalidated = [this](std::uint64_t first, std::uint64_t last) { device.invalidate_dmi(first, last); };
}

Time Iommu::translate(const Payload& payload, Time at) {
    if (!parameters_.enabled || payload.get_data_length() == 0) return at;
    const std::uint64_t first = payload.get_address() / parameters_.page_size;
    const std::uint64_t last = (payload.get_address() + payload.get_data_length() - 1) / parameters_.page_size;
    const Duration share = parameters_.walk_latency / parameters_.walkers;
    Time ready = at;
    for (std::uint64_t page = first; page <= last; ++page) {
        if (cache_.touch(page)) {
            ++hits_;
            continue;
        }
        ++misses_;
        ready = walkers_.occupy(at, share) - share + parameters_.walk_latency;
    }
    return ready;
}

} // namespace rnicsim::host
