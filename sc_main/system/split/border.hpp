#pragma once

#include <rnicsim/system/split/lockstep.hpp>
#include <rnicsim/system/split/lookahead.hpp>

namespace rnicsim::split {

/// The hops between this rank's devices and the other ranks'. Frames cross it, and promises of when the next can come.
class Border {
public:
    using Arrival = std::function<void(std::size_t hop, Buffer frame, Time at)>;

    /// Diverts the lanes that lead to other ranks, and gives the frames from there to `arrival`.
    Border(Fabric& fabric, Lookahead& lookahead, Lockstep& lockstep, Arrival arrival);

    /// Tells the other ranks how soon their next frames can come, as Lookahead::promise_for() does. Returns the first
    /// effect of those sent since the last call.
    Time promise(Time floor, Time end);
    /// After an exchange: the earliest that any further frame from another rank can take effect.
    Time next_effect() const;

private:
    struct FrameHead {
        Time at;
        std::uint32_t hop;
        std::uint32_t size;
    };

    void send(std::size_t rank, std::size_t hop, ConstBytes frame, Time at);
    void take_frame(ConstBytes news);
    void take_promises(ConstBytes news);

    Lookahead& lookahead_;
    Lockstep& lockstep_;
    Arrival arrival_;
    const std::uint32_t frames_ = lockstep_.listen([this](ConstBytes news) { take_frame(news); });
    const std::uint32_t promises_ = lockstep_.listen([this](ConstBytes news) { take_promises(news); });
    // The hops to and from each rank, in the order of their numbers.
    std::vector<std::vector<std::size_t>> outward_;
    std::vector<std::vector<std::size_t>> inward_;
    std::vector<Lookahead::Promise> scratch_;
    Time first_effect_ = never;
};

} // namespace rnicsim::split
