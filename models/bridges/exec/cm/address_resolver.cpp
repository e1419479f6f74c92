#include <rnicsim/exec/cm/address_resolver.hpp>

namespace rnicsim::exec {
namespace {

constexpr std::uint16_t first_ephemeral_port = 32768;
constexpr std::uint16_t ephemeral_ports = 28232;

bool is_wildcard(const sockaddr_in6& address) { return gid_of(address) == Gid{} || gid_of(address) == ipv4_gid(0); }

bool is_loopback(const sockaddr_in6& address) {
    const Gid gid = gid_of(address);
    return is_ipv4(gid) ? gid[12] == IN_LOOPBACKNET : gid == std::bit_cast<Gid>(in6addr_loopback);
}

sockaddr_in6 address_of(const Node& node, sa_family_t family, in_port_t port) {
    sockaddr_in6 address{.sin6_family = family, .sin6_port = port};
    if (family == AF_INET6) {
        address.sin6_addr = std::bit_cast<in6_addr>(link_local_gid(node.mac));
    } else {
        store(writable_bytes_of(address).data(), sockaddr_in{AF_INET, port, {htonl(node.ipv4)}});
    }
    return address;
}

} // namespace

Gid gid_of(const sockaddr_in6& address) {
    if (address.sin6_family == AF_INET6) return std::bit_cast<Gid>(address.sin6_addr);
    return ipv4_gid(ntohl(load<sockaddr_in>(bytes_of(address).data()).sin_addr.s_addr));
}

void require_ip(const sockaddr_in6& address) {
    require(address.sin6_family == AF_INET || address.sin6_family == AF_INET6, EAFNOSUPPORT);
}

const Node* AddressResolver::node_at(const CmId& id, const sockaddr_in6& address) const {
    if (!is_loopback(address) && !is_wildcard(address)) return owner_of(nodes_, gid_of(address));
    return id.node != nullptr ? id.node : &nodes_[id.confined_to == any_host ? 0 : id.confined_to];
}

bool AddressResolver::port_is_taken(const CmId& id, const Node* node, const sockaddr_in6& address,
                                    bool to_listen) const {
    const std::uint32_t host = node != nullptr ? node->index : id.confined_to;
    return std::ranges::any_of(ids_, [&](const auto& entry) {
        const CmId& other = entry.second;
        if (&other == &id || !other.owns_port || other.port_space != id.port_space ||
            other.source.sin6_port != address.sin6_port) {
            return false;
        }
        const std::uint32_t other_host = other.node != nullptr ? other.node->index : other.confined_to;
        const bool apart = (host != other_host && host != any_host && other_host != any_host) ||
                           (other.source.sin6_family != address.sin6_family && id.af_only && other.af_only);
        const bool shared = id.reuse_address && other.reuse_address && !to_listen && other.state != CmState::listening;
        return !apart && !shared;
    });
}

void AddressResolver::bind(CmId& id, sockaddr_in6 address) {
    require_ip(address);
    require(id.state == CmState::idle);
    const Node* node = is_wildcard(address) ? nullptr : node_at(id, address);
    require(is_wildcard(address) || (node != nullptr && (id.confined_to == any_host || id.confined_to == node->index)),
            EADDRNOTAVAIL);
    if (address.sin6_family == AF_INET) id.af_only = true;
    if (address.sin6_port != 0) require(!port_is_taken(id, node, address, false), EADDRINUSE);
    for (unsigned tries = 0; address.sin6_port == 0; ++tries) {
        require(tries < ephemeral_ports, EADDRNOTAVAIL);
        last_port_ = (last_port_ + 1) % ephemeral_ports;
        address.sin6_port = htons(first_ephemeral_port + last_port_);
        if (port_is_taken(id, node, address, true)) address.sin6_port = 0;
    }
    id.source = address;
    id.node = node;
    id.owns_port = true;
    id.state = CmState::bound;
}

void AddressResolver::listen(CmId& id) {
    if (id.state == CmState::idle) bind(id, {.sin6_family = AF_INET});
    require(id.state == CmState::bound);
    require(!port_is_taken(id, id.node, id.source, true), EADDRINUSE);
    id.state = CmState::listening;
}

void AddressResolver::resolve(CmId& id, const rdma_ucm_resolve_ip& command) {
    const sockaddr_in6& destination = command.dst_addr;
    require_ip(destination);
    if (id.state == CmState::idle) {
        bind(id, command.src_addr.sin6_family != 0 ? command.src_addr : sockaddr_in6{destination.sin6_family});
    }
    require(id.state == CmState::bound && id.source.sin6_family == destination.sin6_family);
    const bool to_group = is_multicast(gid_of(destination));
    const Node* own = id.node != nullptr ? id.node : &nodes_[id.confined_to != any_host ? id.confined_to : 0];
    const Node* peer = to_group ? own : node_at(id, destination);
    if (peer == nullptr) return report(id, cm_event::address_error, -EHOSTUNREACH);

    if (id.node == nullptr) {
        // A process that could be on any host is put on another one than its peer, so that its traffic crosses the
        // wire.
        const bool local = to_group || is_loopback(destination) || is_wildcard(destination) || nodes_.size() == 1;
        id.node = local ? peer : &nodes_[id.confined_to != any_host ? id.confined_to : peer->index == 0 ? 1 : 0];
        id.source = address_of(*id.node, destination.sin6_family, id.source.sin6_port);
    }
    id.destination = destination;
    id.peer_node = peer;
    id.state = CmState::address_resolved;
    report(id, cm_event::address_resolved);
}

CmId* AddressResolver::find_listener(const CmId& client) const {
    for (auto& [number, id] : ids_) {
        if (id.state != CmState::listening || id.port_space != client.port_space ||
            id.source.sin6_port != client.destination.sin6_port) {
            continue;
        }
        const bool same_family = id.source.sin6_family == client.destination.sin6_family;
        const bool on_any_address = id.node == nullptr &&
                                    (same_family || (id.source.sin6_family == AF_INET6 && !id.af_only)) &&
                                    (id.confined_to == any_host || id.confined_to == client.peer_node->index);
        if (on_any_address || (same_family && id.node == client.peer_node)) return &id;
    }
    return nullptr;
}

} // namespace rnicsim::exec
