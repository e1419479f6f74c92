#include <rnicsim/roce/counters.hpp>

namespace rnicsim::roce {

void Counters::count_failure(const Completion& completion) {
    const bool received = completion.is_receive();
    ++(received ? resp_cqe_error : req_cqe_error);
    if (completion.status == Status::flushed) ++(received ? resp_cqe_flush_error : req_cqe_flush_error);
    if (received) {
        if (completion.status == Status::local_length_error) ++resp_local_length_error;
        return;
    }
    switch (completion.status) {
    case Status::remote_access_error: ++req_remote_access_errors; break;
    case Status::remote_invalid_request: ++req_remote_invalid_request; break;
    case Status::retry_exceeded: ++req_transport_retries_exceeded; break;
    case Status::rnr_retry_exceeded: ++req_rnr_retries_exceeded; break;
    default: break;
    }
}

std::vector<PortCounter> Counters::list() const {
    return {
        {"port_xmit_packets", port_xmit_packets},
        {"port_rcv_packets", port_rcv_packets},
        {"port_xmit_data", xmit_bytes / 4},
        {"port_rcv_data", rcv_bytes / 4},
        {"multicast_xmit_packets", multicast_xmit_packets},
        {"multicast_rcv_packets", multicast_rcv_packets},
        {"port_rcv_errors", port_rcv_errors},
        {"port_rcv_constraint_errors", port_rcv_constraint_errors},
        {"link_downed", link_downed},
        {"rx_icrc_encapsulated", rx_icrc_encapsulated},
        {"rx_roce_discards", rx_roce_discards},
        {"rx_write_requests", rx_write_requests},
        {"rx_read_requests", rx_read_requests},
        {"rx_atomic_requests", rx_atomic_requests},
        {"duplicate_request", duplicate_request},
        {"out_of_sequence", out_of_sequence},
        {"out_of_buffer", out_of_buffer},
        {"packet_seq_err", packet_seq_err},
        {"implied_nak_seq_err", implied_nak_seq_err},
        {"local_ack_timeout_err", local_ack_timeout_err},
        {"rnr_nak_retry_err", rnr_nak_retry_err},
        {"retransmitted_packets", retransmitted_packets},
        {"req_cqe_error", req_cqe_error},
        {"req_cqe_flush_error", req_cqe_flush_error},
        {"req_remote_access_errors", req_remote_access_errors},
        {"req_remote_invalid_request", req_remote_invalid_request},
        {"req_transport_retries_exceeded", req_transport_retries_exceeded},
        {"req_rnr_retries_exceeded", req_rnr_retries_exceeded},
        {"resp_cqe_error", resp_cqe_error},
        {"resp_cqe_flush_error", resp_cqe_flush_error},
        {"resp_local_length_error", resp_local_length_error},
        {"resp_remote_access_errors", resp_remote_access_errors},
        {"np_ecn_marked_roce_packets", np_ecn_marked_roce_packets},
        {"np_cnp_sent", np_cnp_sent},
        {"rp_cnp_handled", rp_cnp_handled},
        {"rp_cnp_ignored", rp_cnp_ignored},
    };
}

} // namespace rnicsim::roce
