#pragma once

#include <rnicsim/roce/port_context.hpp>

namespace rnicsim::roce {

/// Gives frames that are not RoCE to raw packet QPs. Transport describes the calls.
class FrameReceiver {
public:
    explicit FrameReceiver(PortContext& port) : port_(port) {}

    [[gnu::noinline]] bool admit(ConstBytes frame, QpHandle sender, Packet& packet);
    [[gnu::noinline]] void prerequisites(const Packet& packet, Prerequisites& needs) const;
    [[gnu::noinline]] void receive(const Packet& packet);

private:
    FrameSteering* steering() const { return port_.frames.controls().steering; }
    std::optional<QpHandle> admit_by_steering(ConstBytes frame, QpHandle sender);
    /// Those that can receive now. The steering may have changed since the frame was admitted.
    std::vector<FrameDelivery> takers_of(const Packet& packet, const FrameHeaders& headers) const;
    void deliver(const Packet& packet, const FrameHeaders& headers, const FrameDelivery& delivery);

    PortContext& port_;
};

} // namespace rnicsim::roce
