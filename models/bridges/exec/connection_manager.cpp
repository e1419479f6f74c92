#include <rnicsim/exec/connection_manager.hpp>

namespace rnicsim::exec {
namespace {

/// From one connection manager to the other: a datagram, an interrupt and a kernel worker.
constexpr Duration letter_delay = 20us;
/// How long an unanswered disconnect lasts, and the time wait after it.
constexpr Duration disconnect_timeout = 2s;
constexpr std::size_t most_identifiers = 1U << 18;

/// Private data has a fixed size in each message of the InfiniBand specification (chapter 12), less the 36 bytes
/// that IP addressing takes from a request (annex A11).
namespace private_bytes {
constexpr std::uint8_t request = 56;
constexpr std::uint8_t reply = 196;
constexpr std::uint8_t reject = 148;
constexpr std::uint8_t datagram_request = 180;
constexpr std::uint8_t datagram_reply = 136;
} // namespace private_bytes

namespace reasons {
constexpr std::uint32_t timeout = 4;
constexpr std::uint32_t invalid_service = 8;
constexpr std::uint32_t consumer = 28;
constexpr std::uint32_t datagram_unsupported = 1;
constexpr std::uint32_t datagram_rejected = 2;
} // namespace reasons

rdma_ucm_conn_param padded(rdma_ucm_conn_param terms, std::uint8_t size) {
    require(terms.private_data_len <= size);
    std::fill(std::begin(terms.private_data) + terms.private_data_len, std::end(terms.private_data), 0);
    terms.private_data_len = size;
    terms.retry_count = std::min<std::uint8_t>(terms.retry_count, 7);
    terms.rnr_retry_count = std::min<std::uint8_t>(terms.rnr_retry_count, 7);
    return terms;
}

/// What one side may have outstanding, the other must be ready to serve.
rdma_ucm_conn_param mirrored(rdma_ucm_conn_param terms) {
    std::swap(terms.responder_resources, terms.initiator_depth);
    return terms;
}

rdma_ucm_event_resp event_with(const rdma_ucm_conn_param& terms, bool datagrams) {
    rdma_ucm_event_resp content{};
    if (!datagrams) {
        content.param.conn = terms;
        return content;
    }
    content.param.ud = {.qp_num = terms.qp_num, .qkey = datagram_qkey, .private_data_len = terms.private_data_len};
    std::ranges::copy(terms.private_data, content.param.ud.private_data);
    return content;
}

} // namespace

ConnectionManager::ConnectionManager(const sc_core::sc_module_name& name, const Nodes& nodes, Files& files)
    : Module(name), nodes_(nodes), files_(files), random_(simulation_settings().seed, this->name()) {}

std::shared_ptr<File> ConnectionManager::open_channel() { return std::make_shared<Channel>(*this); }

void ConnectionManager::Channel::show_readiness() {
    if (std::exchange(readable_, !events.empty()) == !events.empty()) return;
    if (readable_) {
        queue(bytes_of(readable_));
    } else {
        unqueue();
    }
}

void ConnectionManager::Channel::release() {
    auto& identifiers = manager_.identifiers_;
    for (auto next = identifiers.begin(); next != identifiers.end();) {
        const std::uint32_t number = next->first;
        if (next->second.channel == this) manager_.destroy(next->second);
        next = identifiers.upper_bound(number);
    }
}

ConnectionManager::Identifier& ConnectionManager::add_identifier(Channel& channel) {
    require(identifiers_.size() < most_identifiers, ENOMEM);
    while (++last_number_ == 0 || identifiers_.contains(last_number_)) {
    }
    return identifiers_[last_number_] = {
               .number = last_number_, .channel = &channel, .psn = static_cast<std::uint32_t>(random_.below(1U << 24))};
}

ib_uverbs_ah_attr ConnectionManager::path_of(const Identifier& id) {
    const std::uint8_t index = gid_index_of(id.destination);
    // Linux derives the flow label from the two ports, so that both directions take the same route.
    const std::uint32_t ports = std::uint32_t{ntohs(id.source.sin6_port)} * ntohs(id.destination.sin6_port);
    ib_uverbs_ah_attr path{.grh = {.flow_label = (ports ^ (ports >> 16)) & 0xfffff,
                                   .sgid_index = index,
                                   .hop_limit = 64,
                                   .traffic_class = id.traffic_class},
                           .is_global = 1,
                           .port_num = 1};
    std::ranges::copy(id.peer_node->gids()[index], path.grh.dgid);
    return path;
}

void ConnectionManager::report(Identifier& id, std::uint32_t event, int status, rdma_ucm_event_resp content) {
    if (id.user_name == 0) return;
    content.uid = id.user_name;
    content.event = event;
    content.status = status;
    if (content.id == 0) content.id = id.number;
    id.channel->events.push_back({id.number, content});
    id.channel->show_readiness();
}

void ConnectionManager::send(Kind kind, const Identifier& from, const rdma_ucm_conn_param& terms,
                             std::uint32_t detail) {
    static constexpr std::array names{"REQ", "REP", "RTU", "REJ", "DREQ", "DREP"};
    log("identifier {} on {} sends {}", from.number, from.node->device_name(), names.at(raw(kind)));
    letters_.push(now() + letter_delay, {kind, from.number, from.peer, terms, detail});
}

void ConnectionManager::start_timeout(const Identifier& id) {
    timeouts_.push(now() + disconnect_timeout, {.kind = Kind::timeout, .to = id.number, .detail = raw(id.state)});
}

void ConnectionManager::connect(Identifier& id, const rdma_ucm_conn_param& terms) {
    require(id.state == State::route_resolved && terms.valid != 0);
    id.terms = padded(terms, id.datagrams ? private_bytes::datagram_request : private_bytes::request);
    id.state = State::request_sent;
    send(Kind::request, id, id.terms);
}

void ConnectionManager::accept(Identifier& id, const rdma_ucm_accept& command) {
    if (id.state == State::reply_received) {
        id.state = State::established;
        return send(Kind::ready, id);
    }
    require(id.state == State::request_received && command.conn_param.valid != 0);
    const auto terms = padded(command.conn_param, id.datagrams ? private_bytes::datagram_reply : private_bytes::reply);
    id.user_name = command.uid;
    id.terms.responder_resources = terms.responder_resources;
    id.terms.initiator_depth = terms.initiator_depth;
    id.state = id.datagrams ? State::finished : State::reply_sent;
    ++connections_;
    // The program may destroy this identifier at once, so the letter carries all that the client needs.
    send(Kind::reply, id, terms, id.psn);
}

void ConnectionManager::reject(Identifier& id, const rdma_ucm_reject& command) {
    require(id.state == State::request_received || id.state == State::reply_received);
    rdma_ucm_conn_param terms{.private_data_len = command.private_data_len};
    std::ranges::copy(command.private_data, terms.private_data);
    if (id.datagrams) {
        send(Kind::reject, id, padded(terms, private_bytes::datagram_reply), reasons::datagram_rejected);
    } else {
        send(Kind::reject, id, padded(terms, private_bytes::reject),
             command.reason != 0 ? command.reason : reasons::consumer);
    }
    id.state = State::finished;
}

void ConnectionManager::disconnect(Identifier& id) {
    require(id.state >= State::request_sent);
    if (id.state == State::established) {
        id.state = State::disconnect_sent;
        send(Kind::disconnect_request, id);
    } else if (id.state == State::disconnect_received) {
        id.state = State::disconnected;
        send(Kind::disconnect_reply, id);
    } else {
        return;
    }
    start_timeout(id);
}

void ConnectionManager::destroy(Identifier& id) {
    switch (id.state) {
    case State::request_sent: send(Kind::reject, id, {}, reasons::timeout); break;
    case State::request_received:
    case State::reply_sent:
    case State::reply_received:
        send(Kind::reject, id, {}, id.datagrams ? reasons::datagram_rejected : reasons::consumer);
        break;
    case State::established: send(Kind::disconnect_request, id); break;
    case State::disconnect_received: send(Kind::disconnect_reply, id); break;
    default: break;
    }
    Channel& channel = *id.channel;
    const std::uint32_t number = id.number;
    std::vector<std::uint32_t> unseen_requests;
    std::erase_if(channel.events, [&](const Channel::Event& event) {
        if (event.owner == number && event.content.id != number) unseen_requests.push_back(event.content.id);
        return event.owner == number;
    });
    identifiers_.erase(number);
    for (const std::uint32_t request : unseen_requests) {
        if (const auto found = identifiers_.find(request); found != identifiers_.end()) destroy(found->second);
    }
    channel.show_readiness();
}

ConnectionManager::Identifier* ConnectionManager::find_listener(const Identifier& client) {
    for (auto& [number, id] : identifiers_) {
        if (id.state != State::listening || id.port_space != client.port_space ||
            id.source.sin6_port != client.destination.sin6_port) {
            continue;
        }
        const bool same_family = id.source.sin6_family == client.destination.sin6_family;
        const bool on_any_address = id.node == nullptr &&
                                    (same_family || (id.source.sin6_family == AF_INET6 && !id.own_family_only)) &&
                                    (id.confined_to == any_host || id.confined_to == client.peer_node->index);
        if (on_any_address || (same_family && id.node == client.peer_node)) return &id;
    }
    return nullptr;
}

void ConnectionManager::take_request(Identifier& client, const Letter& letter) {
    Identifier* listener = find_listener(client);
    if (listener == nullptr || listener->datagrams != client.datagrams || identifiers_.size() >= most_identifiers) {
        const std::uint32_t reason = client.datagrams ? reasons::datagram_unsupported : reasons::invalid_service;
        return letters_.push(now() + letter_delay, {.kind = Kind::reject, .to = client.number, .detail = reason});
    }
    Identifier& server = add_identifier(*listener->channel);
    server.port_space = listener->port_space;
    server.datagrams = listener->datagrams;
    server.state = State::request_received;
    server.source = client.destination;
    server.destination = client.source;
    server.node = client.peer_node;
    server.peer_node = client.node;
    server.peer = client.number;
    server.traffic_class = client.traffic_class;
    server.ack_timeout = client.ack_timeout;
    server.peer_psn = client.psn;
    server.terms = mirrored(letter.terms);
    client.peer = server.number;

    rdma_ucm_event_resp content = event_with(server.terms, server.datagrams);
    content.id = server.number;
    report(*listener, cm_event::connect_request, 0, content);
}

void ConnectionManager::take_reply(Identifier& client, const Letter& letter) {
    if (client.state != State::request_sent) return;
    rdma_ucm_event_resp content = event_with(mirrored(letter.terms), client.datagrams);
    if (client.datagrams) {
        client.state = State::finished;
        content.param.ud.ah_attr = path_of(client);
        return report(client, cm_event::established, 0, content);
    }
    const std::uint8_t own_retry_count = client.terms.retry_count;
    client.terms = mirrored(letter.terms);
    client.terms.retry_count = own_retry_count;
    client.peer_psn = letter.detail;
    client.state = State::reply_received;
    report(client, cm_event::connect_response, 0, content);
}

void ConnectionManager::take_rejection(Identifier& id, const Letter& letter) {
    if (id.state < State::request_sent || id.state > State::established) return;
    id.state = State::finished;
    report(id, id.datagrams ? cm_event::unreachable : cm_event::rejected, static_cast<int>(letter.detail),
           event_with(letter.terms, id.datagrams));
}

void ConnectionManager::deliver(const Letter& letter) {
    const auto found = identifiers_.find(letter.kind == Kind::request ? letter.from : letter.to);
    if (found == identifiers_.end()) return;
    Identifier& id = found->second;
    const auto disconnected = [&](State next, int status) {
        id.state = next;
        report(id, cm_event::disconnected, status);
        if (next == State::disconnected) start_timeout(id);
    };
    switch (letter.kind) {
    case Kind::request: return take_request(id, letter);
    case Kind::reply: return take_reply(id, letter);
    case Kind::reject: return take_rejection(id, letter);
    case Kind::ready:
        if (id.state != State::reply_sent) return;
        id.state = State::established;
        return report(id, cm_event::established);
    case Kind::disconnect_request:
        if (id.state == State::disconnect_sent) send(Kind::disconnect_reply, id);
        if (id.state == State::disconnect_sent) return disconnected(State::disconnected, 0);
        if (id.state == State::established || id.state == State::reply_sent || id.state == State::reply_received) {
            disconnected(State::disconnect_received, 0);
        }
        return;
    case Kind::disconnect_reply:
        return id.state == State::disconnect_sent ? disconnected(State::disconnected, 0) : void();
    case Kind::timeout:
        if (letter.detail != raw(id.state)) return;
        if (id.state == State::disconnect_sent) return disconnected(State::disconnected, -ETIMEDOUT);
        id.state = State::finished;
        return report(id, cm_event::timewait_exit);
    }
}

} // namespace rnicsim::exec
