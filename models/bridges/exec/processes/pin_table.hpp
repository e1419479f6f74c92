#pragma once

#include <rnicsim/abi/exec_protocol.hpp>
#include <rnicsim/exec/processes/address_ranges.hpp>

#include <optional>

namespace rnicsim::exec {

/// What pinned memory is for, which says whom a DMA write to it concerns.
enum class Use : std::uint8_t {
    work_queue,  ///< nobody
    completions, ///< threads that poll
    data,        ///< threads that spin on memory
};

/// The memory of one process that adapters may reach, and where it lies in the process's window of bus addresses.
///
/// Linux pins pages, so a key never reaches what a program maps in their place. We can only record which pages have
/// gone. An offset in the window is normally the virtual address. Where that still names an older pin's lost pages, a
/// new pin gets an alias in the window's upper half, so that DMA can tell the two apart.
class PinTable {
public:
    static constexpr std::uint64_t window_bytes = 2 * address_space_bytes;

    struct Entry {
        std::uint64_t start = 0;
        std::uint64_t end = 0;
        Use use{};
        std::uint64_t cq = 0;     ///< the user handle of the CQ whose ring this is
        std::uint64_t serial = 0; ///< rises with each pin
        std::uint64_t shift = 0;  ///< from a virtual address to its offset
        bool is_reported = false; ///< as `page-freed`
    };

    /// Null if it needs an alias, and there is no room for one.
    Entry* add(Entry entry);
    void remove(const Entry& entry);
    /// The pins with a serial below `pins_before` have lost these pages.
    void note_unmapped(std::uint64_t start, std::uint64_t end, std::uint64_t pins_before);

    /// By start.
    const std::multimap<std::uint64_t, Entry>& entries() const { return entries_; }
    bool overlaps(std::uint64_t start, std::uint64_t end);
    /// The queue, not the memory region, that has this address.
    const Entry* ring_at(std::uint64_t address) const;
    Entry* at_offset(std::uint64_t offset);
    /// The virtual address, unless the offset is of no alias or some of the pages are lost.
    std::optional<std::uint64_t> reach(std::uint64_t offset, std::uint64_t size) const;

private:
    /// Calls `visit` with each that overlaps the range, by ascending start, until it returns true.
    Entry* find(std::uint64_t start, std::uint64_t end, const auto& visit);
    Entry* alias_at(std::uint64_t offset) const;

    std::multimap<std::uint64_t, Entry> entries_;
    std::map<std::uint64_t, const Entry*> rings_; ///< by start
    std::map<std::uint64_t, Entry*> aliases_;     ///< by the offset of their first huge page
    std::uint64_t longest_ = 0;                   ///< bounds a search
    AddressRanges lost_;                          ///< offsets
};

} // namespace rnicsim::exec
