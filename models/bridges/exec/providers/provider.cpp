#include <rnicsim/exec/providers/provider.hpp>

#include <rnicsim/support/input_error.hpp>

namespace rnicsim::exec {
namespace {

std::span<const ProviderKind> provider_kinds() {
    static const std::array kinds{pvrdma_provider(), mlx5_provider(), ionic_provider(), ocrdma_provider()};
    return kinds;
}

} // namespace

const ProviderKind& provider_of(std::uint32_t driver_id) {
    return *std::ranges::find(provider_kinds(), driver_id, &ProviderKind::driver_id);
}

const ProviderKind& provider_for(std::string_view interface) {
    const auto found = std::ranges::find(provider_kinds(), interface, &ProviderKind::interface);
    if (found != provider_kinds().end()) return *found;
    throw InputError(fmt::format("rdma-core has no provider for the {} interface", interface));
}

PageDirectory UserData::pin(std::initializer_list<UserRange> ranges, Use use) {
    constexpr std::uint64_t most_pages = std::uint64_t{pages_per_table} * pages_per_table;
    std::vector<BusAddress> pages;
    for (const UserRange& range : ranges) {
        if (range.length == 0) continue;
        require(range.length <= most_pages * page_size);
        require(process_.is_mapped(range.address, range.length, true), EFAULT);
        memory.pins.emplace_back(process_.shared_from_this(), range.address, range.length, use, cq)
            .append_pages_to(pages);
    }
    require(!pages.empty() && pages.size() <= most_pages);
    return memory.directories.emplace_back(machine_, pages).directory();
}

PageDirectory UserData::pin_region(UserRange range, bool writable, std::uint64_t page_bytes) {
    require(range.length != 0);
    require(process_.is_mapped(range.address, range.length, writable), EFAULT);
    std::vector<BusAddress> pages;
    memory.pins.emplace_back(process_.shared_from_this(), range.address, range.length, Use::data)
        .append_pages_to(pages, page_bytes);
    return memory.directories.emplace_back(machine_, pages).directory();
}

BusAddress UserData::pin_record(std::uint64_t address) {
    constexpr std::uint64_t size = 8;
    require(address % size == 0 && process_.is_mapped(address, size, true), EFAULT);
    return memory.pins.emplace_back(process_.shared_from_this(), address, size, Use::work_queue).bus_address();
}

} // namespace rnicsim::exec
