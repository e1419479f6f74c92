#include <rnicsim/ethernet/shared_mac.hpp>

#include <rnicsim/roce/packet.hpp>

namespace rnicsim::bridges {

void SharedMac::connect(std::unique_ptr<FrameChannel> card) {
    card_ = std::move(card);
    card_->on_frame = [this](ConstBytes frame) {
        if (!inlet.take(frame, event_loop_)) ++card_drops_;
    };
}

void SharedMac::frame_received(Buffer frame, Time at, Timing timing) {
    roce::Packet packet;
    if (roce::parse_headers(frame.bytes(), packet) != roce::FrameFault::not_roce)
        return Mac::frame_received(std::move(frame), at, timing);
    if (card_ && !card_->send(frame.bytes())) ++card_drops_;
}

void SharedMac::send_for_card(Buffer frame) {
    const unsigned priority = net::priority_of(frame.bytes());
    if (queued_bytes(priority) > FrameInlet::longest_queue) return ++card_drops_;
    transmit({std::move(frame), now()}, priority);
}

} // namespace rnicsim::bridges
