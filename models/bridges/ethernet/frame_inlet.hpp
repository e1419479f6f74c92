#pragma once

#include <rnicsim/bridges/event_loop.hpp>
#include <rnicsim/net/frame.hpp>

namespace rnicsim::bridges {

/// Where a real machine's frames enter the simulation. A recording takes them here, and a replay feeds them here.
class FrameInlet {
public:
    /// A real machine does not hear the fabric's flow control, so a port drops its frames beyond this.
    static constexpr std::uint64_t longest_queue = 32 * MiB;

    /// Sees each frame as it enters.
    std::function<void(ConstBytes frame)> on_arrival;

    explicit FrameInlet(std::function<void(Buffer frame)> enter) : enter_(std::move(enter)) {}

    /// False if the frame is dropped: no wire carries its length, or too many wait.
    bool take(ConstBytes frame, EventLoop& event_loop) {
        constexpr std::size_t most_arrivals = 16384;
        if (!fits_a_wire(frame) || arrivals_.size() >= most_arrivals) return false;
        inject(frame, event_loop.arrival());
        return true;
    }
    /// Stands in for the machine.
    void inject(ConstBytes frame, Time at) { arrivals_.push(at, Buffer::copy_of(frame)); }

    static bool fits_a_wire(ConstBytes frame) {
        return frame.size() >= net::shortest_frame && frame.size() <= net::longest_frame;
    }

private:
    std::function<void(Buffer frame)> enter_;
    TimedQueue<Buffer> arrivals_{[this](Buffer& frame) {
        if (on_arrival) on_arrival(frame.bytes());
        enter_(std::move(frame));
    }};
};

} // namespace rnicsim::bridges
