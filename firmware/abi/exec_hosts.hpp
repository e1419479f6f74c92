/// The table of hosts that `rnicsim exec` leaves in its directory, so that a process can learn of them without joining
/// the simulation.
#pragma once

#include <array>
#include <cstdint>

namespace rnicsim::exec {

inline constexpr const char* host_table_name = "hosts";
/// Host N is called so, with N added.
inline constexpr const char* host_prefix = "host";
/// Set by `rnicsim-on`. It is 1 if the process has its host's TCP and UDP ports, and not the machine's.
inline constexpr const char* own_ports_variable = "RNICSIM_OWN_PORTS";

/// A host's own `localhost` has the alias that is this much above the host's.
inline constexpr std::uint32_t localhost_offset = 4096;

inline constexpr unsigned network_prefix_length = 16;

/// Addresses are in host byte order. The entries follow.
struct HostTable {
    struct Entry {
        std::uint32_t ipv4 = 0;
        std::uint32_t mtu = 0; ///< of the network interface
        std::array<std::uint8_t, 6> mac{};
    };

    std::uint32_t count = 0;
    /// Sockets reach host N at this loopback address, with N added. No other run has those.
    std::uint32_t first_alias = 0;
    std::uint32_t has_real_peers = 0; ///< which may have the same addresses as the hosts
};

} // namespace rnicsim::exec
