#include <rnicsim/roce/memory_keys.hpp>
#include <rnicsim/support/text.hpp>

namespace rnicsim::roce {
namespace {

using KeyKind = KeyEntry::Kind;

constexpr std::uint32_t most_key_slots = 1U << 24;
/// A freed slot rests behind this many others and returns with its next tag, so a key recurs only after 65,536 more.
constexpr std::size_t resting_slots = 256;

bool writes_need_local_write(std::uint32_t remote_access, std::uint32_t local_access) {
    return (remote_access & (rights::remote_write | rights::remote_atomic)) != 0 &&
           (local_access & rights::local_write) == 0;
}

bool pages_hold(std::uint64_t offset, std::uint64_t length, std::size_t pages, unsigned page_shift) {
    const std::uint64_t room = std::uint64_t{pages} << page_shift;
    return length == 0 || (length <= room && offset <= room - length);
}

bool is_sound(const RegionSpec& spec) {
    return spec.address + spec.length >= spec.address &&
           pages_hold(spec.first_byte_offset, spec.length, spec.pages.size(), spec.page_shift);
}

void adopt_translation(KeyEntry& entry, RegionSpec& spec) {
    entry.address = spec.address;
    entry.length = spec.length;
    entry.offset = spec.first_byte_offset;
    entry.page_shift = spec.page_shift;
    entry.pages = std::move(spec.pages);
}

/// Changes nothing unless the result is sound.
Verdict apply(KeyEntry& entry, const KeyUpdate& update, std::span<const BusAddress> pages) {
    const std::uint32_t key = raw(entry.key);
    const bool valid = update.valid.value_or(entry.valid);
    const std::uint32_t access = (entry.access & ~update.changed_rights) | (update.access & update.changed_rights);
    const std::uint64_t address = update.address.value_or(entry.address);
    const std::uint64_t length = update.length.value_or(entry.length);
    const unsigned shift = update.page_shift.value_or(entry.page_shift);
    const bool paged = entry.kind != KeyKind::physical;

    if (!pages.empty() && update.first_page > entry.pages.size())
        return violation("fast-register-pages", "the pages for MR {:#x} start at {}, but it has only {} so far", key,
                         update.first_page, entry.pages.size());
    const std::uint64_t end = pages.empty() ? 0 : update.first_page + pages.size();
    if (end > entry.page_capacity)
        return violation("fast-register-pages", "{} pages exceed the {} that MR {:#x} was made for", end,
                         entry.page_capacity, key);
    const std::size_t count = pages.empty() ? entry.pages.size() : end;
    if (paged && (shift < 12 || shift > 31))
        return violation("fast-register-pages", "page shift {} is outside 12 to 31", shift);
    const std::uint64_t offset = paged ? address & ((std::uint64_t{1} << shift) - 1) : address;
    if (valid && writes_need_local_write(access, access))
        return violation("fast-register-rights", "remote write and atomic access need LOCAL_WRITE too");
    if (valid && length != 0 && address + (length - 1) < address)
        return violation("mr-range", "{} bytes from {:#x} wrap around", length, address);
    if (valid && paged && !pages_hold(offset, length, count, shift))
        return violation("fast-register-pages", "{:#x} + {} bytes do not fit into {} pages", address, length, count);

    entry.pages.resize(count);
    if (!pages.empty()) std::ranges::copy(pages, &entry.pages[update.first_page]);
    if (update.lowest_byte) entry.key = MemoryKey{(key & ~0xffU) | *update.lowest_byte};
    entry.valid = valid;
    entry.pd = update.pd.value_or(entry.pd);
    entry.access = access;
    entry.remote_invalidation = update.remote_invalidation.value_or(entry.remote_invalidation);
    entry.address = address;
    entry.length = length;
    entry.offset = offset;
    entry.page_shift = shift;
    return {};
}

std::string_view name_of_right(std::uint32_t right) {
    switch (right) {
    case rights::local_write: return "LOCAL_WRITE";
    case rights::remote_write: return "REMOTE_WRITE";
    case rights::remote_read: return "REMOTE_READ";
    default: return "REMOTE_ATOMIC";
    }
}

} // namespace

std::uint32_t KeyTable::renamed_slot(MemoryKey key) const {
    const auto found = renamed_.find(raw(key) >> 8);
    return found != renamed_.end() ? found->second : 0;
}

bool KeyTable::rename(MrHandle mr, MemoryKey key) {
    const std::uint32_t slot = regions_.at(raw(mr));
    if (!renamed_.emplace(raw(key) >> 8, slot).second) return false;
    entries_[slot].key = key;
    return true;
}

KeyEntry* KeyTable::slot_of(MemoryKey key) {
    const std::uint32_t index = slot_index(key);
    return index < entries_.size() && entries_[index].kind != KeyKind::unused ? &entries_[index] : nullptr;
}

const KeyEntry* KeyTable::find(MemoryKey key) const {
    const std::uint32_t index = slot_index(key);
    if (index >= entries_.size()) return nullptr;
    const KeyEntry& entry = entries_[index];
    return entry.key == key && entry.kind != KeyKind::unused ? &entry : nullptr;
}

KeyEntry* KeyTable::allocate(std::vector<std::uint32_t>& handles, std::uint32_t handle) {
    if (handle >= most_key_slots || (handle < handles.size() && handles[handle] != 0)) return nullptr;
    const bool reuse = free_slots_.size() > resting_slots;
    if (!reuse && entries_.size() == most_key_slots) return nullptr;
    if (!reuse) entries_.emplace_back();
    const std::uint32_t index = reuse ? free_slots_.pop() : entries_.size() - 1;
    if (handle >= handles.size()) handles.resize(handle + 1);
    handles[handle] = index;
    KeyEntry& entry = entries_[index];
    entry.key = MemoryKey{index << 8 | ((raw(entry.key) + 1) & 0xff)};
    return &entry;
}

void KeyTable::release(std::uint32_t& index) {
    if (entries_[index].programmable) count_key(entries_[index].pd, -1);
    if (renamed_slot(entries_[index].key) == index) renamed_.erase(raw(entries_[index].key) >> 8);
    entries_[index] = KeyEntry{.key = entries_[index].key};
    free_slots_.push(std::exchange(index, 0));
}

Outcome<RegionKeys> KeyTable::create_region(MrHandle mr, RegionSpec spec) {
    if (spec.kind == RegionKind::paged && !is_sound(spec)) return {Error::invalid};
    if (writes_need_local_write(spec.access, spec.access)) return {Error::invalid};
    KeyEntry* entry = allocate(regions_, raw(mr));
    if (entry == nullptr) return {Error::no_resources};
    entry->pd = spec.pd;
    entry->access = spec.access;
    entry->valid = spec.kind != RegionKind::fast_register;
    switch (spec.kind) {
    case RegionKind::paged:
        entry->kind = KeyKind::paged;
        adopt_translation(*entry, spec);
        break;
    case RegionKind::physical:
        entry->kind = KeyKind::physical;
        entry->length = ~std::uint64_t{0};
        break;
    case RegionKind::fast_register:
        entry->kind = KeyKind::fast_register;
        entry->page_capacity = spec.page_capacity;
        break;
    }
    return {Error::none, {entry->key, entry->key}};
}

Error KeyTable::change_region(MrHandle mr, RegionChange change) {
    if (raw(mr) >= regions_.size() || regions_[raw(mr)] == 0) return Error::not_found;
    KeyEntry& entry = entries_[regions_[raw(mr)]];
    if (entry.bound_windows != 0) return Error::busy;
    const std::uint32_t access = change.access.value_or(entry.access);
    if (entry.kind != KeyKind::paged || writes_need_local_write(access, access)) return Error::invalid;
    if (change.translation) {
        if (!is_sound(*change.translation)) return Error::invalid;
        adopt_translation(entry, *change.translation);
    }
    entry.access = access;
    entry.pd = change.pd.value_or(entry.pd);
    return Error::none;
}

Error KeyTable::destroy_region(MrHandle mr) {
    if (raw(mr) >= regions_.size() || regions_[raw(mr)] == 0) return Error::not_found;
    if (entries_[regions_[raw(mr)]].bound_windows != 0) return Error::busy;
    release(regions_[raw(mr)]);
    return Error::none;
}

Outcome<MemoryKey> KeyTable::create_key(MrHandle mr, const KeySpec& spec, Verdict& flaw) {
    KeyEntry* entry = allocate(regions_, raw(mr));
    if (entry == nullptr) return {Error::no_resources};
    entry->kind = spec.physical ? KeyKind::physical : KeyKind::paged;
    entry->updatable = spec.updatable;
    entry->page_capacity = spec.page_capacity;
    flaw = apply(*entry, spec.fields, spec.pages);
    if (flaw) {
        release(regions_[raw(mr)]);
        return {Error::invalid};
    }
    entry->programmable = true;
    count_key(entry->pd, +1);
    return {Error::none, entry->key};
}

std::uint32_t KeyTable::keys_in(PdHandle pd) const {
    const auto found = programmable_keys_.find(pd);
    return found != programmable_keys_.end() ? found->second : 0;
}

void KeyTable::count_key(PdHandle pd, int change) {
    if ((programmable_keys_[pd] += change) == 0) programmable_keys_.erase(pd);
}

Verdict KeyTable::update(const KeyUpdate& update, std::span<const BusAddress> pages, PdHandle pd) {
    const std::uint32_t key = raw(update.key);
    KeyEntry* entry = slot_of(update.key);
    if (entry == nullptr || !entry->updatable)
        return violation("fast-register-key", "key {:#x} names no region that a UMR may change", key);
    if (!update.any_pd && (entry->pd != pd || update.pd.value_or(pd) != pd))
        return violation("fast-register-pd", "MR {:#x} is or would be in PD {}, the QP in PD {}", key,
                         raw(entry->pd != pd ? entry->pd : update.pd.value_or(pd)), raw(pd));
    if (update.was_valid.value_or(entry->valid) != entry->valid)
        return violation("fast-register-state", "MR {:#x} is {}", key,
                         entry->valid ? "still valid; invalidate it first" : "free, and the UMR expects a valid one");
    count_key(entry->pd, -1);
    Verdict verdict = apply(*entry, update, pages);
    count_key(entry->pd, +1);
    return verdict;
}

Outcome<MemoryKey> KeyTable::create_window(MwHandle mw, PdHandle pd, WindowType type) {
    if (type != WindowType::type1 && type != WindowType::type2) return {Error::invalid};
    KeyEntry* entry = allocate(windows_, raw(mw));
    if (entry == nullptr) return {Error::no_resources};
    entry->kind = type == WindowType::type1 ? KeyKind::window_type1 : KeyKind::window_type2;
    entry->pd = pd;
    return {Error::none, entry->key};
}

void KeyTable::destroy_window(MwHandle mw) {
    if (raw(mw) >= windows_.size() || windows_[raw(mw)] == 0) return;
    unbind(entries_[windows_[raw(mw)]]);
    release(windows_[raw(mw)]);
}

void KeyTable::unbind(KeyEntry& window) {
    if (std::exchange(window.valid, false)) --entries_[window.region].bound_windows;
}

Verdict KeyTable::fast_register(const KeyBinding& binding, std::span<const BusAddress> pages, PdHandle pd) {
    const std::uint32_t key = raw(binding.key);
    KeyEntry* entry = slot_of(binding.key);
    if (entry == nullptr || entry->kind != KeyKind::fast_register)
        return violation("fast-register-key", "key {:#x} names no region made for fast registration", key);
    if (entry->pd != pd)
        return violation("fast-register-pd", "MR {:#x} is in PD {}, the QP in PD {}", key, raw(entry->pd), raw(pd));
    if (entry->valid) return violation("fast-register-state", "MR {:#x} is still valid; invalidate it first", key);
    if (writes_need_local_write(binding.access, binding.access))
        return violation("fast-register-rights", "remote write and atomic access need LOCAL_WRITE too");
    if (binding.page_shift < 12 || binding.page_shift > 31)
        return violation("fast-register-pages", "page shift {} is outside 12 to 31", binding.page_shift);
    if (pages.size() > entry->page_capacity)
        return violation("fast-register-pages", "{} pages exceed the {} that MR {:#x} was made for", pages.size(),
                         entry->page_capacity, key);
    const std::uint64_t offset = binding.address & ((std::uint64_t{1} << binding.page_shift) - 1);
    if (!pages_hold(offset, binding.length, pages.size(), binding.page_shift))
        return violation("fast-register-pages", "{:#x} + {} bytes do not fit into {} pages", binding.address,
                         binding.length, pages.size());
    entry->key = binding.key;
    entry->valid = true;
    entry->page_shift = binding.page_shift;
    entry->access = binding.access;
    entry->address = is_zero_based(binding.access) ? 0 : binding.address;
    entry->length = binding.length;
    entry->offset = offset;
    entry->pages.assign(pages.begin(), pages.end());
    return {};
}

Verdict KeyTable::check_window_region(const KeyBinding& binding, PdHandle pd) const {
    const std::uint32_t key = raw(binding.region_key);
    const KeyEntry* region = find(binding.region_key);
    if (region == nullptr || region->is_window() || !region->valid)
        return violation("bind-region", "key {:#x} names no valid region", key);
    if (region->pd != pd)
        return violation("bind-pd", "MR {:#x} is in PD {}, the QP in PD {}", key, raw(region->pd), raw(pd));
    if ((region->access & rights::window_bind) == 0) return violation("bind-rights", "MR {:#x} lacks MW_BIND", key);
    if (writes_need_local_write(binding.access, region->access))
        return violation("bind-rights", "MR {:#x} lacks LOCAL_WRITE, which a writable window needs", key);
    if (!region->covers(binding.address, binding.length))
        return violation("bind-range", "{:#x} + {} bytes is not within MR {:#x} ({:#x} + {})", binding.address,
                         binding.length, key, region->address, region->length);
    return {};
}

Verdict KeyTable::bind_window(const KeyBinding& binding, PdHandle pd, QpNumber qp) {
    const std::uint32_t key = raw(binding.key);
    const bool zero_based = is_zero_based(binding.access);
    KeyEntry* window = slot_of(binding.key);
    if (window == nullptr || !window->is_window()) return violation("bind-key", "key {:#x} names no window", key);
    if (window->pd != pd)
        return violation("bind-pd", "window {:#x} is in PD {}, the QP in PD {}", key, raw(window->pd), raw(pd));
    if (window->kind == KeyKind::window_type2) {
        if (window->valid) return violation("bind-state", "window {:#x} is still bound; invalidate it first", key);
        if (binding.length == 0) return violation("bind-range", "a type 2 window cannot be bound to 0 bytes");
    } else if (zero_based) {
        return violation("bind-rights", "a type 1 window cannot be zero-based");
    }
    if (binding.length != 0)
        if (Verdict verdict = check_window_region(binding, pd)) return verdict;

    unbind(*window);
    window->key = binding.key;
    if (binding.length == 0) return {};
    window->region = slot_index(binding.region_key);
    KeyEntry& region = entries_[window->region];
    ++region.bound_windows;
    window->valid = true;
    window->access = binding.access & rights::remote;
    window->address = zero_based ? 0 : binding.address;
    window->length = binding.length;
    window->offset = region.offset + (binding.address - region.address);
    window->bound_qp = qp;
    return {};
}

Verdict KeyTable::invalidate(MemoryKey key, PdHandle pd, std::optional<QpNumber> remote_qp) {
    KeyEntry* entry = slot_of(key);
    if (entry == nullptr || entry->key != key)
        return violation("invalidate-key", "key {:#x} names no region or window", raw(key));
    const bool may_change = entry->updatable && (!remote_qp || entry->remote_invalidation);
    if (!may_change && entry->kind != KeyKind::fast_register && entry->kind != KeyKind::window_type2)
        return violation("invalidate-kind", "key {:#x} is neither a fast registration nor a type 2 window", raw(key));
    if (entry->pd != pd)
        return violation("invalidate-pd", "key {:#x} is in PD {}, the QP in PD {}", raw(key), raw(entry->pd), raw(pd));
    if (entry->bound_windows != 0)
        return violation("invalidate-busy", "MR {:#x} has {} windows bound to it", raw(key), entry->bound_windows);
    if (!entry->is_window()) {
        entry->valid = false;
        return {};
    }
    if (remote_qp && entry->valid && entry->bound_qp != *remote_qp)
        return violation("invalidate-qp", "window {:#x} is bound to QP {}", raw(key), raw(entry->bound_qp));
    unbind(*entry);
    return {};
}

Placement KeyTable::resolve(const Access& access) const {
    const KeyEntry* entry = find(access.key);
    if (entry == nullptr || (entry->is_window() && (access.rights & rights::remote) == 0)) return {KeyFault::unknown};
    if (!entry->valid) return {KeyFault::not_valid};
    if (entry->pd != access.pd) return {KeyFault::domain};
    if (entry->kind == KeyKind::window_type2 && entry->bound_qp != access.qp) return {KeyFault::other_qp};
    if ((entry->access & access.rights) != access.rights) return {KeyFault::rights};
    if (!entry->covers(access.address, access.length)) return {KeyFault::range};
    return {KeyFault::none, entry->is_window() ? &entries_[entry->region] : entry,
            entry->offset + (access.address - entry->address), access.length};
}

Violation KeyTable::explain(const Access& access, KeyFault fault) const {
    const bool remote = (access.rights & rights::remote) != 0;
    const KeyEntry* entry = find(access.key);
    if (entry == nullptr || fault == KeyFault::unknown)
        return violation(remote ? "rkey-unknown" : "lkey-unknown", "key {:#x} names no {}", raw(access.key),
                         remote ? "region or window" : "region");
    const std::string name = fmt::format("{} {:#x}", entry->is_window() ? "window" : "MR", raw(access.key));
    switch (fault) {
    case KeyFault::not_valid:
        return violation(remote ? "rkey-invalidated" : "lkey-invalidated", "{} was invalidated, or never {}", name,
                         entry->is_window() ? "bound" : "registered");
    case KeyFault::domain:
        return violation(remote ? "rkey-pd" : "lkey-pd", "{} is in PD {}, the queue in PD {}", name, raw(entry->pd),
                         raw(access.pd));
    case KeyFault::other_qp: return violation("rkey-qp", "{} is bound to QP {}", name, raw(entry->bound_qp));
    case KeyFault::rights:
        return violation(remote ? "rkey-rights" : "lkey-rights", "{} lacks {}", name, name_of_right(access.rights));
    default: break;
    }
    const bool early = access.address < entry->address;
    const std::uint64_t excess =
        early ? entry->address - access.address : access.address + access.length - (entry->address + entry->length);
    return violation(remote ? "rkey-range" : "lkey-range", "{:#x} + {} {} {} {} {} ({:#x} + {})", access.address,
                     counted(access.length, "byte"), early ? "starts" : "ends", counted(excess, "byte"),
                     early ? "before" : "past", name, entry->address, entry->length);
}

} // namespace rnicsim::roce
