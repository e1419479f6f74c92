#pragma once

#include <rnicsim/exec/cm/cm_message.hpp>
#include <rnicsim/exec/cm/event_channel.hpp>
#include <rnicsim/exec/cm/socket_address.hpp>

namespace rnicsim::exec {

/// The Q_Key of the UDP port space.
inline constexpr std::uint32_t datagram_qkey = 0x01234567;
inline constexpr std::uint8_t default_hop_limit = 64;

enum class CmState : std::uint8_t {
    idle,
    bound,
    listening,
    address_resolved,
    route_resolved,
    request_sent,
    request_received,
    reply_sent,
    reply_received,
    established,
    disconnect_sent,
    disconnect_received,
    disconnected, ///< the time wait
    finished,
};

/// The kernel's side of an rdma_cm_id.
struct CmId {
    std::uint32_t number = 0;
    EventChannel* channel = nullptr;
    std::uint64_t uid = 0; ///< 0 until the program accepts a request
    std::uint16_t port_space = 0;
    QpType qp_type = QpType::rc;
    bool datagrams = false;
    std::uint32_t confined_to = any_host;
    CmState state = CmState::idle;
    std::uint32_t events_reported = 0;
    std::uint32_t backlog = 0; ///< how many more requests a listener may have unread

    sockaddr_in6 source{}; ///< or a sockaddr_in, like the next
    sockaddr_in6 destination{};
    bool owns_port = false;
    const Node* node = nullptr;      ///< none until an address gives it one
    const Node* peer_node = nullptr; ///< none for a real peer

    bool reuse_address = false;
    bool af_only = false;
    std::uint8_t traffic_class = 0;
    std::optional<std::uint8_t> chosen_ack_timeout;

    MadRoute route;
    std::uint8_t mtu = 0;          ///< enum ibv_mtu; 0 until there is a route
    std::uint8_t ack_timeout = 17; ///< of the route: twice a packet's lifetime

    std::uint32_t local_id = 0; ///< communication IDs
    std::uint32_t remote_id = 0;
    std::uint64_t transaction = 0;
    std::uint64_t peer_guid = 0;
    Duration response_timeout{};
    std::uint8_t max_retries = 0;
    bool extended_by_mra = false;
    bool disconnection_reported = false;

    std::uint32_t qp = 0;
    std::uint32_t psn = 0;
    std::uint32_t peer_psn = 0;
    rdma_ucm_conn_param conn_param{};  ///< the peer's QP and retry counts, and this side's read depths
    std::vector<std::uint32_t> groups; ///< the numbers of its multicast memberships
};

/// Queues an event on the identifier's channel, unless the program does not know the identifier yet.
void report(const CmId& id, std::uint32_t event, int status = 0, rdma_ucm_event_resp content = {});

/// The address vector to the peer, whose address must have been resolved.
ib_uverbs_ah_attr path_of(const CmId& id);

/// What rdma_query_route() tells, as far as it is known.
rdma_ucm_query_route_resp route_of(const CmId& id);
/// What rdma_init_qp_attr() gives for a move to `qp_state`. Refuses one that the connection is not ready for.
ib_uverbs_qp_attr qp_attributes_of(const CmId& id, std::uint32_t qp_state);

} // namespace rnicsim::exec
