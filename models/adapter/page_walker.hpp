#pragma once

#include <rnicsim/adapter/dma_port.hpp>
#include <rnicsim/device/hardware.hpp>
#include <rnicsim/device/refusal.hpp>

#include <optional>

namespace rnicsim::adapter {

struct PageWalk {
    device::PageList pages;
    std::optional<device::Refusal> fault;
};

/// Reads a two-level page directory by DMA, a table at a time. `owner` can cancel the walk at the port.
/// The caller has limited the number of pages.
void walk_pages(DmaPort& dma, const PageDirectory& directory, const void* owner, std::function<void(PageWalk&)> done);

/// Reads a flat list of `count` words, and leaves them as they are.
void read_page_list(DmaPort& dma, BusAddress list, std::uint32_t count, std::function<void(PageWalk&)> done);

} // namespace rnicsim::adapter
