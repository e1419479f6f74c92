#include <rnicsim/device/page_ledger.hpp>

#include <fmt/core.h>

namespace rnicsim::device {

void PageLedger::note(const Command& command, const Reply& reply, const std::vector<PageList>& pages) {
    using namespace command;
    if (const auto* create = std::get_if<CreateMr>(&command))
        assign({"MR", reply.handle}, pages, page_size_of(create->kind));
    if (std::holds_alternative<CreateCq>(command)) assign({"CQ", reply.handle}, pages);
    if (std::holds_alternative<CreateSrq>(command)) assign({"SRQ", reply.handle}, pages);
    if (std::holds_alternative<CreateQp>(command)) assign({"the QP of handle", reply.handle}, pages);
    if (const auto* change = std::get_if<ReregisterMr>(&command); change != nullptr && !pages.empty())
        assign({"MR", raw(change->mr)}, pages, page_size_of(change->region.kind));
    if (const auto* resize = std::get_if<ResizeCq>(&command)) assign({"CQ", raw(resize->cq)}, pages);
    if (const auto* destroy = std::get_if<DestroyMr>(&command)) assign({"MR", raw(destroy->mr)}, {});
    if (const auto* destroy = std::get_if<DestroyCq>(&command)) assign({"CQ", raw(destroy->cq)}, {});
    if (const auto* destroy = std::get_if<DestroySrq>(&command)) assign({"SRQ", raw(destroy->srq)}, {});
    if (const auto* destroy = std::get_if<DestroyQp>(&command)) assign({"the QP of handle", raw(destroy->qp)}, {});
}

void PageLedger::assign(const Owner& owner, const std::vector<PageList>& pages, std::uint64_t page_bytes) {
    if (const auto old = by_owner_.extract(owner)) {
        for (const auto extent : old.mapped()) by_width_[std::bit_width(extent->second.size)].erase(extent);
    }
    for (const PageList& list : pages) {
        for (std::size_t first = 0, count = 1; first < list.size(); first += std::exchange(count, 1)) {
            while (first + count < list.size() && list[first + count] == list[first] + count * page_bytes) ++count;
            const Extent extent{count * page_bytes, owner};
            by_owner_[owner].push_back(by_width_[std::bit_width(extent.size)].emplace(raw(list[first]), extent));
        }
    }
}

std::optional<std::string> PageLedger::owner_of(BusAddress address, std::uint64_t size) const {
    const std::uint64_t start = raw(address);
    for (const auto& [width, extents] : by_width_) {
        auto next = extents.lower_bound(start - std::min(start, std::uint64_t{1} << width));
        for (; next != extents.end() && next->first < start + size; ++next) {
            const auto& [kind, handle] = next->second.owner;
            if (next->first + next->second.size > start) return fmt::format("{} {}", kind, handle);
        }
    }
    return std::nullopt;
}

} // namespace rnicsim::device
