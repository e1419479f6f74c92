#pragma once

#include <rnicsim/roce/transport.hpp>

namespace rnicsim::roce {

/// Named as in the counters and hw_counters folders of sysfs; docs/verification/transport.md says what each counts.
struct Counters {
    std::uint64_t port_xmit_packets = 0;
    std::uint64_t port_rcv_packets = 0;
    std::uint64_t xmit_bytes = 0; ///< reported as port_xmit_data, in words of four bytes; like the next
    std::uint64_t rcv_bytes = 0;
    std::uint64_t multicast_xmit_packets = 0;
    std::uint64_t multicast_rcv_packets = 0;
    std::uint64_t port_rcv_errors = 0;
    std::uint64_t port_rcv_constraint_errors = 0;
    std::uint64_t link_downed = 0;
    std::uint64_t rx_icrc_encapsulated = 0;
    std::uint64_t rx_roce_discards = 0;
    std::uint64_t rx_write_requests = 0;
    std::uint64_t rx_read_requests = 0;
    std::uint64_t rx_atomic_requests = 0;
    std::uint64_t duplicate_request = 0;
    std::uint64_t out_of_sequence = 0;
    std::uint64_t out_of_buffer = 0;
    std::uint64_t packet_seq_err = 0;
    std::uint64_t implied_nak_seq_err = 0;
    std::uint64_t local_ack_timeout_err = 0;
    std::uint64_t rnr_nak_retry_err = 0;
    std::uint64_t retransmitted_packets = 0;
    std::uint64_t req_cqe_error = 0;
    std::uint64_t req_cqe_flush_error = 0;
    std::uint64_t req_remote_access_errors = 0;
    std::uint64_t req_remote_invalid_request = 0;
    std::uint64_t req_transport_retries_exceeded = 0;
    std::uint64_t req_rnr_retries_exceeded = 0;
    std::uint64_t resp_cqe_error = 0;
    std::uint64_t resp_cqe_flush_error = 0;
    std::uint64_t resp_local_length_error = 0;
    std::uint64_t resp_remote_access_errors = 0;
    std::uint64_t np_ecn_marked_roce_packets = 0;
    std::uint64_t np_cnp_sent = 0;
    std::uint64_t rp_cnp_handled = 0;
    std::uint64_t rp_cnp_ignored = 0;
    std::uint64_t bad_qkeys = 0; ///< reported among the port's attributes

    void count_sent(ConstBytes frame) {
        ++port_xmit_packets;
        xmit_bytes += frame.size();
    }
    void count_received(ConstBytes frame) {
        ++port_rcv_packets;
        rcv_bytes += frame.size();
    }
    void count_failure(const Completion& completion);
    std::vector<PortCounter> list() const;
};

} // namespace rnicsim::roce
