#pragma once

#include <rnicsim/net/frame.hpp>
#include <rnicsim/roce/transport.hpp>
#include <rnicsim/support/fifo.hpp>

#include <bit>

namespace rnicsim::adapter {

/// Bounds the bytes of the packets that have been made and have not yet left. Each priority has a window of its own,
/// so that one which is paused stops no other.
class TransmitWindow {
public:
    explicit TransmitWindow(std::uint64_t bytes) : size_(bytes) {}

    void take(unsigned priority, std::uint32_t bytes) { add(used_[priority], bytes, full_, priority); }
    void give_back(unsigned priority, std::uint32_t bytes) { remove(used_[priority], bytes, full_, priority); }
    /// Takes effect at the first collect() from `at` on. Calls come in the order of their times.
    void give_back_at(Time at, unsigned priority, std::uint32_t bytes) { returns_.push({at, priority, bytes}); }
    void collect(Time now) {
        while (!returns_.empty() && returns_.front().at <= now) {
            const Return due = returns_.pop();
            give_back(due.priority, due.bytes);
        }
    }
    Time next_return() const { return returns_.empty() ? never : returns_.front().at; }

    /// A frame joins the MAC's queue, and leaves it when the wire is promised to it.
    void enter_queue(unsigned priority, std::uint32_t bytes) {
        ++queued_frames_;
        add(queued_[priority], bytes, blocked_, priority);
    }
    void leave_queue(unsigned priority, std::uint32_t bytes) {
        --queued_frames_;
        remove(queued_[priority], bytes, blocked_, priority);
    }
    bool queue_empty() const { return queued_frames_ == 0; }

    /// A bit for each priority that may make no packet: its window is full, or that of a higher one which is moving.
    unsigned closed() const { return full_ <= 1 ? full_ : full_ | ((1U << std::bit_width(full_ & ~blocked_)) - 1); }

private:
    struct Return {
        Time at{};
        unsigned priority = 0;
        std::uint32_t bytes = 0;
    };

    /// A train takes no more than half, so that the next is gathered while it leaves.
    std::uint64_t share_of(std::uint32_t bytes) const {
        return bytes <= roce::max_frame_bytes ? bytes : std::min<std::uint64_t>(bytes, size_ / 2);
    }
    /// `bits` says which priorities have a whole window in their `total`.
    void add(std::uint64_t& total, std::uint32_t bytes, unsigned& bits, unsigned priority) const {
        if ((total += share_of(bytes)) >= size_) bits |= 1U << priority;
    }
    void remove(std::uint64_t& total, std::uint32_t bytes, unsigned& bits, unsigned priority) const {
        total -= share_of(bytes);
        if (bits != 0 && total < size_) bits &= ~(1U << priority);
    }

    std::uint64_t size_;
    // Each has a bit per priority.
    unsigned full_ = 0;
    unsigned blocked_ = 0; ///< its whole window waits in the MAC
    std::uint32_t queued_frames_ = 0;
    Fifo<Return> returns_;
    std::array<std::uint64_t, net::priorities> used_{};
    std::array<std::uint64_t, net::priorities> queued_{};
};

} // namespace rnicsim::adapter
