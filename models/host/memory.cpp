#include <rnicsim/host/memory.hpp>

namespace rnicsim::host {
namespace {

constexpr std::uint64_t watch_granule = 4 * KiB;

} // namespace

void Memory::Parameters::declare(ParameterList& list) {
    list.add_hex("base", base, {4 * GiB, 1ULL << 63}, "Bus address of the first byte; rounded down to a page");
    list.add_size("size", size, {16 * MiB, 1024 * GiB},
                  "Capacity; only what is used takes real memory or address space");
    list.add("read_latency", read_latency, {0ns, 100us}, "From a DMA read's arrival to its data");
    list.add("write_latency", write_latency, {0ns, 100us}, "From a DMA write's arrival until the CPU can see it");
    list.add("bandwidth", bandwidth, {gigabits_per_second(1), gigabits_per_second(100000)},
             "Memory bandwidth that is available to DMA");
    list.group("cache", cache);
}

Memory::Memory(const sc_core::sc_module_name& name, const Parameters& parameters, const Stalls::Parameters& stalls)
    : Module(name), port("port", [this](Payload& payload, Time at, Timing timing) { accept(payload, at, timing); }),
      parameters_(parameters), stalls_(stalls, settings().seed, this->name()),
      ram_(parameters.size, parameters.shareable) {
    if (parameters.cache.size != 0) cache_ = std::make_unique<Cache>(*this, parameters.cache);
    parameters_.base -= parameters_.base % watch_granule;
    add_region({parameters_.base, ram_.size()});
    ram_.on_moved = [this](std::uint64_t offset, std::uint64_t size) {
        port.invalidate_dmi(parameters_.base + offset, parameters_.base + offset + size - 1);
        last_region_ = {};
    };
    port.keeps_order = port.fusable = true;
    port.on_dmi_request = [this](Payload& payload, tlm::tlm_dmi& dmi) { return grant_dmi(payload, dmi); };
    port.on_debug = [this](Payload& payload) {
        const bool moves_data = payload.is_read() || payload.is_write();
        return moves_data &&
                       serve(payload.get_address(), data_of(payload), payload.is_write(), now()) == AccessResult::done
                   ? payload.get_data_length()
                   : 0;
    };
}

bool Memory::map(std::uint64_t base, Bytes bytes) { return add_region({base, bytes.size(), bytes.data(), nullptr}); }

bool Memory::map(std::uint64_t base, std::uint64_t size, Backing& backing) {
    return add_region({base, size, nullptr, &backing});
}

bool Memory::add_region(const Region& region) {
    const std::uint64_t last = region.base + region.size - 1;
    if (region.size == 0 || last < region.base || find_region(region.base) != nullptr) return false;
    if (const auto next = regions_.lower_bound(region.base); next != regions_.end() && next->first <= last)
        return false;
    regions_.emplace(region.base, region);
    port.invalidate_dmi(region.base, last);
    return true;
}

void Memory::unmap(std::uint64_t base) {
    const auto found = regions_.find(base);
    if (found == regions_.end()) return;
    port.invalidate_dmi(base, base + found->second.size - 1);
    regions_.erase(found);
    last_region_ = {};
}

const Memory::Region* Memory::find_region(std::uint64_t address) {
    if (address - last_region_.base < last_region_.size) return &last_region_;
    auto next = regions_.upper_bound(address);
    if (next == regions_.begin() || address - (--next)->first >= next->second.size) return nullptr;
    if (next->first == parameters_.base) {
        const auto& [offset, bytes] = ram_.block_at(address - parameters_.base);
        last_region_ = {parameters_.base + offset, bytes.size(), bytes.data()};
    } else {
        last_region_ = next->second;
    }
    return &last_region_;
}

std::pair<Backing*, std::uint64_t> Memory::backing_at(std::uint64_t address) {
    const Region* region = find_region(address);
    if (region == nullptr) return {};
    return {region->backing, address - region->base};
}

bool Memory::write(std::uint64_t address, ConstBytes data) {
    return copy(address, {const_cast<std::uint8_t*>(data.data()), data.size()}, true, now()) == AccessResult::done;
}

bool Memory::peek(std::uint64_t address, Bytes data) {
    const Region* region = find_region(address);
    if (region == nullptr || region->backing == nullptr) return read(address, data);
    return region->backing->peek(address - region->base, data);
}

AccessResult Memory::copy(std::uint64_t address, Bytes data, bool into_memory, Time at) {
    while (!data.empty()) {
        const Region* region = find_region(address);
        if (region == nullptr) return AccessResult::unmapped;
        const std::uint64_t offset = address - region->base;
        const Bytes part = data.first(std::min<std::uint64_t>(data.size(), region->size - offset));
        if (region->backing != nullptr) {
            if (!(into_memory ? region->backing->write(offset, part, at) : region->backing->read(offset, part)))
                return region->backing->is_abandoned() ? AccessResult::abandoned : AccessResult::unmapped;
        } else if (into_memory) {
            std::memcpy(region->bytes + offset, part.data(), part.size());
        } else {
            std::memcpy(part.data(), region->bytes + offset, part.size());
        }
        address += part.size();
        data = data.subspan(part.size());
    }
    return AccessResult::done;
}

bool Memory::holds(std::uint64_t address, std::uint64_t size) {
    for (const Region* region = find_region(address); region != nullptr; region = find_region(address)) {
        const std::uint64_t room = region->size - (address - region->base);
        if (room >= size) return true;
        address += room;
        size -= room;
    }
    return false;
}

void Memory::watch(std::uint64_t address, std::uint64_t size) {
    unwatch(address, size);
    const std::uint64_t start = address - address % watch_granule;
    const std::uint64_t end = round_up(address + size, watch_granule);
    if (end <= start) return;
    watched_.emplace(end, start);
    port.invalidate_dmi(start, end - 1);
}

void Memory::unwatch(std::uint64_t address, std::uint64_t size) {
    const std::uint64_t start = address - address % watch_granule;
    const std::uint64_t end = round_up(address + size, watch_granule);
    for (auto range = watched_.upper_bound(start); range != watched_.end() && range->second < end;) {
        const auto [old_end, old_start] = *range;
        if (old_start < start) watched_.emplace(start, old_start);
        if (old_end > end) {
            range->second = end;
            break;
        }
        range = watched_.erase(range);
    }
}

bool Memory::watched(std::uint64_t address, std::uint64_t size) const {
    const auto range = watched_.upper_bound(address);
    return range != watched_.end() && range->second < address + size;
}

void Memory::accept(Payload& payload, Time at, Timing timing) {
    if (!all_bytes_disabled(payload) && refuse_special_access(payload)) return port.respond(payload, at);
    const Duration transfer = transfer_time_(payload.get_data_length());
    const bool fence = payload.get_data_length() == 0;
    const Duration latency = fence ? 0ns : payload.is_write() ? parameters_.write_latency : parameters_.read_latency;
    if (timing == Timing::lt || loosely_timed()) return perform(payload, at + transfer + latency);
    const Time ready = cache_ || stalls_.occur() ? pass_stalls_and_cache(payload, at, transfer, latency)
                                                 : channel_.occupy(at, transfer) + latency;
    in_flight_.push(order_.place(payload, ready, *this), &payload);
}

[[gnu::noinline]] Time Memory::pass_stalls_and_cache(const Payload& payload, Time at, Duration transfer,
                                                     Duration latency) {
    at = stalls_.finish(at, 0ns);
    // An ignore command stands for the adapter's own state, which has no address by which to find it in the cache.
    const bool cached = cache_ && payload.get_data_length() != 0 && (payload.is_read() || payload.is_write());
    return cached ? pass_cache(payload, at, latency) : channel_.occupy(at, transfer) + latency;
}

Time Memory::pass_cache(const Payload& payload, Time at, Duration memory_latency) {
    const DmaCache::Parameters& cache = parameters_.cache;
    const std::uint64_t missed = cache_->lines.touch(payload.get_address(), payload.get_data_length());
    const std::uint64_t hit = payload.get_data_length() - missed;
    cache_->hit_bytes += hit;
    cache_->missed_bytes += missed;
    Time ready = at;
    if (hit != 0) {
        ready = cache_->port.occupy(at, cache.bandwidth.time_for(hit)) +
                (payload.is_write() ? cache.write_latency : cache.read_latency);
    }
    if (missed == 0) return ready;
    return std::max(ready, channel_.occupy(at, parameters_.bandwidth.time_for(missed)) + memory_latency);
}

void Memory::perform(Payload& payload, Time at) {
    const std::uint64_t address = payload.get_address();
    const Bytes data = data_of(payload);
    if (!payload.is_read() && !payload.is_write()) return port.respond(payload, at, tlm::TLM_OK_RESPONSE);
    const AccessResult access = !all_bytes_disabled(payload)  ? serve(address, data, payload.is_write(), at)
                                : holds(address, data.size()) ? AccessResult::done
                                                              : AccessResult::unmapped;
    if (access != AccessResult::done) {
        if (auto* ours = dynamic_cast<Transaction*>(&payload)) ours->abandoned = access == AccessResult::abandoned;
        return port.respond(payload, at, tlm::TLM_ADDRESS_ERROR_RESPONSE);
    }

    (payload.is_write() ? bytes_written_ : bytes_read_) += data.size();
    (payload.is_write() ? write_ : read_).pulse(1, at);
    address_.set(address, at);
    if (payload.is_write() && on_watched_write && watched(address, data.size())) on_watched_write(at);
    payload.set_response_status(tlm::TLM_OK_RESPONSE);
    port.relay_response(payload, at);
}

bool Memory::grant_dmi(Payload& payload, tlm::tlm_dmi& dmi) {
    const std::uint64_t address = payload.get_address();
    const Region* region = find_region(address);
    std::uint64_t first = region != nullptr ? region->base : address;
    std::uint64_t last = region != nullptr ? region->base + region->size - 1 : address;
    bool granted = region != nullptr && region->bytes != nullptr && !intercept;

    dmi.allow_read();
    if (payload.is_write()) {
        dmi.allow_write();
        const auto range = watched_.upper_bound(address);
        if (range != watched_.end() && range->second <= address) {
            granted = false;
            first = std::max(first, range->second);
            last = std::min(last, range->first - 1);
        } else {
            if (range != watched_.end()) last = std::min(last, range->second - 1);
            if (range != watched_.begin()) first = std::max(first, std::prev(range)->first);
        }
    }
    dmi.set_start_address(first);
    dmi.set_end_address(last);
    if (granted) dmi.set_dmi_ptr(region->bytes + (first - region->base));
    dmi.set_read_latency(to_sc_time(parameters_.read_latency));
    dmi.set_write_latency(to_sc_time(parameters_.write_latency));
    return granted;
}

} // namespace rnicsim::host
