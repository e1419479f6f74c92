#pragma once

#include <rnicsim/roce/control.hpp>
#include <rnicsim/roce/violation.hpp>
#include <rnicsim/support/fifo.hpp>

#include <algorithm>

#include <map>
#include <unordered_map>

namespace rnicsim::roce {

/// What one key stands for.
struct KeyEntry {
    enum class Kind : std::uint8_t { unused, paged, physical, fast_register, window_type1, window_type2 };

    MemoryKey key{};
    Kind kind = Kind::unused;
    bool valid = false;        ///< a fast registration or a window is not, until a work request makes it so
    bool programmable = false; ///< made from a KeySpec
    bool updatable = false;
    bool remote_invalidation = true;
    std::uint8_t page_shift = 12;
    PdHandle pd{};
    std::uint32_t access = 0;
    std::uint64_t address = 0;
    std::uint64_t length = 0;
    std::uint64_t offset = 0; ///< of the first byte within the pages, which for a window are its region's
    std::vector<BusAddress> pages;
    std::uint32_t page_capacity = 0;
    std::uint32_t bound_windows = 0;
    std::uint32_t region = 0; ///< the index of the region under a valid window
    QpNumber bound_qp{};      ///< type 2 windows

    bool is_window() const { return kind >= Kind::window_type1; }
    bool covers(std::uint64_t start, std::uint64_t bytes) const {
        return start >= address && bytes <= length && start - address <= length - bytes;
    }
};

/// An attempt to use a key. It comes from the wire if it needs a remote right.
struct Access {
    MemoryKey key{};
    std::uint64_t address = 0;
    std::uint64_t length = 0;
    std::uint32_t rights = 0;
    PdHandle pd{};
    QpNumber qp{};
};

enum class KeyFault : std::uint8_t { none, unknown, not_valid, domain, other_qp, rights, range };

/// The bytes that an access names, if `fault` is none. Good until the key table changes.
struct Placement {
    KeyFault fault = KeyFault::none;
    const KeyEntry* region = nullptr;
    std::uint64_t offset = 0;
    std::uint64_t length = 0;

    explicit operator bool() const { return fault == KeyFault::none; }

    /// Calls `visit(BusAddress, std::uint32_t length)` for each physically contiguous piece.
    template <typename Visit>
    void for_each_extent(Visit&& visit) const {
        if (length == 0) return;
        if (region->kind == KeyEntry::Kind::physical) return visit(BusAddress{offset}, length);
        const std::uint64_t page_bytes = std::uint64_t{1} << region->page_shift;
        const BusAddress* page = &region->pages[offset >> region->page_shift];
        BusAddress start = *page + (offset & (page_bytes - 1));
        std::uint64_t run = page_bytes - (offset & (page_bytes - 1));
        std::uint64_t left = length;
        for (; run < left; run += page_bytes) {
            if (*++page == start + run) continue;
            visit(start, run);
            left -= std::exchange(run, 0);
            start = *page;
        }
        visit(start, left);
    }
};

/// The memory regions and windows of one adapter.
class KeyTable {
public:
    Outcome<RegionKeys> create_region(MrHandle mr, RegionSpec spec);
    Error change_region(MrHandle mr, RegionChange change);
    Error destroy_region(MrHandle mr);
    Outcome<MemoryKey> create_key(MrHandle mr, const KeySpec& spec, Verdict& flaw);
    std::uint32_t keys_in(PdHandle pd) const;
    /// For a table whose keys are another device's: call it for every new region. False if the key's index is taken.
    bool rename(MrHandle mr, MemoryKey key);
    const KeyEntry& region(MrHandle mr) const { return entries_[regions_.at(raw(mr))]; }
    Outcome<MemoryKey> create_window(MwHandle mw, PdHandle pd, WindowType type);
    void destroy_window(MwHandle mw);

    Verdict fast_register(const KeyBinding& binding, std::span<const BusAddress> pages, PdHandle pd);
    [[gnu::noinline]] Verdict update(const KeyUpdate& update, std::span<const BusAddress> pages, PdHandle pd);
    Verdict bind_window(const KeyBinding& binding, PdHandle pd, QpNumber qp);
    /// `remote_qp` is the QP on which a SEND with invalidate arrived.
    [[gnu::noinline]] Verdict invalidate(MemoryKey key, PdHandle pd, std::optional<QpNumber> remote_qp);

    Placement resolve(const Access& access) const;
    [[gnu::cold, gnu::noinline]] Violation explain(const Access& access, KeyFault fault) const;

    /// Calls `visit(Placement)` for the parts of `sges` that hold `length` bytes of a message from `offset` on, and
    /// stops at the first that the keys do not allow.
    template <typename Visit>
    Verdict walk(std::span<const Sge> sges, std::uint64_t offset, std::uint64_t length, PdHandle pd,
                 std::uint32_t rights, Visit&& visit) const {
        for (std::uint32_t index = 0; length != 0 && index < sges.size(); ++index) {
            const Sge& sge = sges[index];
            if (offset >= sge.length) {
                offset -= sge.length;
                continue;
            }
            const Access access{sge.key, sge.address + offset, std::min(length, sge.length - offset), rights, pd};
            const Placement placement = resolve(access);
            if (!placement) {
                Violation broken = explain(access, placement.fault);
                broken.sge = index;
                return broken;
            }
            visit(placement);
            length -= access.length;
            offset = 0;
        }
        return {};
    }

private:
    std::uint32_t slot_index(MemoryKey key) const { return renamed_.empty() ? raw(key) >> 8 : renamed_slot(key); }
    [[gnu::noinline]] std::uint32_t renamed_slot(MemoryKey key) const;
    /// The entry in the key's slot, whatever its lowest byte.
    KeyEntry* slot_of(MemoryKey key);
    const KeyEntry* find(MemoryKey key) const;
    KeyEntry* allocate(std::vector<std::uint32_t>& handles, std::uint32_t handle);
    void release(std::uint32_t& index);
    void unbind(KeyEntry& window);
    void count_key(PdHandle pd, int change);
    Verdict check_window_region(const KeyBinding& binding, PdHandle pd) const;

    std::vector<KeyEntry> entries_{1}; ///< slot 0 stays unused, so that no key is 0
    Fifo<std::uint32_t> free_slots_;
    std::vector<std::uint32_t> regions_; ///< slots by handle, like the next; 0 for none
    std::vector<std::uint32_t> windows_;
    std::map<PdHandle, std::uint32_t> programmable_keys_;      ///< how many each PD has
    std::unordered_map<std::uint32_t, std::uint32_t> renamed_; ///< slots by their keys' indices
};

} // namespace rnicsim::roce
