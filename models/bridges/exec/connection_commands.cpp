/// The commands of <rdma/rdma_user_cm.h> that librdmacm uses when AF_IB addresses are not supported.
#include <rnicsim/exec/connection_manager.hpp>

namespace rnicsim::exec {
namespace {

constexpr std::uint16_t first_ephemeral_port = 32768;
constexpr std::uint16_t ephemeral_ports = 28232;
/// Unread events of a channel, and groups of an identifier.
constexpr std::size_t most_waiting = 65536;
constexpr std::uint32_t communication_established = raw(EventType::communication_established);

Gid gid_of(const sockaddr_in6& address) {
    if (address.sin6_family == AF_INET6) return std::bit_cast<Gid>(address.sin6_addr);
    return ipv4_gid(ntohl(load<sockaddr_in>(bytes_of(address).data()).sin_addr.s_addr));
}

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

void require_ip(const sockaddr_in6& address) {
    require(address.sin6_family == AF_INET || address.sin6_family == AF_INET6, EAFNOSUPPORT);
}

} // namespace

template <typename T>
T ConnectionManager::Invocation::take(std::size_t least) const {
    require(input.size() >= least);
    T command{};
    std::memcpy(&command, input.data(), std::min(input.size(), sizeof command));
    return command;
}

template <typename T>
void ConnectionManager::Invocation::give(std::uint64_t address, const T& response) const {
    require(process.copy_to(address, bytes_of(response).first(std::min(sizeof response, output_size))), EFAULT);
}

Result ConnectionManager::Channel::write(Thread& caller, ConstBytes data) {
    require(data.size() >= sizeof(rdma_ucm_cmd_hdr));
    const auto header = load<rdma_ucm_cmd_hdr>(data.data());
    require(header.in <= data.size() - sizeof header);
    manager_.execute(header.cmd, {*this, caller.process(), data.subspan(sizeof header, header.in), header.out});
    return {};
}

ConnectionManager::Identifier& ConnectionManager::find(const Invocation& call, std::uint32_t number) {
    const auto found = identifiers_.find(number);
    require(found != identifiers_.end(), ENOENT);
    require(found->second.channel == &call.channel);
    return found->second;
}

namespace {

/// Newer than Debian 12's kernel headers. rdma_resolve_addrinfo() reports its result with it.
struct WriteEvent {
    static constexpr std::uint32_t command = 24;
    std::uint32_t id;
    std::uint32_t reserved;
    std::uint32_t event;
    std::int32_t status;
    std::uint64_t argument;
};

} // namespace

void ConnectionManager::execute(std::uint32_t command, const Invocation& call) {
    switch (command) {
    case RDMA_USER_CM_CMD_CREATE_ID: return create_identifier(call);
    case RDMA_USER_CM_CMD_QUERY_ROUTE: return query_route(call);
    case RDMA_USER_CM_CMD_INIT_QP_ATTR: return qp_attributes(call);
    case RDMA_USER_CM_CMD_GET_EVENT: return get_event(call);
    case RDMA_USER_CM_CMD_SET_OPTION: return set_option(call);
    case RDMA_USER_CM_CMD_MIGRATE_ID: return migrate(call);
    case WriteEvent::command: {
        const auto input = call.take<WriteEvent>();
        require(input.event == cm_event::user || input.event == cm_event::internal);
        require(call.channel.events.size() < most_waiting, ENOMEM);
        rdma_ucm_event_resp content{};
        std::memcpy(&content.param, &input.argument, sizeof(input.argument));
        return report(find(call, input.id), input.event, input.status, content);
    }
    case RDMA_USER_CM_CMD_JOIN_IP_MCAST: return join_group(call);
    case RDMA_USER_CM_CMD_LEAVE_MCAST: return leave_group(call);
    case RDMA_USER_CM_CMD_LISTEN: return listen(find(call, call.take<rdma_ucm_listen>().id));
    case RDMA_USER_CM_CMD_DISCONNECT: return disconnect(find(call, call.take<rdma_ucm_disconnect>().id));
    case RDMA_USER_CM_CMD_DESTROY_ID: {
        const auto input = call.take<rdma_ucm_destroy_id>();
        Identifier& id = find(call, input.id);
        const rdma_ucm_destroy_id_resp response{id.events_reported};
        destroy(id);
        return call.give(input.response, response);
    }
    case RDMA_USER_CM_CMD_BIND_IP: {
        const auto input = call.take<rdma_ucm_bind_ip>();
        return bind(find(call, input.id), input.addr);
    }
    case RDMA_USER_CM_CMD_RESOLVE_IP: {
        const auto input = call.take<rdma_ucm_resolve_ip>();
        return resolve_address(find(call, input.id), input);
    }
    case RDMA_USER_CM_CMD_RESOLVE_ROUTE: {
        Identifier& id = find(call, call.take<rdma_ucm_resolve_route>().id);
        require(id.state == State::address_resolved);
        id.state = State::route_resolved;
        return report(id, cm_event::route_resolved);
    }
    case RDMA_USER_CM_CMD_CONNECT: {
        const auto input = call.take<rdma_ucm_connect>(offsetof(rdma_ucm_connect, ece));
        return connect(find(call, input.id), input.conn_param);
    }
    case RDMA_USER_CM_CMD_ACCEPT: {
        const auto input = call.take<rdma_ucm_accept>(offsetof(rdma_ucm_accept, ece));
        return accept(find(call, input.id), input);
    }
    case RDMA_USER_CM_CMD_REJECT: {
        const auto input = call.take<rdma_ucm_reject>();
        return reject(find(call, input.id), input);
    }
    case RDMA_USER_CM_CMD_NOTIFY: {
        const auto input = call.take<rdma_ucm_notify>();
        const Identifier& id = find(call, input.id);
        require(id.state != State::established, EISCONN);
        require(id.state == State::reply_sent && input.event == communication_established);
        return deliver({.kind = Kind::ready, .to = id.number});
    }
    case RDMA_USER_CM_CMD_BIND:
    case RDMA_USER_CM_CMD_RESOLVE_ADDR: throw Refusal{EAFNOSUPPORT};
    default: throw Refusal{EOPNOTSUPP};
    }
}

void ConnectionManager::create_identifier(const Invocation& call) {
    const auto input = call.take<rdma_ucm_create_id>();
    const bool datagrams = input.ps == RDMA_PS_UDP || input.ps == RDMA_PS_IPOIB ||
                           (input.ps == RDMA_PS_IB && input.qp_type == raw(QpType::ud));
    require(datagrams || input.ps == RDMA_PS_TCP || input.ps == RDMA_PS_IB);
    Identifier& id = add_identifier(call.channel);
    id.user_name = input.uid;
    id.port_space = input.ps;
    id.datagrams = datagrams;
    id.confined_to = call.process.host();
    try {
        call.give(input.response, rdma_ucm_create_id_resp{id.number});
    } catch (const Refusal&) {
        destroy(id);
        throw;
    }
}

const Node* ConnectionManager::node_at(const Identifier& id, const sockaddr_in6& address) const {
    if (!is_loopback(address) && !is_wildcard(address)) return owner_of(nodes_, gid_of(address));
    return id.node != nullptr ? id.node : &nodes_[id.confined_to == any_host ? 0 : id.confined_to];
}

bool ConnectionManager::port_is_taken(const Identifier& id, const Node* node, const sockaddr_in6& address,
                                      bool to_listen) const {
    const std::uint32_t host = node != nullptr ? node->index : id.confined_to;
    return std::ranges::any_of(identifiers_, [&](const auto& entry) {
        const Identifier& other = entry.second;
        if (&other == &id || !other.owns_port || other.port_space != id.port_space ||
            other.source.sin6_port != address.sin6_port) {
            return false;
        }
        const std::uint32_t other_host = other.node != nullptr ? other.node->index : other.confined_to;
        const bool apart =
            (host != other_host && host != any_host && other_host != any_host) ||
            (other.source.sin6_family != address.sin6_family && id.own_family_only && other.own_family_only);
        const bool shared = id.reuse_address && other.reuse_address && !to_listen && other.state != State::listening;
        return !apart && !shared;
    });
}

void ConnectionManager::bind(Identifier& id, sockaddr_in6 address) {
    require_ip(address);
    require(id.state == State::idle);
    const Node* node = is_wildcard(address) ? nullptr : node_at(id, address);
    require(is_wildcard(address) || (node != nullptr && (id.confined_to == any_host || id.confined_to == node->index)),
            EADDRNOTAVAIL);
    if (address.sin6_family == AF_INET) id.own_family_only = true;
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
    id.state = State::bound;
}

void ConnectionManager::listen(Identifier& id) {
    if (id.state == State::idle) bind(id, {.sin6_family = AF_INET});
    require(id.state == State::bound);
    require(!port_is_taken(id, id.node, id.source, true), EADDRINUSE);
    id.state = State::listening;
    log("identifier {} listens on port {}", id.number, ntohs(id.source.sin6_port));
}

void ConnectionManager::resolve_address(Identifier& id, const rdma_ucm_resolve_ip& command) {
    const sockaddr_in6& destination = command.dst_addr;
    require_ip(destination);
    if (id.state == State::idle) {
        bind(id, command.src_addr.sin6_family != 0 ? command.src_addr : sockaddr_in6{destination.sin6_family});
    }
    require(id.state == State::bound && id.source.sin6_family == destination.sin6_family);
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
    id.state = State::address_resolved;
    report(id, cm_event::address_resolved);
}

// On Ethernet a group's GID is its address, so joining asks nobody. The library attaches the QP.
void ConnectionManager::join_group(const Invocation& call) {
    const auto input = call.take<rdma_ucm_join_ip_mcast>();
    Identifier& id = find(call, input.id);
    require_ip(input.addr);
    require(id.datagrams && id.node != nullptr && (id.state == State::bound || id.state == State::address_resolved));
    const Gid group = gid_of(input.addr);
    require(is_multicast(group));
    require(std::max(id.groups.size(), call.channel.events.size()) < most_waiting, ENOMEM);
    const std::uint32_t number = ++last_number_;
    call.give(input.response, rdma_ucm_create_id_resp{number});
    id.groups.push_back(number);

    rdma_ucm_event_resp content{.uid = input.uid, .id = number, .event = cm_event::multicast_join};
    content.param.ud = {.qp_num = raw(multicast_qp_number), .qkey = datagram_qkey};
    content.param.ud.ah_attr = {
        .grh = {.sgid_index = gid_index_of(input.addr), .hop_limit = 64, .traffic_class = id.traffic_class},
        .is_global = 1,
        .port_num = 1};
    std::ranges::copy(group, content.param.ud.ah_attr.grh.dgid);
    call.channel.events.push_back({id.number, content});
    call.channel.show_readiness();
}

void ConnectionManager::leave_group(const Invocation& call) {
    const auto input = call.take<rdma_ucm_destroy_id>();
    std::size_t left = 0;
    for (auto& [number, id] : identifiers_) left += id.channel == &call.channel ? std::erase(id.groups, input.id) : 0;
    require(left != 0, ENOENT);
    const bool unread = std::erase_if(call.channel.events,
                                      [&](const Channel::Event& event) { return event.content.id == input.id; }) != 0;
    call.channel.show_readiness();
    call.give(input.response, rdma_ucm_destroy_id_resp{unread ? 0U : 1U});
}

void ConnectionManager::query_route(const Invocation& call) {
    const auto input = call.take<rdma_ucm_query>();
    const Identifier& id = find(call, input.id);
    rdma_ucm_query_route_resp response{.src_addr = id.source, .dst_addr = id.destination};
    ib_user_path_rec& route = response.ib_route[0];
    if (id.node != nullptr) {
        response.node_guid = big_endian(id.node->capabilities.node_guid);
        response.port_num = 1;
        response.ibdev_index = id.node->index;
        std::ranges::copy(id.node->gids()[gid_index_of(id.source)], route.sgid);
        route.pkey = 0xffff;
    }
    if (id.node != nullptr && id.peer_node != nullptr) {
        const ib_uverbs_ah_attr path = path_of(id);
        constexpr std::uint8_t exactly = 2;
        std::ranges::copy(path.grh.dgid, route.dgid);
        route.flow_label = htonl(path.grh.flow_label);
        route.hop_limit = path.grh.hop_limit;
        route.traffic_class = path.grh.traffic_class;
        route.reversible = 1;
        route.numb_path = 1;
        route.mtu_selector = route.packet_life_time_selector = exactly;
        route.mtu = mtu_code(std::min(id.node->port.active_mtu, id.peer_node->port.active_mtu));
        route.packet_life_time = std::max(id.ack_timeout, std::uint8_t{1}) - 1;
        response.num_paths = id.state >= State::route_resolved ? 1 : 0;
    }
    call.give(input.response, response);
}

void ConnectionManager::qp_attributes(const Invocation& call) {
    const auto input = call.take<rdma_ucm_init_qp_attr>();
    const Identifier& id = find(call, input.id);
    require(id.node != nullptr);
    const bool negotiated = id.state >= State::request_received && id.state <= State::established;
    ib_uverbs_qp_attr qp{.qp_attr_mask = qp_mask::state, .qp_state = input.qp_state, .port_num = 1};
    if (id.datagrams) {
        qp.qp_attr_mask |= qp_mask::pkey_index | qp_mask::port | qp_mask::qkey;
        qp.qkey = datagram_qkey;
    } else if (input.qp_state == raw(QpState::init) || id.state < State::request_sent) {
        qp.qp_attr_mask |= qp_mask::pkey_index | qp_mask::port | qp_mask::access;
        if (id.state >= State::request_sent) {
            qp.qp_access_flags = id.terms.responder_resources != 0 ? rights::remote : rights::remote_write;
        }
    } else if (input.qp_state == raw(QpState::rtr) && negotiated) {
        qp.qp_attr_mask |= qp_mask::address | qp_mask::path_mtu | qp_mask::destination_qp | qp_mask::receive_psn |
                           qp_mask::max_reads_incoming | qp_mask::min_rnr_timer;
        qp.ah_attr = path_of(id);
        qp.path_mtu = mtu_code(std::min(id.node->port.active_mtu, id.peer_node->port.active_mtu));
        qp.dest_qp_num = id.terms.qp_num;
        qp.rq_psn = id.psn;
        qp.max_dest_rd_atomic = id.terms.responder_resources;
    } else {
        require(input.qp_state == raw(QpState::rts) && negotiated);
        qp.qp_attr_mask |= qp_mask::send_psn | qp_mask::retry_count | qp_mask::rnr_retry | qp_mask::timeout |
                           qp_mask::max_reads_outgoing;
        qp.sq_psn = id.peer_psn;
        qp.retry_cnt = id.terms.retry_count;
        qp.rnr_retry = id.terms.rnr_retry_count;
        qp.timeout = id.ack_timeout;
        qp.max_rd_atomic = id.terms.initiator_depth;
    }
    call.give(input.response, qp);
}

void ConnectionManager::get_event(const Invocation& call) {
    const auto input = call.take<rdma_ucm_get_event>();
    auto& events = call.channel.events;
    require(!events.empty(), EAGAIN);
    call.give(input.response, events.front().content);
    ++identifiers_.at(events.front().owner).events_reported;
    events.pop_front();
    call.channel.show_readiness();
}

void ConnectionManager::set_option(const Invocation& call) {
    const auto input = call.take<rdma_ucm_set_option>();
    Identifier& id = find(call, input.id);
    require(input.level == RDMA_OPTION_ID && input.optname <= RDMA_OPTION_ID_ACK_TIMEOUT, ENOSYS);
    const bool is_byte = input.optname == RDMA_OPTION_ID_TOS || input.optname == RDMA_OPTION_ID_ACK_TIMEOUT;
    std::uint32_t value = 0;
    require(input.optlen == (is_byte ? 1 : sizeof value));
    require(call.process.copy_from(input.optval, writable_bytes_of(value).first(input.optlen)), EFAULT);
    switch (input.optname) {
    case RDMA_OPTION_ID_TOS: id.traffic_class = value; break;
    case RDMA_OPTION_ID_REUSEADDR: id.reuse_address = value != 0; break;
    case RDMA_OPTION_ID_AFONLY: id.own_family_only = value != 0; break;
    default: require(!id.datagrams && value < 32); id.ack_timeout = value;
    }
}

void ConnectionManager::migrate(const Invocation& call) {
    const auto input = call.take<rdma_ucm_migrate_id>();
    const auto from = files_.find<Channel>(call.process.file_behind(static_cast<int>(input.fd)));
    require(from != nullptr);
    Identifier& id = find({*from, call.process, {}, 0}, input.id);
    if (from.get() != &call.channel) {
        std::erase_if(from->events, [&](const Channel::Event& event) {
            if (event.owner != id.number) return false;
            const auto subject = identifiers_.find(event.content.id);
            if (subject != identifiers_.end()) subject->second.channel = &call.channel;
            call.channel.events.push_back(event);
            return true;
        });
    }
    id.channel = &call.channel;
    from->show_readiness();
    call.channel.show_readiness();
    call.give(input.response, rdma_ucm_migrate_resp{id.events_reported});
}

} // namespace rnicsim::exec
