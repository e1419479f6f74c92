#include <rnicsim/verbs/memory_regions.hpp>

#include <rnicsim/verbs/errors.hpp>

namespace rnicsim::verbs {
namespace {

using KeyKind = roce::KeyEntry::Kind;

static_assert(rights::local_write == IBV_ACCESS_LOCAL_WRITE && rights::remote_atomic == IBV_ACCESS_REMOTE_ATOMIC &&
                  rights::zero_based == IBV_ACCESS_ZERO_BASED,
              "these pass to libibverbs unchanged");

void require_same_address(const roce::KeyEntry& entry, const Registration& registration) {
    require_offered(registration.remote.iova == entry.address,
                    "remote access to a region whose address has another offset in its page than its first byte");
}

MemoryKey with_lowest_byte(std::uint32_t key, MemoryKey chosen) {
    return MemoryKey{(key & ~0xffU) | (raw(chosen) & 0xff)};
}

ibv_mw_bind_info whole_of(const roce::KeyEntry& entry, const Registration& registration) {
    return {registration.remote.real.get(), registration.remote.iova, entry.length,
            entry.access & (rights::remote | rights::zero_based)};
}

} // namespace

MemoryKey MemoryRegions::adopt(MrHandle mr, const std::function<MemoryKey(const roce::KeyEntry&, Region&)>& make_real) {
    try {
        Region region;
        const MemoryKey key = make_real(keys_.region(mr), region);
        if (!keys_.rename(mr, key)) refuse_action("give a key that is not in use", EBUSY);
        regions_.emplace(index_of(key), std::move(region));
        return key;
    } catch (const device::Refusal&) {
        keys_.destroy_region(mr);
        throw;
    }
}

/// From the top of the range, which devices do not reach.
MemoryKey MemoryRegions::key_for_physical(const roce::KeyEntry& entry) {
    require_offered((entry.access & rights::remote) == 0, "remote access to all of memory");
    constexpr std::uint32_t first_index = 0xf00000, indices = 0xfffff;
    for (std::uint32_t tries = 0; tries < indices; ++tries) {
        const std::uint32_t index = first_index + physical_keys_made_++ % indices;
        if (!regions_.contains(index)) return with_lowest_byte(index << 8, entry.key);
    }
    refuse_action("give another physical key", ENOSPC);
}

Registration MemoryRegions::register_all(const roce::KeyEntry& entry, ibv_pd* pd, unsigned access) {
    require_offered(entry.length != 0, "empty regions");
    return registrar_.value().of_host(pd, {.region = &entry, .offset = entry.offset, .length = entry.length},
                                      entry.address, access);
}

MemoryKey MemoryRegions::create(MrHandle mr, Domain pd, roce::RegionSpec spec) {
    require_success(static_cast<int>(keys_.create_region(mr, std::move(spec)).error), "make this region");
    return adopt(mr, [&](const roce::KeyEntry& entry, Region& region) {
        if (entry.kind == KeyKind::physical) return key_for_physical(entry);
        if (entry.kind == KeyKind::fast_register) {
            region.window.reset(require_made(ibv_alloc_mw(pd.real, IBV_MW_TYPE_2), "make a window"));
            return MemoryKey{region.window->rkey};
        }
        region.registration = register_all(entry, pd.real, entry.access & (rights::local_write | rights::remote));
        if ((entry.access & rights::remote) == 0) return MemoryKey{region.registration.local.real->lkey};
        require_same_address(entry, region.registration);
        return MemoryKey{region.registration.remote.real->rkey};
    });
}

// Only a window lets software choose the lowest byte of a real key.
MemoryKey MemoryRegions::create_key(MrHandle mr, Domain pd, const roce::KeySpec& spec, const Binder& bind) {
    roce::Verdict flaw;
    const Error error = keys_.create_key(mr, spec, flaw).error;
    require_sound(flaw);
    require_success(static_cast<int>(error), "make this key");
    return adopt(mr, [&](const roce::KeyEntry& entry, Region& region) {
        require_offered(entry.valid && pd.real != nullptr, "keys that a UMR fills");
        if (entry.kind == KeyKind::physical) return key_for_physical(entry);
        const bool is_remote = (entry.access & rights::remote) != 0;
        region.registration =
            register_all(entry, pd.real, (entry.access & rights::local_write) | (is_remote ? IBV_ACCESS_MW_BIND : 0));
        if (!is_remote) return with_lowest_byte(region.registration.local.real->lkey, entry.key);
        require_same_address(entry, region.registration);
        region.window.reset(require_made(ibv_alloc_mw(pd.real, IBV_MW_TYPE_1), "make a window"));
        bind(region.window.get(), whole_of(entry, region.registration), raw(entry.key) & 0xff);
        return MemoryKey{region.window->rkey};
    });
}

void MemoryRegions::destroy(MrHandle mr) {
    regions_.erase(index_of(keys_.region(mr).key));
    keys_.destroy_region(mr);
}

std::vector<ibv_sge> MemoryRegions::translate(std::span<const Sge> sges, Domain pd, std::uint32_t rights,
                                              std::vector<Registration>& temporary) {
    std::vector<ibv_sge> real;
    require_sound(keys_.walk(sges, 0, ~std::uint64_t{0}, pd.handle, rights, [&](const roce::Placement& bytes) {
        const roce::KeyEntry& entry = *bytes.region;
        if (entry.kind != KeyKind::physical) {
            const Registration& whole = regions_.at(index_of(entry.key)).registration;
            temporary.push_back({whole.mapping});
            return real.push_back(whole.sge(bytes.offset - entry.offset, bytes.length));
        }
        temporary.push_back(registrar_.value().of_host(pd.real, bytes, bytes.offset, rights));
        real.push_back(temporary.back().sge(0, bytes.length));
    }));
    return real;
}

void MemoryRegions::copy(std::span<const Sge> sges, PdHandle pd, Bytes data, bool into_memory) {
    const auto copy_extent = [&](BusAddress address, std::uint64_t length) {
        const auto result = registrar_.value().memory().copy(raw(address), data.first(length), into_memory, now());
        device::require(result == host::AccessResult::done, "dma-unmapped", "there is no memory at {:#x}",
                        raw(address));
        data = data.subspan(length);
    };
    require_sound(keys_.walk(sges, 0, data.size(), pd, into_memory ? rights::local_write : 0,
                             [&](const roce::Placement& bytes) { bytes.for_each_extent(copy_extent); }));
}

void MemoryRegions::gather(std::span<const Sge> sges, PdHandle pd, Bytes into) { copy(sges, pd, into, false); }

void MemoryRegions::scatter(std::span<const Sge> sges, PdHandle pd, ConstBytes data) {
    copy(sges, pd, {const_cast<std::uint8_t*>(data.data()), data.size()}, true);
}

std::optional<ibv_send_wr> MemoryRegions::fast_register(const KeyBinding& binding, std::span<const BusAddress> pages,
                                                        Domain pd) {
    require_sound(keys_.fast_register(binding, pages, pd.handle));
    if (binding.length == 0) return std::nullopt;
    const std::uint64_t address = is_zero_based(binding.access) ? 0 : binding.address;
    const roce::KeyEntry& entry = *keys_.resolve({binding.key, address, binding.length, 0, pd.handle}).region;
    Region& region = regions_.at(index_of(binding.key));
    try {
        region.registration = register_all(entry, pd.real, (entry.access & rights::local_write) | IBV_ACCESS_MW_BIND);
    } catch (const device::Refusal&) {
        invalidate(binding.key, pd.handle);
        throw;
    }
    ibv_send_wr request{.opcode = IBV_WR_BIND_MW};
    request.bind_mw = {region.window.get(), raw(binding.key), whole_of(entry, region.registration)};
    return request;
}

void MemoryRegions::note_bound(MemoryKey key, std::shared_ptr<void> real_qp) {
    const auto found = regions_.find(index_of(key));
    if (found == regions_.end() || !found->second.window || !found->second.registration.remote.real)
        return; // ended meanwhile
    found->second.window->rkey = raw(key);
    found->second.bound_qp = std::move(real_qp);
}

bool MemoryRegions::is_bound(MemoryKey key, Domain pd) const {
    const auto found = regions_.find(index_of(key));
    if (found == regions_.end() || !found->second.bound_qp) return false;
    return found->second.window->rkey == raw(key) && found->second.window->pd == pd.real;
}

roce::Verdict MemoryRegions::invalidate(MemoryKey key, PdHandle pd) {
    if (roce::Verdict verdict = keys_.invalidate(key, pd, {})) return verdict;
    Region& region = regions_.at(index_of(key));
    // A key that software has made whole must not stay open to peers.
    if (region.window && region.window->type == IBV_MW_TYPE_1) region.window.reset();
    region.registration = {};
    region.bound_qp.reset();
    return {};
}

} // namespace rnicsim::verbs
