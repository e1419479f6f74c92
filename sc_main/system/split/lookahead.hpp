#pragma once

#include <rnicsim/system/system.hpp>

namespace rnicsim::split {

/// From the start of the shortest frame on a hop until it has arrived.
Duration shortest_passage_of(const Fabric::Hop& hop);

/// Knows how far each host and switch can run before a frame that is not yet on its way could take effect there. A
/// frame waits for its sender's wire, crosses the link, and then passes a switch's latency. Only flow control frames
/// act on arrival, so that latency counts while the sender's buffer is too empty for it to send one.
class Lookahead {
public:
    using Device = Topology::Device;

    /// No further frame of a hop starts before `start`, or acts sooner than `lookahead` after its start.
    struct Promise {
        Time start{};
        Duration lookahead{};
    };

    explicit Lookahead(System& system);

    /// Notes a frame whose last bit leaves at `end`, and returns when it takes effect.
    Time note_frame(std::size_t hop, ConstBytes frame, Time end) {
        const Way& way = ways_[hop];
        Time& start = inlets_[way.inlet].promise.start;
        start = std::max(start, end);
        return end + way.delay + (net::is_flow_control(frame) ? 0ns : way.latency);
    }
    /// The hop's receiver has taken a frame in, so it may have to pause the sender.
    void note_reception(std::size_t hop) {
        Way& back = ways_[hop ^ 1];
        if (back.latency != 0ns && !std::exchange(back.in_doubt, true)) doubts_[back.sender].push_back(hop ^ 1);
    }
    /// Comes after each of the device's turns.
    void review(Device device);

    /// The device's next stage, or the first effect of a frame that waits for it.
    Time due(Device device) const { return clocks_[device].due; }
    void set_due(Device device, Time due) { clocks_[device].due = due; }
    /// Nothing more will reach the device before this time.
    Time safe_until(Device device) const { return clocks_[device].safe_until; }
    /// Moves that on as far as is known, but not beyond `end`. No device here has anything to do before `floor`.
    /// `frames` wait for it, which says whether a look at each of many ports would pay.
    Time extend(Device device, Time floor, Time end, std::size_t frames);

    /// For a hop to another rank. Nothing but frames wakes a device before `end`.
    Promise promise_for(std::size_t hop, Time floor, Time end) const;
    /// The hop comes from another rank, of which only its promises are known.
    void cut(std::size_t hop);
    void take_promise(std::size_t hop, const Promise& promise) { inlets_[ways_[hop].inlet].promise = promise; }
    /// No other rank has anything to do before this time.
    void set_floor_elsewhere(Time floor) { clocks_.back().due = floor; }
    Time next_effect_of_cut(std::size_t hop) const { return next_effect(inlets_[ways_[hop].inlet], never); }

private:
    /// A hop as its receiver sees it.
    struct Inlet {
        Promise promise;
        Device sender = 0;
    };
    struct Way {
        std::uint32_t inlet = 0;
        Device sender = 0;
        Device receiver = 0;
        bool in_doubt = false; ///< whether its sender may pause the receiver is to be looked at after each turn
        Duration delay{};
        Duration latency{}; ///< of the receiver, for all but flow control
        Duration shortest_passage{};
        const net::EthernetPort* port = nullptr; ///< the sender's
    };
    struct Clock {
        Time due = never;
        Time safe_until{};
        Duration least_lookahead{}; ///< of its inlets; 0 if one comes from another rank
    };

    std::span<const Inlet> inlets_of(Device device) const {
        return {inlets_.data() + first_inlets_[device], inlets_.data() + first_inlets_[device + 1]};
    }
    /// The earliest time at which the device can run a stage.
    Time next_activity(Device device, Time floor) const;
    Time next_effect(const Inlet& inlet, Time floor) const;
    void find_least_lookahead(Device device);

    std::vector<Way> ways_;                 ///< by hop
    std::vector<Inlet> inlets_;             ///< by receiver
    std::vector<std::size_t> first_inlets_; ///< by device, and one more
    std::vector<Clock> clocks_;             ///< by device, and one for all those of other ranks
    std::vector<std::vector<std::size_t>> doubts_;
};

} // namespace rnicsim::split
