#include <rnicsim/exec/sysfs/port_counters.hpp>

#include <rnicsim/exec/providers/provider.hpp>
#include <rnicsim/roce/frame_port.hpp>

namespace rnicsim::exec {
namespace {

const roce::Counters* counters_of(const Node& node) {
    const roce::FramePort* port = node.real_port ? nullptr : node.adapter->backend().control().frame_port();
    return port != nullptr ? &port->port_counters() : nullptr;
}

/// The transport's own names are mlx5's. The first of them belong to the other folder, and two to other drivers.
std::vector<roce::PortCounter> mlx5_counters(const roce::Counters& port) {
    std::vector<roce::PortCounter> all = port.list();
    std::erase_if(all, [](const roce::PortCounter& counter) {
        const std::string_view name = counter.name;
        return name.starts_with("port_") || name.starts_with("multicast_") || name == "link_downed" ||
               name == "rx_roce_discards" || name == "retransmitted_packets";
    });
    return all;
}

/// The adapter has no multicast, so all of its traffic is unicast.
std::vector<roce::PortCounter> ionic_counters(const roce::Counters& port) {
    return {{"tx_rdma_ucast_bytes", port.xmit_bytes},
            {"tx_rdma_ucast_pkts", port.port_xmit_packets},
            {"tx_rdma_cnp_pkts", port.np_cnp_sent},
            {"tx_rdma_retx_pkts", port.retransmitted_packets},
            {"tx_rdma_ack_timeout", port.local_ack_timeout_err},
            {"rx_rdma_ucast_bytes", port.rcv_bytes},
            {"rx_rdma_ucast_pkts", port.port_rcv_packets},
            {"rx_rdma_cnp_pkts", port.rp_cnp_handled + port.rp_cnp_ignored},
            {"rx_rdma_ecn_pkts", port.np_ecn_marked_roce_packets},
            {"req_rx_pkt_seq_err", port.packet_seq_err},
            {"req_rx_rnr_retry_err", port.rnr_nak_retry_err},
            {"req_rx_rmt_acc_err", port.req_remote_access_errors},
            {"req_rx_rmt_req_err", port.req_remote_invalid_request},
            {"req_rx_impl_nak_seq_err", port.implied_nak_seq_err},
            {"req_rx_cqe_err", port.req_cqe_error},
            {"req_rx_cqe_flush", port.req_cqe_flush_error},
            {"req_tx_retry_excd_err", port.req_transport_retries_exceeded},
            {"resp_rx_dup_request", port.duplicate_request},
            {"resp_rx_outof_buf", port.out_of_buffer},
            {"resp_rx_outouf_seq", port.out_of_sequence},
            {"resp_rx_cqe_err", port.resp_cqe_error},
            {"resp_rx_cqe_flush", port.resp_cqe_flush_error},
            {"resp_rx_loc_len_err", port.resp_local_length_error},
            {"resp_tx_rmt_acc_err", port.resp_remote_access_errors}};
}

} // namespace

std::vector<roce::PortCounter> standard_counters(const Node& node) {
    const roce::Counters* port = counters_of(node);
    if (port == nullptr) return {};
    // InfiniBand's error counters are narrow, and stop at their largest value.
    const auto of_bits = [](unsigned bits, std::uint64_t value) { return std::min(value, (1UL << bits) - 1); };
    return {{"port_xmit_data", port->xmit_bytes / 4},
            {"port_rcv_data", port->rcv_bytes / 4},
            {"port_xmit_packets", port->port_xmit_packets},
            {"port_rcv_packets", port->port_rcv_packets},
            {"unicast_xmit_packets", port->port_xmit_packets - port->multicast_xmit_packets},
            {"unicast_rcv_packets", port->port_rcv_packets - port->multicast_rcv_packets},
            {"multicast_xmit_packets", port->multicast_xmit_packets},
            {"multicast_rcv_packets", port->multicast_rcv_packets},
            {"port_rcv_errors", of_bits(16, port->port_rcv_errors)},
            {"port_rcv_constraint_errors", of_bits(8, port->port_rcv_constraint_errors)},
            {"link_downed", of_bits(8, port->link_downed)}};
}

// Linux's pvrdma and ocrdma drivers have no such counters, so those adapters get the best known names.
std::vector<roce::PortCounter> driver_counters(const Node& node) {
    const roce::Counters* port = counters_of(node);
    if (port == nullptr) return {};
    return provider_of(node.driver_id).interface == "ionic" ? ionic_counters(*port) : mlx5_counters(*port);
}

} // namespace rnicsim::exec
