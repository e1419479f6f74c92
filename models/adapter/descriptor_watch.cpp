#include <rnicsim/adapter/descriptor_watch.hpp>

#include <fmt/core.h>

namespace rnicsim::adapter {

DescriptorWatch::Image DescriptorWatch::image_of(std::uint64_t slot) const {
    const RingLayout& layout = codec_.layout;
    std::uint64_t position = slot % layout.slots * layout.stride;
    if (!codec_.resident.empty()) return {&codec_.resident[position], &codec_.resident[position] + layout.stride};
    Image image(layout.stride);
    for (Bytes rest = image; !rest.empty();) {
        const Bytes part = rest.first(std::min(rest.size(), layout.run_from(position)));
        if (!peek_(layout.address_of(position), part)) return {};
        position += part.size();
        rest = rest.subspan(part.size());
    }
    return image;
}

void DescriptorWatch::announce(const Doorbell& doorbell) {
    // Stores to the adapter's own memory are still on their way, ahead of the doorbell.
    if (!codec_.resident.empty()) return;
    const RingLayout& layout = codec_.layout;
    std::uint32_t index = doorbell.index;
    if (doorbell.meaning == Doorbell::Index::in_memory) {
        if (!layout.producer_index || !peek_(*layout.producer_index, writable_bytes_of(index))) return;
        index = codec_.decode_index(index);
    }
    const auto step = doorbell.meaning == Doorbell::Index::increment ? index : layout.distance(announced_, index);
    // The engine reports an index that makes no sense.
    if (!step || announced_ + *step > retired_ + layout.slots) return;
    // A doorbell may find nothing new because another thread's came first, but then no more doorbells than slots have
    // come.
    index_lagged_ = ++doorbells_ > announced_ && doorbell.meaning == Doorbell::Index::in_memory && *step == 0;
    announced_ += *step;
    while (seen() < announced_) images_.push_back(image_of(seen()));
}

std::optional<std::string> DescriptorWatch::refresh(std::uint64_t first, std::uint32_t slots) {
    std::optional<std::string> change;
    for (std::uint64_t slot = first; slot < std::min(first + slots, seen()); ++slot) {
        Image& image = images_[slot - retired_];
        const Image old = std::exchange(image, image_of(slot));
        const auto [was, is] = std::ranges::mismatch(old, image);
        if (change || was == old.end() || is == image.end()) continue;
        change = fmt::format("byte {} of the descriptor went from {:#04x} to {:#04x}",
                             (slot - first) * old.size() + (was - old.begin()), *was, *is);
    }
    return change;
}

std::string DescriptorWatch::name_of_slot(std::uint64_t slot) const {
    return fmt::format("slot {}", slot % codec_.layout.slots);
}

std::optional<Diagnosis> DescriptorWatch::take(std::uint32_t slots) {
    const std::uint64_t first = std::exchange(taken_, taken_ + slots);
    std::optional<std::string> flaw = refresh(first, slots);
    if (flaw) *flaw += " after its doorbell was written";
    if (first >= announced_ && std::exchange(index_lagged_, false))
        flaw = "the producer index moved past it only after the doorbell was written";
    while (seen() < taken_) images_.push_back(image_of(seen()));
    if (!flaw) return std::nullopt;
    return Diagnosis{"doorbell-early", name_of_slot(first), *flaw,
                     "the adapter used what it found; another time it may find the old contents"};
}

std::optional<Diagnosis> DescriptorWatch::retire(std::uint32_t slots) {
    const std::uint64_t first = retired_;
    const std::optional<std::string> change = refresh(first, slots);
    images_.erase(images_.begin(), images_.begin() + slots);
    retired_ += slots;
    if (!change) return std::nullopt;
    return Diagnosis{"descriptor-changed", name_of_slot(first), *change + " before its request was complete",
                     "the adapter used the copy that it had fetched; one that fetches again for a retry would not"};
}

} // namespace rnicsim::adapter
