/// The hosts' network interfaces. A confined process sees its own and `lo`. Any other sees the machine's, and once it
/// has joined, those of all hosts too: a launcher that saw them would take every host for its own.
#pragma once

#include <rnicsim/abi/exec_hosts.hpp>

#include <optional>

#include <net/if.h>

namespace rnicsim::exec {

inline constexpr unsigned interface_flags = IFF_UP | IFF_BROADCAST | IFF_RUNNING | IFF_MULTICAST;
inline constexpr std::uint32_t netmask = ~0U << (32 - network_prefix_length);

/// `host`, if the process may ask about its interface; otherwise any_host.
std::uint32_t if_visible(std::uint32_t host);
/// `name` has room for IFNAMSIZ bytes.
void name_interface(std::uint32_t host, char* name);

/// Empty unless the ioctl is about a simulated interface, or lists them.
std::optional<int> control_interface(int socket, unsigned long request, void* argument);

} // namespace rnicsim::exec
