#include <rnicsim/golden/memory.hpp>

#include <rnicsim/support/input_error.hpp>

#include <fmt/core.h>

namespace rnicsim::golden {

MrHandle Memory::add(std::uint64_t address, std::uint64_t length) {
    if (length == 0 || address + length < address)
        throw InputError(fmt::format("{:#x} + {} bytes is no range for a region", address, length));
    if (length > most_bytes - total_bytes_ || regions_.size() == most_regions)
        throw InputError("a peer has at most 65536 regions, of 4 GiB in all");
    const auto next = regions_.lower_bound(address + length);
    if (next != regions_.begin() && std::prev(next)->first + std::prev(next)->second.length > address)
        throw InputError(
            fmt::format("{:#x} + {} bytes overlaps the region at {:#x}", address, length, std::prev(next)->first));
    Region region{
        static_cast<MrHandle>(regions_.size() + 1), length, {static_cast<std::uint8_t*>(std::calloc(length, 1)), {}}};
    if (!region.bytes) throw std::bad_alloc();
    if (!free_handles_.empty()) {
        region.handle = free_handles_.back();
        free_handles_.pop_back();
    }
    total_bytes_ += length;
    return regions_.emplace(address, std::move(region)).first->second.handle;
}

MrHandle Memory::remove(std::uint64_t address) {
    const auto node = regions_.extract(address);
    if (node.empty()) throw InputError(fmt::format("no region begins at {:#x}", address));
    total_bytes_ -= node.mapped().length;
    return free_handles_.emplace_back(node.mapped().handle);
}

Bytes Memory::find(std::uint64_t address, std::uint64_t length) {
    const auto next = regions_.upper_bound(address);
    if (next == regions_.begin()) return {};
    const auto& [start, region] = *std::prev(next);
    if (length > region.length || address - start > region.length - length) return {};
    return {region.bytes.get() + (address - start), length};
}

Bytes Memory::at(std::uint64_t address, std::uint64_t length) {
    const Bytes bytes = find(address, length);
    if (bytes.size() != length)
        throw InputError(fmt::format("no region of the peer holds {:#x} + {} bytes", address, length));
    return bytes;
}

} // namespace rnicsim::golden
