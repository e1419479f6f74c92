#pragma once

#include <rnicsim/ethernet/ethernet_bridge.hpp>

namespace rnicsim::bridges {

/// Answers ARP and neighbour discovery for machines that are not on the guests' network. A guest makes no path to a
/// peer until it has a MAC address for it, even if a real device will look that up again.
class NeighbourProxy {
public:
    NeighbourProxy(const MacAddress& mac, std::function<bool(const Gid&)> elsewhere)
        : mac_(mac), elsewhere_(std::move(elsewhere)) {}
    NeighbourProxy(const NeighbourProxy&) = delete;
    NeighbourProxy& operator=(const NeighbourProxy&) = delete;

    /// Call one of the two.
    void join(Hub& hub);
    void join(EthernetBridge& bridge, EventLoop& event_loop);

private:
    void take(ConstBytes frame);

    MacAddress mac_;
    std::function<bool(const Gid&)> elsewhere_;
    Hub::Sender send_;
    std::unique_ptr<FrameChannel> channel_;
};

} // namespace rnicsim::bridges
