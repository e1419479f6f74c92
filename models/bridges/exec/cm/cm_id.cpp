#include <rnicsim/exec/cm/cm_id.hpp>

namespace rnicsim::exec {

void report(const CmId& id, std::uint32_t event, int status, rdma_ucm_event_resp content) {
    if (id.uid == 0) return;
    content.uid = id.uid;
    content.event = event;
    content.status = status;
    if (content.id == 0) content.id = id.number;
    id.channel->push({id.number, content});
}

ib_uverbs_ah_attr path_of(const CmId& id) {
    const std::uint8_t index = is_ipv4(id.route.source) ? Node::ipv4_index : Node::link_local_index;
    ib_uverbs_ah_attr path{.grh = {.flow_label = id.route.flow_label,
                                   .sgid_index = index,
                                   .hop_limit = default_hop_limit,
                                   .traffic_class = id.route.traffic_class},
                           .is_global = 1,
                           .port_num = 1};
    std::ranges::copy(id.peer_node != nullptr ? id.peer_node->gids()[index] : id.route.destination, path.grh.dgid);
    return path;
}

rdma_ucm_query_route_resp route_of(const CmId& id) {
    rdma_ucm_query_route_resp response{.src_addr = id.source, .dst_addr = id.destination};
    ib_user_path_rec& route = response.ib_route[0];
    if (id.node != nullptr) {
        response.node_guid = big_endian(id.node->capabilities.node_guid);
        response.port_num = 1;
        response.ibdev_index = id.node->index;
        std::ranges::copy(id.node->gids()[gid_index_of(id.source)], route.sgid);
        route.pkey = 0xffff;
    }
    if (id.state >= CmState::address_resolved) {
        const ib_uverbs_ah_attr path = path_of(id);
        constexpr std::uint8_t exactly = 2;
        std::ranges::copy(path.grh.dgid, route.dgid);
        route.flow_label = htonl(path.grh.flow_label);
        route.hop_limit = path.grh.hop_limit;
        route.traffic_class = path.grh.traffic_class;
        route.reversible = 1;
        route.numb_path = 1;
        route.mtu_selector = route.packet_life_time_selector = exactly;
        route.mtu = id.mtu;
        route.packet_life_time = id.ack_timeout - 1;
        response.num_paths = id.state >= CmState::route_resolved ? 1 : 0;
    }
    return response;
}

ib_uverbs_qp_attr qp_attributes_of(const CmId& id, std::uint32_t qp_state) {
    require(id.node != nullptr && qp_state <= raw(QpState::error));
    const bool negotiated = id.state >= CmState::request_received && id.state <= CmState::established;
    ib_uverbs_qp_attr qp{.qp_attr_mask = qp_mask::state, .qp_state = qp_state, .port_num = 1};
    if (id.datagrams) {
        qp.qp_attr_mask |= qp_mask::pkey_index | qp_mask::port | qp_mask::qkey;
        qp.qkey = datagram_qkey;
    } else if (id.state < CmState::request_sent) {
        qp.qp_attr_mask |= qp_mask::pkey_index | qp_mask::port | qp_mask::access;
    } else if (qp_state == raw(QpState::init) && id.state <= CmState::established) {
        qp.qp_attr_mask |= qp_mask::pkey_index | qp_mask::port | qp_mask::access;
        qp.qp_access_flags = id.conn_param.responder_resources != 0 ? rights::remote : rights::remote_write;
    } else if (qp_state == raw(QpState::rtr) && negotiated) {
        qp.qp_attr_mask |= qp_mask::address | qp_mask::path_mtu | qp_mask::destination_qp | qp_mask::receive_psn;
        if (id.qp_type == QpType::rc || id.qp_type == QpType::xrc_receive)
            qp.qp_attr_mask |= qp_mask::max_reads_incoming | qp_mask::min_rnr_timer;
        qp.ah_attr = path_of(id);
        qp.path_mtu = id.mtu;
        qp.dest_qp_num = id.conn_param.qp_num;
        qp.rq_psn = id.psn;
        qp.max_dest_rd_atomic = id.conn_param.responder_resources;
    } else {
        require(qp_state == raw(QpState::rts) && negotiated);
        qp.qp_attr_mask |= qp_mask::send_psn | (id.qp_type != QpType::uc ? qp_mask::timeout : 0);
        if (id.qp_type == QpType::rc || id.qp_type == QpType::xrc_send)
            qp.qp_attr_mask |= qp_mask::retry_count | qp_mask::rnr_retry | qp_mask::max_reads_outgoing;
        qp.sq_psn = id.peer_psn;
        qp.retry_cnt = id.conn_param.retry_count;
        qp.rnr_retry = id.conn_param.rnr_retry_count;
        qp.timeout = id.chosen_ack_timeout.value_or(id.ack_timeout);
        qp.max_rd_atomic = id.conn_param.initiator_depth;
    }
    return qp;
}

} // namespace rnicsim::exec
