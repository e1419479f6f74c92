#pragma once

#include <rnicsim/verbs/datagram_switch.hpp>

namespace rnicsim::verbs {

/// The real port, with all of it that the verbs backends of one simulation share.
struct SharedPort {
    /// As RealPort and PortAddresses take them. Throws InputError.
    SharedPort(bridges::EventLoop& event_loop, std::string device, std::uint8_t number, const std::string& netdev)
        : event_loop(event_loop), real(std::move(device), number), addresses(real, event_loop, netdev) {}

    bridges::EventLoop& event_loop;
    RealPort real;
    PortAddresses addresses;
    SubnetPaths paths{real};
    DatagramSwitch datagrams{real, addresses, paths, event_loop};
};

} // namespace rnicsim::verbs
