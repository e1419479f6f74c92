#include <rnicsim/ethernet/ethernet_bridge.hpp>

#include <rnicsim/abi/addresses.hpp>
#include <rnicsim/roce/packet.hpp>

namespace rnicsim::bridges {

EthernetBridge::EthernetBridge(const sc_core::sc_module_name& name, EventLoop& event_loop, Parameters parameters)
    : EthernetPort(name, {parameters.rate}), event_loop_(event_loop), parameters_(std::move(parameters)) {}

void EthernetBridge::connect(std::unique_ptr<FrameChannel> channel) {
    channel_ = std::move(channel);
    channel_->on_frame = [this](ConstBytes frame) { take_from_peer(frame); };
    send_arp_request();
}

void EthernetBridge::join(Hub& hub) {
    to_hub_ = hub.join([this](ConstBytes frame) { send_to_peer(frame); });
}

void EthernetBridge::send_arp_request() {
    if (parameters_.hosts.empty() || RealClock::now() < next_arp_request_) return;
    next_arp_request_ = RealClock::now() + 50ms;
    send_to_peer(make_arp_request(parameters_.hosts.front(), parameters_.peer.ipv4));
}

void EthernetBridge::send_to_peer(ConstBytes frame) {
    if (!channel_ || !channel_->send(frame)) ++dropped_;
}

void EthernetBridge::frame_received(Buffer frame, Time /*at*/, Timing /*timing*/) {
    if (load<MacAddress>(frame.bytes().data()) == parameters_.peer.mac) {
        if (!real_mac_) send_arp_request();
        if (frame.shared()) frame = Buffer::copy_of(frame.bytes());
        store(frame.bytes().data(), real_mac_.value_or(parameters_.peer.mac));
    }
    if (logging()) log("to the peer: {}", net::describe_frame(frame.bytes()));
    send_to_peer(frame.bytes());
}

void EthernetBridge::take_from_peer(ConstBytes frame) {
    if (!FrameInlet::fits_a_wire(frame)) return ++dropped_;
    roce::Packet packet;
    const bool is_roce = roce::parse_headers(frame, packet) != roce::FrameFault::not_roce;
    if (is_roce && packet.route.source == ipv4_gid(parameters_.peer.ipv4)) real_mac_ = packet.route.source_mac;
    if (const auto sender = arp_sender(frame); sender && sender->ipv4 == parameters_.peer.ipv4) real_mac_ = sender->mac;
    if (is_roce || parameters_.carries_all) {
        if (!inlet.take(frame, event_loop_)) ++dropped_;
        return;
    }
    if (to_hub_) return to_hub_(frame);
    const std::vector<std::uint8_t> answer = answer_neighbour_query(frame, parameters_.hosts);
    if (answer.empty()) return;
    ++answers_;
    send_to_peer(answer);
}

void EthernetBridge::enter_fabric(Buffer frame) {
    const unsigned priority = net::priority_of(frame.bytes());
    if (queued_bytes(priority) > FrameInlet::longest_queue) return ++dropped_;
    if (logging()) log("from the peer: {}", net::describe_frame(frame.bytes()));
    transmit({std::move(frame), now()}, priority);
}

} // namespace rnicsim::bridges
