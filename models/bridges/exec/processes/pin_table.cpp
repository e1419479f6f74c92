#include <rnicsim/exec/processes/pin_table.hpp>

#include <rnicsim/abi/commands.hpp>

#include <algorithm>

namespace rnicsim::exec {
namespace {

/// An alias is of whole huge pages, because a large region is listed in those.
std::uint64_t first_huge_page(const PinTable::Entry& entry) { return entry.start - entry.start % huge_page_size; }
std::uint64_t alias_bytes(const PinTable::Entry& entry) {
    return round_up(entry.end, huge_page_size) - first_huge_page(entry);
}

} // namespace

PinTable::Entry* PinTable::find(std::uint64_t start, std::uint64_t end, const auto& visit) {
    auto next = entries_.lower_bound(start - std::min(start, longest_));
    for (; next != entries_.end() && next->first < end; ++next) {
        if (next->second.end > start && visit(next->second)) return &next->second;
    }
    return nullptr;
}

PinTable::Entry* PinTable::add(Entry entry) {
    if (lost_.overlaps(entry.start, entry.end)) {
        std::uint64_t offset = address_space_bytes;
        for (const auto& [taken, other] : aliases_) {
            if (taken - offset >= alias_bytes(entry)) break;
            offset = taken + alias_bytes(*other);
        }
        if (window_bytes - offset <= alias_bytes(entry)) return nullptr;
        entry.shift = offset - first_huge_page(entry);
    }
    Entry* added = &entries_.emplace(entry.start, entry)->second;
    if (entry.shift != 0) aliases_[first_huge_page(entry) + entry.shift] = added;
    if (entry.use != Use::data) rings_[entry.start] = added;
    longest_ = std::max(longest_, entry.end - entry.start);
    return added;
}

void PinTable::remove(const Entry& entry) {
    std::uint64_t from = entry.start + entry.shift;
    if (entry.shift != 0) {
        aliases_.erase(first_huge_page(entry) + entry.shift);
    } else if (lost_.overlaps(entry.start, entry.end)) {
        // Other pins without an alias have lost the same pages.
        find(entry.start, entry.end, [&](const Entry& other) {
            if (&other == &entry || other.shift != 0) return false;
            lost_.remove(from, other.start);
            from = std::max(from, other.end);
            return false;
        });
    }
    lost_.remove(from, entry.end + entry.shift);
    if (const auto ring = rings_.find(entry.start); ring != rings_.end() && ring->second == &entry) rings_.erase(ring);
    const auto [first, last] = entries_.equal_range(entry.start);
    entries_.erase(std::find_if(first, last, [&](const auto& each) { return &each.second == &entry; }));
}

void PinTable::note_unmapped(std::uint64_t start, std::uint64_t end, std::uint64_t pins_before) {
    const auto from = [&](const Entry& entry) { return std::max(start, entry.start) + entry.shift; };
    const auto to = [&](const Entry& entry) { return std::min(end, entry.end) + entry.shift; };
    find(start, end, [&](const Entry& entry) {
        if (entry.serial < pins_before) lost_.add(from(entry), to(entry));
        return false;
    });
    // Another thread may have mapped and pinned these addresses before we were told. Its key must work.
    find(start, end, [&](const Entry& entry) {
        if (entry.serial >= pins_before && entry.shift == 0) lost_.remove(from(entry), to(entry));
        return false;
    });
}

bool PinTable::overlaps(std::uint64_t start, std::uint64_t end) {
    return find(start, end, [](const Entry&) { return true; }) != nullptr;
}

const PinTable::Entry* PinTable::ring_at(std::uint64_t address) const {
    const auto next = rings_.upper_bound(address);
    return next != rings_.begin() && address < std::prev(next)->second->end ? std::prev(next)->second : nullptr;
}

PinTable::Entry* PinTable::alias_at(std::uint64_t offset) const {
    auto next = aliases_.upper_bound(offset);
    if (next == aliases_.begin()) return nullptr;
    --next;
    return offset - next->first < alias_bytes(*next->second) ? next->second : nullptr;
}

PinTable::Entry* PinTable::at_offset(std::uint64_t offset) {
    if (offset >= address_space_bytes) return alias_at(offset);
    return find(offset, offset + 1, [](const Entry& entry) { return entry.shift == 0; });
}

std::optional<std::uint64_t> PinTable::reach(std::uint64_t offset, std::uint64_t size) const {
    if (lost_.overlaps(offset, offset + size)) return std::nullopt;
    if (offset < address_space_bytes) return offset;
    const Entry* entry = alias_at(offset);
    return entry != nullptr ? std::optional{offset - entry->shift} : std::nullopt;
}

} // namespace rnicsim::exec
