#pragma once

#include <rnicsim/adapter/omission.hpp>
#include <rnicsim/adapter/queue_formats.hpp>
#include <rnicsim/support/diagnosis.hpp>

#include <deque>

namespace rnicsim::adapter {

/// Sees that one work queue's slots stay as they are from their doorbell until their completion. No adapter could, so
/// it changes nothing of what the adapter does. Slots are counted from the queue's last reset.
class DescriptorWatch {
public:
    DescriptorWatch(const WorkQueueCodec& codec, const Peek& peek) : codec_(codec), peek_(peek) {}

    /// The CPU is storing this doorbell; it has yet to cross the link.
    void announce(const Doorbell& doorbell);
    /// The adapter has taken the next descriptor, or has finished the oldest. A diagnosis's subject is the slot.
    std::optional<Diagnosis> take(std::uint32_t slots);
    std::optional<Diagnosis> retire(std::uint32_t slots);

private:
    /// Empty where the slot cannot be read.
    using Image = std::vector<std::uint8_t>;

    Image image_of(std::uint64_t slot) const;
    std::uint64_t seen() const { return retired_ + images_.size(); }
    /// Says how these slots differ from their images, which it brings up to date.
    std::optional<std::string> refresh(std::uint64_t first, std::uint32_t slots);
    std::string name_of_slot(std::uint64_t slot) const;

    const WorkQueueCodec& codec_;
    const Peek& peek_;
    std::deque<Image> images_; ///< from the oldest slot that is not retired
    std::uint64_t retired_ = 0;
    std::uint64_t taken_ = 0;
    std::uint64_t announced_ = 0;
    std::uint64_t doorbells_ = 0;
    bool index_lagged_ = false; ///< the last doorbell found no new index in memory
};

} // namespace rnicsim::adapter
