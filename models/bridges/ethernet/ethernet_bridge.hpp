#pragma once

#include <rnicsim/ethernet/frame_channel.hpp>
#include <rnicsim/ethernet/frame_inlet.hpp>
#include <rnicsim/frames/neighbours.hpp>
#include <rnicsim/net/ethernet_port.hpp>

namespace rnicsim::bridges {

/// A port of the fabric, `wire_out` and `wire_in`, behind which stands a real peer.
class EthernetBridge : public net::EthernetPort {
public:
    struct Parameters {
        BitRate rate;
        /// The peer has this IPv4 address. Frames for this MAC address go to the one that the peer turns out to have.
        Station peer;
        /// The simulated hosts, for which the bridge answers ARP and neighbour discovery.
        std::vector<Station> hosts;
        /// Whether frames that are not RoCE cross the fabric too. The hosts then answer for themselves.
        bool carries_all = false;
    };

    FrameInlet inlet{[this](Buffer frame) { enter_fabric(std::move(frame)); }};

    EthernetBridge(const sc_core::sc_module_name& name, EventLoop& event_loop, Parameters parameters);

    void connect(std::unique_ptr<FrameChannel> channel);
    /// From now on all that is not RoCE passes through `hub`, whose members answer for themselves.
    void join(Hub& hub);

private:
    void frame_received(Buffer frame, Time at, Timing timing) override;
    void frame_committed(Frame& /*frame*/, unsigned /*priority*/, Time /*end*/) override {}
    void take_from_peer(ConstBytes frame);
    void enter_fabric(Buffer frame);
    void send_to_peer(ConstBytes frame);
    void send_arp_request();

    EventLoop& event_loop_;
    Parameters parameters_;
    std::unique_ptr<FrameChannel> channel_;
    Hub::Sender to_hub_;
    std::optional<MacAddress> real_mac_;
    RealClock::time_point next_arp_request_{};

    Counter dropped_{*this, "dropped_frames"};
    Counter answers_{*this, "neighbour_answers"};
};

} // namespace rnicsim::bridges
