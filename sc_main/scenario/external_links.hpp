#pragma once

#include <cstdint>
#include <string>

namespace rnicsim {

/// What joins a system to the real world.
struct ExternalLinks {
    /// Ports of the fabric, numbered after the hosts, whose Ethernet bridges the caller connects.
    std::size_t open_ports = 0;
    /// "tap:NAME" or "unix:PATH": a real peer, on the port after those.
    std::string peer;
    /// Ports after all of those, whose lanes the caller binds to modules of its own.
    std::size_t foreign_ports = 0;
    /// Whether frames that are not RoCE cross the fabric too: a bridge's, and those of the network card that shares the
    /// port of each adapter without a netdev.
    bool all_frames_cross = false;

    /// Whether a real device takes the place of each RoCE engine.
    bool verbs_backend = false;
    std::string ibdev; ///< empty for the first
    std::uint64_t ibport = 1;
    std::string netdev;            ///< that port's network interface, if the hosts' addresses may be added to it
    bool trusts_peers = false;     ///< as verbs::RealPort::trust_peers()
    std::uint64_t real_mtu = 4096; ///< that port's, once a System has opened it

    /// The hosts that this process simulates, when a run is split.
    std::size_t first_host = 0;
    std::size_t end_host = SIZE_MAX;
};

} // namespace rnicsim
