#pragma once

#include <rnicsim/ethernet/frame_channel.hpp>
#include <rnicsim/ethernet/frame_inlet.hpp>
#include <rnicsim/net/mac.hpp>

namespace rnicsim::bridges {

/// An adapter's port that also serves a guest's network card, which has the same MAC address. Of the frames that
/// arrive, the card gets those that are not RoCE.
class SharedMac : public net::Mac {
public:
    FrameInlet inlet{[this](Buffer frame) { send_for_card(std::move(frame)); }};

    SharedMac(const sc_core::sc_module_name& name, EventLoop& event_loop, const Parameters& parameters)
        : Mac(name, parameters), event_loop_(event_loop) {}

    void connect(std::unique_ptr<FrameChannel> card);

private:
    void frame_received(Buffer frame, Time at, Timing timing) override;
    void send_for_card(Buffer frame);

    EventLoop& event_loop_;
    std::unique_ptr<FrameChannel> card_;
    Counter card_drops_{*this, "card_drops"};
};

} // namespace rnicsim::bridges
