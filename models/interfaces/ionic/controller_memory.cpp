#include <rnicsim/interfaces/ionic/controller_memory.hpp>

namespace rnicsim::interfaces {

ConstBytes ControllerMemory::place(const RingSpec& spec, ionic::QueueType type, QpNumber qp) {
    const bool express = (spec.options & ionic::ring_options::express) != 0;
    require(!express || identity_.express_doorbells != 0, "feature-not-offered",
            "this adapter does not offer express doorbells");
    const std::uint64_t start = ionic::ring_options::offset_of(spec.options);
    const std::uint64_t size = std::uint64_t{spec.slots} * spec.stride;
    const auto next = residents_.lower_bound(start + size);
    const bool is_free =
        next == residents_.begin() || std::prev(next)->first + std::prev(next)->second.bytes.size() <= start;
    require(is_free && start + size <= identity_.memory_size, "ring-geometry",
            "{} bytes from {:#x} overlap another ring, or pass the end of the controller memory", size, start);
    return residents_.emplace(start, Resident{std::vector<std::uint8_t>(size), express ? spec.stride : 0, type, qp})
        .first->second.bytes;
}

void ControllerMemory::write(std::uint64_t offset, ConstBytes data,
                             const std::function<void(ionic::QueueType, const ionic::Doorbell&)>& ring_doorbell) {
    const auto next = residents_.upper_bound(offset);
    require(next != residents_.begin() &&
                offset + data.size() <= std::prev(next)->first + std::prev(next)->second.bytes.size(),
            "doorbell-unknown-queue", "no work queue lies in this part of the controller memory");
    auto& [start, ring] = *std::prev(next);
    const std::uint64_t position = offset - start;
    std::ranges::copy(data, &ring.bytes[position]);
    if (ring.express_stride == 0) return;
    for (std::uint64_t end = round_up(position + 1, ring.express_stride); end <= position + data.size();
         end += ring.express_stride) {
        const auto doorbell = load<ionic::Doorbell>(&ring.bytes[end - sizeof(ionic::Doorbell)]);
        require(doorbell.type == raw(ring.type) && doorbell.queue == raw(ring.qp), "doorbell-format",
                "a slot of QP {} ends with a doorbell for another queue", raw(ring.qp));
        ring_doorbell(ring.type, doorbell);
    }
}

} // namespace rnicsim::interfaces
