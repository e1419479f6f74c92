#include <rnicsim/exec/cm/address_resolver.hpp>

namespace rnicsim::exec {
namespace {

constexpr std::uint16_t first_unprivileged_port = 1024;
constexpr std::uint16_t first_ephemeral_port = 32768;
constexpr std::uint16_t ephemeral_ports = 28232;
/// Linux's net.rdma_ucm.max_backlog.
constexpr std::uint32_t longest_backlog = 1024;

std::uint32_t host_of(const CmId& id, const Node* node) { return node != nullptr ? node->index : id.confined_to; }

} // namespace

const Node& AddressResolver::own_node(const CmId& id) const {
    return id.node != nullptr ? *id.node : nodes_[id.confined_to == any_host ? 0 : id.confined_to];
}

int AddressResolver::conflict_at(const CmId& id, const Node* node, const sockaddr_in6& address, bool alone) const {
    const std::uint32_t host = host_of(id, node);
    for (const auto& [number, other] : ids_) {
        if (&other == &id || !other.owns_port || other.port_space != id.port_space ||
            other.source.sin6_port != address.sin6_port) {
            continue;
        }
        const std::uint32_t other_host = host_of(other, other.node);
        const bool same_family = other.source.sin6_family == address.sin6_family;
        const bool either_is_any = node == nullptr || other.node == nullptr;
        const bool apart = (host != other_host && host != any_host && other_host != any_host) ||
                           (!same_family && (!either_is_any || (id.af_only && other.af_only)));
        const bool shared = id.reuse_address && other.reuse_address && !alone && other.state != CmState::listening;
        if (!apart && !shared) return either_is_any ? EADDRNOTAVAIL : EADDRINUSE;
    }
    return 0;
}

void AddressResolver::bind(CmId& id, sockaddr_in6 address) {
    require_ip(address);
    require(id.state == CmState::idle);
    const Node* node = owner_of(nodes_, gid_of(address));
    require(is_deviceless(address) ||
                (node != nullptr && (id.confined_to == any_host || id.confined_to == node->index)),
            EADDRNOTAVAIL);
    if (address.sin6_family == AF_INET) id.af_only = true;
    if (address.sin6_port != 0) {
        require(ntohs(address.sin6_port) >= first_unprivileged_port || geteuid() == 0, EACCES);
        if (const int error = conflict_at(id, node, address, false)) throw Refusal{error};
    }
    for (unsigned tries = 0; address.sin6_port == 0; ++tries) {
        require(tries < ephemeral_ports, EADDRNOTAVAIL);
        last_port_ = (last_port_ + 1) % ephemeral_ports;
        address.sin6_port = htons(first_ephemeral_port + last_port_);
        if (conflict_at(id, node, address, true) != 0) address.sin6_port = 0;
    }
    id.source = address;
    id.node = node;
    id.owns_port = true;
    id.state = CmState::bound;
}

void AddressResolver::listen(CmId& id, std::uint32_t backlog) {
    if (id.state == CmState::idle) bind(id, {.sin6_family = AF_INET});
    require(id.state == CmState::bound);
    if (const int error = conflict_at(id, id.node, id.source, true)) throw Refusal{error};
    id.backlog = backlog == 0 ? longest_backlog : std::min(backlog, longest_backlog);
    id.state = CmState::listening;
}

void AddressResolver::resolve(CmId& id, const rdma_ucm_resolve_ip& command) {
    const sockaddr_in6& destination = command.dst_addr;
    const sa_family_t family = destination.sin6_family;
    require_ip(destination);
    if (id.state == CmState::idle)
        bind(id, command.src_addr.sin6_family != 0 ? command.src_addr : sockaddr_in6{family});
    require(id.state == CmState::bound && id.source.sin6_family == family);

    const Gid target = gid_of(destination);
    const bool local = is_multicast(target) || is_deviceless(destination);
    const Node* peer = local ? &own_node(id) : owner_of(nodes_, target);
    const auto is_target = [&](const bridges::Station& real) {
        return family == AF_INET && ipv4_gid(real.ipv4) == target;
    };
    if (peer == nullptr && std::ranges::none_of(own_node(id).peers, is_target))
        return report(id, cm_event::address_error, -EHOSTUNREACH);

    if (id.node == nullptr) {
        // A process that could be on any host is put on another one than its peer, so that its traffic crosses the
        // wire.
        const bool may_move = id.confined_to == any_host && is_wildcard(id.source) && !local && nodes_.size() > 1;
        id.node = may_move && peer == nodes_.data() ? &nodes_[1] : &own_node(id);
        id.source = socket_address(*id.node, family, address_of(*id.node, family), id.source.sin6_port);
    }
    id.destination = destination;
    id.peer_node = peer;
    id.route = {address_of(*id.node, family), peer != nullptr ? address_of(*peer, family) : target};
    id.state = CmState::address_resolved;
    report(id, cm_event::address_resolved);
}

void AddressResolver::resolve_route(CmId& id) const {
    require(id.state == CmState::address_resolved);
    // Linux's hash, so that connections between the same two hosts spread over the fabric's paths.
    id.route.flow_label = (ntohs(id.source.sin6_port) * 31U + ntohs(id.destination.sin6_port)) & 0xfffff;
    id.route.traffic_class = id.traffic_class;
    id.mtu = mtu_code(
        std::min(id.node->port.active_mtu, (id.peer_node != nullptr ? id.peer_node : id.node)->port.active_mtu));
    if (const std::uint8_t chosen = id.chosen_ack_timeout.value_or(0); chosen != 0) id.ack_timeout = chosen;
    id.state = CmState::route_resolved;
    report(id, cm_event::route_resolved);
}

CmId* AddressResolver::find_listener(const Node& node, std::uint64_t service_id, sa_family_t family) const {
    for (auto& [number, id] : ids_) {
        if (id.state != CmState::listening ||
            mad::service_id_of(id.port_space, ntohs(id.source.sin6_port)) != service_id)
            continue;
        const std::uint32_t host = host_of(id, id.node);
        const bool takes_family =
            family == AF_UNSPEC || family == id.source.sin6_family || (id.node == nullptr && !id.af_only);
        if (takes_family && (host == any_host || host == node.index)) return &id;
    }
    return nullptr;
}

} // namespace rnicsim::exec
