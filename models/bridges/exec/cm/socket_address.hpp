/// A sockaddr_in6 stands for a sockaddr_in too, as in the kernel's commands.
#pragma once

#include <rnicsim/exec/node.hpp>

#include <netinet/in.h>

namespace rnicsim::exec {

/// An IPv4 address gives its mapped form.
Gid gid_of(const sockaddr_in6& address);
/// A link-local address is scoped to the interface of `node`. `port` is in network byte order.
sockaddr_in6 socket_address(const Node& node, sa_family_t family, const Gid& gid, in_port_t port);
/// Refuses any other family of addresses.
void require_ip(const sockaddr_in6& address);

bool is_wildcard(const sockaddr_in6& address);
bool is_loopback(const sockaddr_in6& address);
/// Whether it is one of those two, which name no adapter.
inline bool is_deviceless(const sockaddr_in6& address) { return is_wildcard(address) || is_loopback(address); }

/// The GID index that goes with a socket address.
inline std::uint8_t gid_index_of(const sockaddr_in6& address) {
    return address.sin6_family == AF_INET ? Node::ipv4_index : Node::link_local_index;
}

/// A host's address in the simulated network. Under the verbs backend its GIDs are others.
inline Gid address_of(const Node& node, sa_family_t family) {
    return family == AF_INET ? ipv4_gid(node.ipv4) : link_local_gid(node.mac);
}

} // namespace rnicsim::exec
