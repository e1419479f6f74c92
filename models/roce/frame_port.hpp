#pragma once

#include <rnicsim/roce/frame_headers.hpp>
#include <rnicsim/roce/transport.hpp>

#include <algorithm>
#include <vector>

namespace rnicsim::roce {

struct FrameDelivery {
    QpHandle qp{};
    FrameHash hash;
    std::uint32_t tag = 0;
    bool strips_vlan = false; ///< an outermost 802.1Q tag goes into the completion instead of the buffer
};

/// Takes the place of the flow rules, for a host interface that has a way of its own to steer frames.
class FrameSteering {
public:
    virtual ~FrameSteering() = default;
    /// Appends the raw packet QPs that take the frame, each once. `sender` is `from_wire`, or one of the port's QPs.
    virtual void steer(ConstBytes frame, const FrameHeaders& headers, QpHandle sender,
                       std::vector<FrameDelivery>& out) = 0;
    /// One of them had no receive request.
    virtual void count_miss(QpHandle qp) = 0;
};

struct Traffic {
    std::uint64_t frames = 0;
    std::uint64_t bytes = 0; ///< without the FCS

    void count(ConstBytes frame) {
        ++frames;
        bytes += frame.size();
    }
};

/// Of frames that are not RoCE, under a FrameSteering.
struct FrameCounters {
    struct Direction {
        Traffic unicast;
        Traffic multicast;
        Traffic broadcast;
        std::uint64_t too_long = 0; ///< dropped, and not among the above; like the next
        std::uint64_t port_disabled = 0;

        Traffic& kind_of(ConstBytes frame) {
            if ((frame[0] & 1) == 0) return unicast;
            return std::ranges::count(frame.first(sizeof(MacAddress)), 0xff) == sizeof(MacAddress) ? broadcast
                                                                                                   : multicast;
        }
        Traffic total() const {
            return {unicast.frames + multicast.frames + broadcast.frames,
                    unicast.bytes + multicast.bytes + broadcast.bytes};
        }
    };
    Direction sent;
    Direction received;
    std::uint64_t missed = 0; ///< for want of a receive request; out_of_buffer counts them too
};

/// What the driver of an Ethernet device sets on its port.
struct PortControls {
    FrameSteering* steering = nullptr;
    bool enabled = true;                         ///< a port that is not is down, and drops all frames
    bool roce_enabled = true;                    ///< likewise, for RoCE's alone
    std::size_t longest_frame = max_frame_bytes; ///< without the FCS; under `steering`, and not for RoCE
};

struct Counters;

/// The part of a transport that the driver of an Ethernet device needs.
class FramePort {
public:
    explicit FramePort(PortContext& port) : port_(port) {}

    const PortControls& controls() const { return controls_; }
    /// Raises the port event if the port goes up or down by it.
    void set_controls(const PortControls& controls);
    /// Among the QPs that are ready to send, until the QP is reset.
    void set_priority(QpHandle qp, std::uint8_t priority);
    const FrameCounters& frame_counters() const { return counters_; }
    const Counters& port_counters() const;

    /// Counts a frame under the steering, and says whether the controls let it pass.
    bool pass_sent(ConstBytes frame);
    bool pass_received(ConstBytes frame);
    void count_miss(QpHandle qp);

private:
    bool pass(ConstBytes frame, FrameCounters::Direction& counters) const;

    PortContext& port_;
    PortControls controls_;
    FrameCounters counters_;
};

} // namespace rnicsim::roce
