#include <rnicsim/exec/cm/connection_manager.hpp>

namespace rnicsim::exec {
namespace {

/// From one connection manager to the other: a datagram, an interrupt and a kernel worker.
constexpr Duration message_delay = 20us;
/// How long an unanswered disconnect lasts, and the time wait after it.
constexpr Duration disconnect_timeout = 2s;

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

rdma_ucm_conn_param padded(rdma_ucm_conn_param conn_param, std::uint8_t size) {
    require(conn_param.private_data_len <= size);
    std::fill(std::begin(conn_param.private_data) + conn_param.private_data_len, std::end(conn_param.private_data), 0);
    conn_param.private_data_len = size;
    conn_param.retry_count = std::min<std::uint8_t>(conn_param.retry_count, 7);
    conn_param.rnr_retry_count = std::min<std::uint8_t>(conn_param.rnr_retry_count, 7);
    return conn_param;
}

/// What one side may have outstanding, the other must be ready to serve.
rdma_ucm_conn_param mirrored(rdma_ucm_conn_param conn_param) {
    std::swap(conn_param.responder_resources, conn_param.initiator_depth);
    return conn_param;
}

rdma_ucm_event_resp event_with(const rdma_ucm_conn_param& conn_param, bool datagrams) {
    rdma_ucm_event_resp content{};
    if (!datagrams) {
        content.param.conn = conn_param;
        return content;
    }
    content.param.ud = {
        .qp_num = conn_param.qp_num, .qkey = datagram_qkey, .private_data_len = conn_param.private_data_len};
    std::ranges::copy(conn_param.private_data, content.param.ud.private_data);
    return content;
}

} // namespace

ConnectionManager::ConnectionManager(const sc_core::sc_module_name& name, const Nodes& nodes)
    : Module(name), ids_(Random(settings().seed, this->name())), addresses_(nodes, ids_) {}

void ConnectionManager::send(MessageType type, const CmId& from, const rdma_ucm_conn_param& conn_param,
                             std::uint32_t detail) {
    static constexpr std::array names{"REQ", "REP", "RTU", "REJ", "DREQ", "DREP"};
    log("identifier {} on {} sends {}", from.number, from.node->device_name(), names.at(raw(type)));
    messages_.push(now() + message_delay, {type, from.number, from.peer, conn_param, detail});
}

void ConnectionManager::start_timeout(const CmId& id) {
    timeouts_.push(now() + disconnect_timeout,
                   {.type = MessageType::timeout, .to = id.number, .detail = raw(id.state)});
}

void ConnectionManager::listen(CmId& id) {
    addresses_.listen(id);
    log("identifier {} listens on port {}", id.number, ntohs(id.source.sin6_port));
}

void ConnectionManager::connect(CmId& id, const rdma_ucm_conn_param& conn_param) {
    require(id.state == CmState::route_resolved && conn_param.valid != 0);
    id.conn_param = padded(conn_param, id.datagrams ? private_bytes::datagram_request : private_bytes::request);
    id.state = CmState::request_sent;
    send(MessageType::request, id, id.conn_param);
}

void ConnectionManager::accept(CmId& id, const rdma_ucm_accept& command) {
    if (id.state == CmState::reply_received) {
        id.state = CmState::established;
        return send(MessageType::ready_to_use, id);
    }
    require(id.state == CmState::request_received && command.conn_param.valid != 0);
    const auto conn_param =
        padded(command.conn_param, id.datagrams ? private_bytes::datagram_reply : private_bytes::reply);
    id.uid = command.uid;
    id.conn_param.responder_resources = conn_param.responder_resources;
    id.conn_param.initiator_depth = conn_param.initiator_depth;
    id.state = id.datagrams ? CmState::finished : CmState::reply_sent;
    ++connections_;
    // The program may destroy this identifier at once, so the message carries all that the client needs.
    send(MessageType::reply, id, conn_param, id.psn);
}

void ConnectionManager::reject(CmId& id, const rdma_ucm_reject& command) {
    require(id.state == CmState::request_received || id.state == CmState::reply_received);
    rdma_ucm_conn_param conn_param{.private_data_len = command.private_data_len};
    std::ranges::copy(command.private_data, conn_param.private_data);
    if (id.datagrams) {
        send(MessageType::reject, id, padded(conn_param, private_bytes::datagram_reply), reasons::datagram_rejected);
    } else {
        send(MessageType::reject, id, padded(conn_param, private_bytes::reject),
             command.reason != 0 ? command.reason : reasons::consumer);
    }
    id.state = CmState::finished;
}

void ConnectionManager::disconnect(CmId& id) {
    require(id.state >= CmState::request_sent);
    if (id.state == CmState::established) {
        id.state = CmState::disconnect_sent;
        send(MessageType::disconnect_request, id);
    } else if (id.state == CmState::disconnect_received) {
        id.state = CmState::disconnected;
        send(MessageType::disconnect_reply, id);
    } else {
        return;
    }
    start_timeout(id);
}

void ConnectionManager::destroy(CmId& id) {
    switch (id.state) {
    case CmState::request_sent: send(MessageType::reject, id, {}, reasons::timeout); break;
    case CmState::request_received:
    case CmState::reply_sent:
    case CmState::reply_received:
        send(MessageType::reject, id, {}, id.datagrams ? reasons::datagram_rejected : reasons::consumer);
        break;
    case CmState::established: send(MessageType::disconnect_request, id); break;
    case CmState::disconnect_received: send(MessageType::disconnect_reply, id); break;
    default: break;
    }
    const std::uint32_t number = id.number;
    const auto unread =
        id.channel->extract([number](const EventChannel::Event& event) { return event.owner == number; });
    ids_.erase(number);
    for (const EventChannel::Event& event : unread) {
        if (CmId* request = ids_.find(event.content.id)) destroy(*request);
    }
}

void ConnectionManager::take_request(CmId& client, const Message& message) {
    CmId* listener = addresses_.find_listener(client);
    if (listener == nullptr || listener->datagrams != client.datagrams || ids_.is_full()) {
        const std::uint32_t reason = client.datagrams ? reasons::datagram_unsupported : reasons::invalid_service;
        return messages_.push(now() + message_delay,
                              {.type = MessageType::reject, .to = client.number, .detail = reason});
    }
    CmId& server = ids_.add(*listener->channel);
    server.port_space = listener->port_space;
    server.datagrams = listener->datagrams;
    server.state = CmState::request_received;
    server.source = client.destination;
    server.destination = client.source;
    server.node = client.peer_node;
    server.peer_node = client.node;
    server.peer = client.number;
    server.traffic_class = client.traffic_class;
    server.ack_timeout = client.ack_timeout;
    server.peer_psn = client.psn;
    server.conn_param = mirrored(message.conn_param);
    client.peer = server.number;

    rdma_ucm_event_resp content = event_with(server.conn_param, server.datagrams);
    content.id = server.number;
    report(*listener, cm_event::connect_request, 0, content);
}

void ConnectionManager::take_reply(CmId& client, const Message& message) {
    if (client.state != CmState::request_sent) return;
    rdma_ucm_event_resp content = event_with(mirrored(message.conn_param), client.datagrams);
    if (client.datagrams) {
        client.state = CmState::finished;
        content.param.ud.ah_attr = path_of(client);
        return report(client, cm_event::established, 0, content);
    }
    const std::uint8_t own_retry_count = client.conn_param.retry_count;
    client.conn_param = mirrored(message.conn_param);
    client.conn_param.retry_count = own_retry_count;
    client.peer_psn = message.detail;
    client.state = CmState::reply_received;
    report(client, cm_event::connect_response, 0, content);
}

void ConnectionManager::take_rejection(CmId& id, const Message& message) {
    if (id.state < CmState::request_sent || id.state > CmState::established) return;
    id.state = CmState::finished;
    report(id, id.datagrams ? cm_event::unreachable : cm_event::rejected, static_cast<int>(message.detail),
           event_with(message.conn_param, id.datagrams));
}

void ConnectionManager::deliver(const Message& message) {
    CmId* found = ids_.find(message.type == MessageType::request ? message.from : message.to);
    if (found == nullptr) return;
    CmId& id = *found;
    const auto disconnected = [&](CmState next, int status) {
        id.state = next;
        report(id, cm_event::disconnected, status);
        if (next == CmState::disconnected) start_timeout(id);
    };
    switch (message.type) {
    case MessageType::request: return take_request(id, message);
    case MessageType::reply: return take_reply(id, message);
    case MessageType::reject: return take_rejection(id, message);
    case MessageType::ready_to_use:
        if (id.state != CmState::reply_sent) return;
        id.state = CmState::established;
        return report(id, cm_event::established);
    case MessageType::disconnect_request:
        if (id.state == CmState::disconnect_sent) send(MessageType::disconnect_reply, id);
        if (id.state == CmState::disconnect_sent) return disconnected(CmState::disconnected, 0);
        if (id.state == CmState::established || id.state == CmState::reply_sent ||
            id.state == CmState::reply_received) {
            disconnected(CmState::disconnect_received, 0);
        }
        return;
    case MessageType::disconnect_reply:
        return id.state == CmState::disconnect_sent ? disconnected(CmState::disconnected, 0) : void();
    case MessageType::timeout:
        if (message.detail != raw(id.state)) return;
        if (id.state == CmState::disconnect_sent) return disconnected(CmState::disconnected, -ETIMEDOUT);
        id.state = CmState::finished;
        return report(id, cm_event::timewait_exit);
    }
}

} // namespace rnicsim::exec
