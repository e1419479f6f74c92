#include <rnicsim/exec/cm/negotiation.hpp>

namespace rnicsim::exec {
namespace {

/// What Linux's rdma_cm asks for in each request.
constexpr std::uint8_t cm_response_timeout = 20;
constexpr std::uint8_t cm_retries = 15;

constexpr std::uint8_t most_qp_retries = 7;
constexpr std::uint32_t qp_number_mask = 0xffffff;
constexpr std::size_t ipv4_offset = 12;

bool is_request(const CmMessage& message) {
    return message.type == mad::Attribute::req || message.type == mad::Attribute::sidr_req;
}

/// Where the program's part of the private data starts.
std::size_t program_offset(const CmMessage& message) { return is_request(message) ? sizeof(mad::IpHeader) : 0; }

void put_private_data(CmMessage& message, ConstBytes data) {
    require(program_offset(message) + data.size() <= mad::private_data_size(message.type));
    std::ranges::copy(data, &message.private_data[program_offset(message)]);
}

void put_terms(CmMessage& message, const CmId& id, const rdma_ucm_conn_param& terms, const rdma_ucm_ece& ece) {
    put_private_data(message, {terms.private_data, terms.private_data_len});
    message.guid = id.node->capabilities.node_guid;
    message.qp = terms.qp_num & qp_number_mask;
    message.psn = id.psn;
    message.responder_resources = terms.responder_resources;
    message.initiator_depth = terms.initiator_depth;
    message.flow_control = terms.flow_control;
    message.retry_count = std::min(terms.retry_count, most_qp_retries);
    message.rnr_retry_count = std::min(terms.rnr_retry_count, most_qp_retries);
    message.srq = terms.srq != 0 ? 1 : 0;
    message.vendor_id = ece.vendor_id;
    message.vendor_options = ece.attr_mod;
}

rdma_ucm_event_resp adopt_terms(CmId& id, const CmMessage& message) {
    rdma_ucm_event_resp content = event_of(message);
    rdma_ucm_conn_param& terms = content.param.conn;
    terms.qp_num = id.qp_type == QpType::xrc_send ? message.xrc_qp : message.qp;
    // What one side may have outstanding, the other must be ready to serve.
    terms.responder_resources = message.initiator_depth;
    terms.initiator_depth = message.responder_resources;
    terms.flow_control = message.flow_control;
    terms.retry_count = message.retry_count;
    terms.rnr_retry_count = message.rnr_retry_count;
    terms.srq = message.srq;
    content.ece = {message.vendor_id, message.vendor_options};
    id.conn_param = terms;
    id.peer_guid = message.guid;
    id.peer_psn = message.psn;
    return content;
}

Gid header_address(const sockaddr_in6& address) {
    Gid gid = gid_of(address);
    if (address.sin6_family == AF_INET) std::fill_n(gid.begin(), ipv4_offset, 0);
    return gid;
}

/// The exponent for the sum of two times that are given as exponents.
std::uint8_t sum_of_timeouts(std::uint8_t one, std::uint8_t other) {
    constexpr int longest = 31;
    return std::min(std::max(one, other) + (std::abs(one - other) <= 1 ? 1 : 0), longest);
}

} // namespace

CmMessage message_from(const CmId& id, mad::Attribute type) {
    if (type != mad::Attribute::sidr_rep) return {type, id.transaction, id.local_id, id.remote_id};
    return {.type = type,
            .transaction = id.transaction,
            .local_id = id.remote_id,
            .service_id = mad::service_id_of(id.port_space, ntohs(id.source.sin6_port))};
}

CmMessage request_from(const CmId& client, const rdma_ucm_connect& command) {
    const QpType type = client.qp_type;
    require(type == QpType::rc || type == QpType::uc || type == QpType::ud || type == QpType::xrc_send);
    CmMessage request = message_from(client, client.datagrams ? mad::Attribute::sidr_req : mad::Attribute::req);
    put_terms(request, client, command.conn_param, command.ece);
    const mad::IpHeader header{.ip_version =
                                   static_cast<std::uint8_t>(client.source.sin6_family == AF_INET ? 0x40 : 0x60),
                               .source_port = client.source.sin6_port,
                               .source = header_address(client.source),
                               .destination = header_address(client.destination)};
    store(request.private_data.data(), header);
    request.transaction = client.local_id;
    request.service_id = mad::service_id_of(client.port_space, ntohs(client.destination.sin6_port));
    if (type == QpType::uc) request.transport = mad::Transport::uc;
    if (type == QpType::xrc_send) {
        request.transport = mad::Transport::extended;
        request.extended_transport = mad::extended_transport_xrc;
    }
    request.path = client.route;
    request.mtu = client.mtu;
    request.hop_limit = default_hop_limit;
    request.ack_timeout = client.ack_timeout;
    request.local_response_timeout = request.remote_response_timeout = cm_response_timeout;
    request.max_retries = cm_retries;
    return request;
}

CmMessage reply_from(const CmId& server, const rdma_ucm_accept& command) {
    CmMessage reply = message_from(server, server.datagrams ? mad::Attribute::sidr_rep : mad::Attribute::rep);
    put_terms(reply, server, command.conn_param, command.ece);
    reply.qkey = datagram_qkey;
    if (server.qp_type == QpType::xrc_receive) {
        reply.xrc_qp = std::exchange(reply.qp, 0);
        reply.srq = 1;
    }
    return reply;
}

CmMessage rejection_from(const CmId& id, mad::Reason reason, ConstBytes private_data) {
    CmMessage rejection = message_from(id, id.datagrams ? mad::Attribute::sidr_rep : mad::Attribute::rej);
    put_private_data(rejection, private_data);
    rejection.status = mad::SidrStatus::rejected;
    rejection.reason = reason;
    rejection.subject = id.state == CmState::request_received ? mad::Subject::req
                        : id.state == CmState::reply_received ? mad::Subject::rep
                                                              : mad::Subject::other;
    // A client that gives up does not know the server's communication ID, and names its own adapter instead.
    if (reason == mad::Reason::timeout) rejection.guid = id.node->capabilities.node_guid;
    return rejection;
}

std::optional<RequestAddresses> addresses_in(const CmMessage& request, const Node& node) {
    const auto header = load<mad::IpHeader>(request.private_data.data());
    const int version = header.ip_version >> 4;
    if (header.version != 0 || (version != 4 && version != 6)) return std::nullopt;
    const sa_family_t family = version == 4 ? AF_INET : AF_INET6;
    const in_port_t port = htons(static_cast<std::uint16_t>(request.service_id));
    const RequestAddresses addresses{socket_address(node, family, header.source, header.source_port),
                                     socket_address(node, family, header.destination, port)};
    const Gid server = gid_of(addresses.server);
    const bool is_ours = server == address_of(node, AF_INET) || server == address_of(node, AF_INET6);
    return is_ours || is_deviceless(addresses.server) ? std::optional(addresses) : std::nullopt;
}

std::optional<QpType> qp_type_for(const CmMessage& request) {
    if (request.type == mad::Attribute::sidr_req) return QpType::ud;
    if (request.transport == mad::Transport::rc) return QpType::rc;
    if (request.transport == mad::Transport::uc) return QpType::uc;
    if (request.transport == mad::Transport::extended && request.extended_transport == mad::extended_transport_xrc)
        return QpType::xrc_receive;
    return std::nullopt;
}

rdma_ucm_event_resp adopt_request(CmId& server, const CmMessage& request) {
    server.remote_id = request.local_id;
    server.transaction = request.transaction;
    if (server.datagrams) {
        server.mtu = mtu_code(server.node->port.active_mtu);
        return event_of(request);
    }
    server.route.flow_label = request.path.flow_label;
    server.route.traffic_class = request.path.traffic_class;
    server.mtu = request.mtu;
    server.ack_timeout = std::max<std::uint8_t>(request.ack_timeout, 1);
    server.response_timeout = timeout_of(request.local_response_timeout);
    server.max_retries = request.max_retries;
    return adopt_terms(server, request);
}

rdma_ucm_event_resp adopt_reply(CmId& client, const CmMessage& reply) {
    if (client.datagrams) {
        rdma_ucm_event_resp content = event_of(reply);
        content.param.ud.qp_num = reply.qp;
        content.param.ud.qkey = reply.qkey;
        content.param.ud.ah_attr = path_of(client);
        return content;
    }
    const std::uint8_t own_retry_count = client.conn_param.retry_count;
    const rdma_ucm_event_resp content = adopt_terms(client, reply);
    client.conn_param.retry_count = own_retry_count;
    client.remote_id = reply.local_id;
    client.ack_timeout = sum_of_timeouts(client.ack_timeout, reply.ack_delay);
    return content;
}

rdma_ucm_event_resp event_of(const CmMessage& message) {
    const ConstBytes data =
        ConstBytes(message.private_data).first(mad::private_data_size(message.type)).subspan(program_offset(message));
    rdma_ucm_event_resp content{};
    const auto fill = [data](auto& parameters) {
        std::ranges::copy(data, parameters.private_data);
        parameters.private_data_len = data.size();
    };
    message.type >= mad::Attribute::sidr_req ? fill(content.param.ud) : fill(content.param.conn);
    return content;
}

} // namespace rnicsim::exec
