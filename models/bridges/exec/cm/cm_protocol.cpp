#include <rnicsim/exec/cm/cm_protocol.hpp>

#include <rnicsim/exec/cm/negotiation.hpp>

namespace rnicsim::exec {
namespace {

using mad::Attribute;
using mad::Reason;

/// Whether a REJ, or a SIDR_REP that refuses, can still end the attempt.
bool may_reject(const CmId& id) {
    return id.datagrams ? id.state == CmState::request_received
                        : id.state >= CmState::request_sent && id.state < CmState::established;
}

/// An MRA, which asks the peer for the patience that Linux asks for.
CmMessage receipt_from(const CmId& id, mad::Subject subject) {
    CmMessage receipt = message_from(id, Attribute::mra);
    receipt.subject = subject;
    receipt.service_timeout = 24;
    return receipt;
}

void report_disconnection(CmId& id, int status = 0) {
    if (!std::exchange(id.disconnection_reported, true)) report(id, cm_event::disconnected, status);
}

} // namespace

struct CmProtocol::Arrival {
    const Node& node;
    const MadRoute& route;
    const CmMessage& message;

    /// Whether it came from the identifier's peer to its host.
    bool concerns(const CmId& id) const { return id.node == &node && id.route.destination == route.source; }
    /// For an answer that no identifier gives.
    CmMessage response(Attribute type) const {
        return {type, message.transaction, message.remote_id, message.local_id};
    }
};

void CmProtocol::respond(const Arrival& arrival, const CmMessage& response) {
    network_.send(arrival.node, arrival.route.reversed(), response);
}

void CmProtocol::await(const CmId& id, const TimeoutQueue::Wait& wait) {
    timeouts_.start(id.number, network_.time(), wait);
    network_.set_alarm(timeouts_.next_due());
}

void CmProtocol::enter(CmId& id, CmState state) {
    id.state = state;
    if (timeouts_.cancel(id.number)) network_.set_alarm(timeouts_.next_due());
    if (state == CmState::disconnected) await(id, {timeout_of(id.ack_timeout)});
}

void CmProtocol::ask(CmId& id, CmState state, const CmMessage& message) {
    id.state = state;
    await(id, {id.response_timeout, id.max_retries, message});
    send(id, message);
}

void CmProtocol::expire() {
    while (timeouts_.next_due() <= network_.time()) {
        CmId& id = *ids_.find(timeouts_.next_number());
        TimeoutQueue::Wait wait = timeouts_.cancel(id.number).value_or(TimeoutQueue::Wait{});
        if (wait.retries == 0) {
            give_up(id);
            continue;
        }
        --wait.retries;
        ++tally_.retries;
        await(id, wait);
        send(id, wait.message);
    }
    network_.set_alarm(timeouts_.next_due());
}

void CmProtocol::give_up(CmId& id) {
    if (id.state == CmState::disconnected) {
        enter(id, CmState::finished);
        if (id.disconnection_reported) report(id, cm_event::timewait_exit);
        return;
    }
    ++tally_.timeouts;
    if (id.state == CmState::disconnect_sent) {
        enter(id, CmState::disconnected);
        return report_disconnection(id, -ETIMEDOUT);
    }
    enter(id, CmState::finished);
    report(id, cm_event::unreachable, -ETIMEDOUT);
}

void CmProtocol::connect(CmId& id, const rdma_ucm_connect& command) {
    require(id.state == CmState::route_resolved && command.conn_param.valid != 0);
    const CmMessage request = request_from(id, command);
    id.transaction = request.transaction;
    id.qp = request.qp;
    id.conn_param = {.responder_resources = request.responder_resources,
                     .initiator_depth = request.initiator_depth,
                     .retry_count = request.retry_count};
    const Duration round_trip = id.datagrams ? 0ms : 2 * timeout_of(id.ack_timeout - 1);
    id.response_timeout = timeout_of(request.remote_response_timeout) + round_trip;
    id.max_retries = request.max_retries;
    ask(id, CmState::request_sent, request);
}

void CmProtocol::accept(CmId& id, const rdma_ucm_accept& command) {
    if (id.state == CmState::reply_received && command.conn_param.valid == 0) {
        enter(id, CmState::established);
        return send(id, message_from(id, Attribute::rtu));
    }
    try {
        send_reply(id, command);
    } catch (const Refusal&) {
        if (may_reject(id)) send_rejection(id, Reason::consumer);
        throw;
    }
}

void CmProtocol::send_reply(CmId& id, const rdma_ucm_accept& command) {
    require(id.state == CmState::request_received && command.conn_param.valid != 0);
    const CmMessage reply = reply_from(id, command);
    id.uid = command.uid;
    id.qp = id.qp_type == QpType::xrc_receive ? reply.xrc_qp : reply.qp;
    id.conn_param.responder_resources = reply.responder_resources;
    id.conn_param.initiator_depth = reply.initiator_depth;
    ++tally_.connections;
    if (!id.datagrams) return ask(id, CmState::reply_sent, reply);
    enter(id, CmState::finished);
    send(id, reply);
}

void CmProtocol::reject(CmId& id, const rdma_ucm_reject& command) {
    const Reason reason = command.reason != 0 ? Reason{command.reason} : Reason::consumer;
    require((reason == Reason::consumer || reason == Reason::vendor_option) && may_reject(id));
    send_rejection(id, reason, {command.private_data, command.private_data_len});
}

void CmProtocol::send_rejection(CmId& id, Reason reason, ConstBytes private_data) {
    send(id, rejection_from(id, reason, private_data));
    enter(id, id.state == CmState::reply_sent ? CmState::disconnected : CmState::finished);
}

void CmProtocol::disconnect(CmId& id) {
    require(id.state >= CmState::request_sent);
    if (id.state == CmState::established) return send_disconnect_request(id);
    if (id.state != CmState::disconnect_received) return;
    enter(id, CmState::disconnected);
    send(id, message_from(id, Attribute::drep));
}

void CmProtocol::send_disconnect_request(CmId& id) {
    CmMessage request = message_from(id, Attribute::dreq);
    request.transaction = id.local_id;
    request.qp = id.conn_param.qp_num;
    ask(id, CmState::disconnect_sent, request);
}

void CmProtocol::establish(CmId& id) {
    require(id.state != CmState::established, EISCONN);
    require(id.state == CmState::reply_sent);
    enter(id, CmState::established);
    report(id, cm_event::established);
}

void CmProtocol::destroy(CmId& id) {
    // An XRC receive QP may outlive the process that has connected it.
    const bool stays_connected = id.state == CmState::established && id.qp_type == QpType::xrc_receive;
    if (may_reject(id)) {
        send_rejection(id, id.state == CmState::request_sent ? Reason::timeout : Reason::consumer);
    } else if (id.state >= CmState::established && !stays_connected) {
        disconnect(id);
    }
    enter(id, CmState::finished);
    const std::uint32_t number = id.number;
    const auto unread =
        id.channel->extract([number](const EventChannel::Event& event) { return event.owner == number; });
    ids_.erase(number);
    for (const EventChannel::Event& event : unread) {
        if (CmId* request = ids_.find(event.content.id)) destroy(*request);
    }
}

void CmProtocol::receive(const Node& node, const MadRoute& route, const CmMessage& message) {
    const Arrival arrival{node, route, message};
    switch (message.type) {
    case Attribute::req:
    case Attribute::sidr_req: return take_request(arrival);
    case Attribute::mra: return take_receipt(arrival);
    case Attribute::rej: return take_rejection(arrival);
    case Attribute::rep: return take_reply(arrival);
    case Attribute::sidr_rep: return take_datagram_reply(arrival);
    case Attribute::dreq: return take_disconnect_request(arrival);
    default: break;
    }
    CmId* id = addressee(arrival, message.remote_id, message.local_id);
    if (id == nullptr) return;
    if (message.type == Attribute::rtu && id->state == CmState::reply_sent) establish(*id);
    if (message.type == Attribute::drep &&
        (id->state == CmState::disconnect_sent || id->state == CmState::disconnect_received)) {
        enter(*id, CmState::disconnected);
        report_disconnection(*id);
    }
}

/// A client's remote ID is 0 until the reply.
CmId* CmProtocol::addressee(const Arrival& arrival, std::uint32_t local_id, std::uint32_t remote_id) {
    CmId* id = ids_.find_by_local_id(local_id);
    const bool fits = id != nullptr && arrival.concerns(*id) && id->remote_id == remote_id &&
                      id->datagrams == (arrival.message.type == Attribute::sidr_rep);
    return fits ? id : nullptr;
}

/// Among those that know the sender's adapter as their peer, and have not come to their time wait.
template <typename Condition>
CmId* CmProtocol::find_connected(const Arrival& arrival, const Condition& condition) {
    for (auto& [number, id] : ids_) {
        if (id.state >= CmState::request_received && id.state < CmState::disconnected && arrival.concerns(id) &&
            id.datagrams == (arrival.message.type == Attribute::sidr_req) && id.peer_guid == arrival.message.guid &&
            condition(id)) {
            return &id;
        }
    }
    return nullptr;
}

CmId* CmProtocol::find_by_sender(const Arrival& arrival) {
    return find_connected(arrival, [&](const CmId& id) { return id.remote_id == arrival.message.local_id; });
}

// A peer that offers a QP which is still connected here has forgotten that connection, so both must end.
bool CmProtocol::refuse_if_stale(const Arrival& arrival, std::uint32_t peer_qp) {
    CmId* old = find_connected(arrival, [peer_qp](const CmId& id) { return id.conn_param.qp_num == peer_qp; });
    if (old == nullptr) return false;
    refuse(arrival, Reason::stale_connection);
    if (old->state == CmState::established) send_disconnect_request(*old);
    return true;
}

void CmProtocol::refuse(const Arrival& arrival, Reason reason) {
    const CmMessage& message = arrival.message;
    if (message.type == Attribute::sidr_req) {
        return respond(arrival, {.type = Attribute::sidr_rep,
                                 .transaction = message.transaction,
                                 .local_id = message.local_id,
                                 .service_id = message.service_id,
                                 .status = reason == Reason::invalid_service_id ? mad::SidrStatus::unsupported
                                                                                : mad::SidrStatus::rejected});
    }
    CmMessage rejection = arrival.response(Attribute::rej);
    rejection.subject = message.type == Attribute::req ? mad::Subject::req : mad::Subject::rep;
    rejection.reason = reason;
    respond(arrival, rejection);
}

void CmProtocol::take_request(const Arrival& arrival) {
    const auto& [node, route, request] = arrival;
    const bool connected = request.type == Attribute::req;
    if (const CmId* known = find_by_sender(arrival)) {
        if (connected && known->state == CmState::request_received)
            respond(arrival, receipt_from(*known, mad::Subject::req));
        return;
    }
    if (connected && refuse_if_stale(arrival, request.qp)) return;
    if (addresses_.find_listener(node, request.service_id, AF_UNSPEC) == nullptr)
        return refuse(arrival, Reason::invalid_service_id);
    if (connected && (request.path.source != route.source || request.path.destination != route.destination))
        return refuse(arrival, Reason::invalid_gid);
    if (connected && (mtu_bytes(request.mtu) == 0 || mtu_bytes(request.mtu) > node.port.active_mtu))
        return refuse(arrival, Reason::invalid_mtu);
    admit(arrival);
}

void CmProtocol::admit(const Arrival& arrival) {
    const auto& [node, route, request] = arrival;
    const std::optional<RequestAddresses> addresses = addresses_in(request, node);
    const std::optional<QpType> qp_type = qp_type_for(request);
    if (!addresses || !qp_type) return refuse(arrival, Reason::consumer);
    CmId* listener = addresses_.find_listener(node, request.service_id, addresses->server.sin6_family);
    if (listener == nullptr || (listener->qp_type != qp_type && listener->qp_type != QpType{}))
        return refuse(arrival, Reason::consumer);
    if (listener->backlog == 0 || ids_.is_full()) {
        // A REQ gets no answer, so that its retry may find room.
        ++tally_.backlog_drops;
        if (qp_type == QpType::ud) refuse(arrival, Reason::consumer);
        return;
    }
    --listener->backlog;

    CmId& server = ids_.add(*listener->channel);
    server.port_space = listener->port_space;
    server.qp_type = *qp_type;
    server.datagrams = qp_type == QpType::ud;
    server.confined_to = listener->confined_to;
    server.state = CmState::request_received;
    server.source = addresses->server;
    server.destination = addresses->client;
    server.node = &node;
    server.peer_node = owner_of(addresses_.nodes(), route.source);
    server.route = route.reversed();
    rdma_ucm_event_resp content = adopt_request(server, request);
    content.id = server.number;
    report(*listener, cm_event::connect_request, 0, content);
}

void CmProtocol::take_reply(const Arrival& arrival) {
    const CmMessage& reply = arrival.message;
    CmId* client = addressee(arrival, reply.remote_id, 0);
    if (client == nullptr) {
        const CmId* known = addressee(arrival, reply.remote_id, reply.local_id);
        if (known == nullptr) return;
        if (known->state == CmState::established) respond(arrival, message_from(*known, Attribute::rtu));
        if (known->state == CmState::reply_received) respond(arrival, receipt_from(*known, mad::Subject::rep));
        return;
    }
    if (client->state != CmState::request_sent || find_by_sender(arrival) != nullptr) return;
    if (refuse_if_stale(arrival, client->qp_type == QpType::xrc_send ? reply.xrc_qp : reply.qp)) return;
    enter(*client, CmState::reply_received);
    report(*client, cm_event::connect_response, 0, adopt_reply(*client, reply));
}

void CmProtocol::take_datagram_reply(const Arrival& arrival) {
    const CmMessage& reply = arrival.message;
    CmId* client = addressee(arrival, reply.local_id, 0);
    if (client == nullptr || client->state != CmState::request_sent) return;
    enter(*client, CmState::finished);
    if (reply.status != mad::SidrStatus::success)
        return report(*client, cm_event::unreachable, raw(reply.status), event_of(reply));
    if (reply.qkey != datagram_qkey) return report(*client, cm_event::address_error, -EINVAL, event_of(reply));
    report(*client, cm_event::established, 0, adopt_reply(*client, reply));
}

// The retries that are left go on, each with the longer wait.
void CmProtocol::take_receipt(const Arrival& arrival) {
    const CmMessage& receipt = arrival.message;
    const bool of_request = receipt.subject == mad::Subject::req;
    CmId* id = addressee(arrival, receipt.remote_id, of_request ? 0 : receipt.local_id);
    if (id == nullptr || receipt.subject > mad::Subject::rep ||
        id->state != (of_request ? CmState::request_sent : CmState::reply_sent) ||
        std::exchange(id->extended_by_mra, true)) {
        return;
    }
    TimeoutQueue::Wait wait = timeouts_.cancel(id->number).value_or(TimeoutQueue::Wait{});
    wait.length = timeout_of(receipt.service_timeout) + timeout_of(id->ack_timeout);
    await(*id, wait);
}

void CmProtocol::take_rejection(const Arrival& arrival) {
    const CmMessage& rejection = arrival.message;
    const std::uint32_t sender = rejection.subject == mad::Subject::req ? 0 : rejection.local_id;
    CmId* id =
        rejection.reason == Reason::timeout ? find_by_sender(arrival) : addressee(arrival, rejection.remote_id, sender);
    if (id == nullptr || id->state < CmState::request_sent || id->state > CmState::disconnect_sent) return;
    const bool may_have_sent = id->state >= CmState::reply_received || rejection.reason == Reason::stale_connection;
    enter(*id, may_have_sent ? CmState::disconnected : CmState::finished);
    report(*id, cm_event::rejected, raw(rejection.reason), event_of(rejection));
}

void CmProtocol::take_disconnect_request(const Arrival& arrival) {
    const CmMessage& request = arrival.message;
    CmId* id = addressee(arrival, request.remote_id, request.local_id);
    if (id == nullptr) return respond(arrival, arrival.response(Attribute::drep));
    if (id->qp != request.qp) return;
    if (id->state == CmState::disconnected) return respond(arrival, arrival.response(Attribute::drep));
    if (id->state != CmState::reply_sent && id->state != CmState::established && id->state != CmState::disconnect_sent)
        return;
    enter(*id, CmState::disconnect_received);
    id->transaction = request.transaction;
    report_disconnection(*id);
}

} // namespace rnicsim::exec
