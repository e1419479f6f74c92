/// The state of a queue pair. Requester, Completer, Responder, ReceiveConsumer and ResponseSender are its behaviour.
#pragma once

#include <rnicsim/roce/congestion_window.hpp>
#include <rnicsim/roce/receive_queue.hpp>
#include <rnicsim/roce/selective_state.hpp>

namespace rnicsim::roce {

inline constexpr std::uint32_t gsi_qkey = 0x80010000;

/// Sequence numbers are counted here in 64 bits, so that they compare plainly. The wire shows the lowest 24.
struct SendQueue {
    Fifo<SendWork> requests;             ///< posted and not yet completed
    std::uint32_t completed = 0;         ///< how many came before the first of them
    std::uint32_t started = 0;           ///< how many of them have their PSNs
    std::uint32_t cursor = 0;            ///< which of them to send from
    std::uint32_t outstanding_reads = 0; ///< started READs and atomics
    std::uint64_t unacked_psn = 0;       ///< the oldest not acknowledged
    std::uint64_t next_psn = 0;          ///< to be sent next; steps back for a retry
    std::uint64_t unsent_psn = 0;        ///< the first that was never sent
    std::uint64_t awaited_psn = 0;       ///< an answer was asked for on all before this
    std::uint64_t timed_psn = 0;         ///< its acknowledgement ends the round trip that began at `timed_since`
    Time timed_since = never;
    Time ack_timer_started{};
    Time ack_deadline = never;
    Time counted_deadline = never; ///< an `ack_deadline` before this is that of an early retry
    Time rnr_deadline = never;
    std::uint8_t early_retries = 0; ///< within the present time-out
    std::uint8_t retries = 0;       ///< used since the last progress, like the next
    std::uint8_t rnr_retries = 0;
    static constexpr std::uint8_t no_ack_bound = 31;
    std::uint8_t log_ack_interval = no_ack_bound; ///< the driver's bound on `ack_request_interval`
    bool repairing_gap = false;                   ///< has gone back for a gap, so further signs of it are no news
    bool repeats_for_rnr = false;                 ///< it last went back for an RNR NAK, not for a loss

    /// Which of the started requests has this PSN, which must have been sent and not be acknowledged.
    std::uint32_t position_of(std::uint64_t psn) const {
        std::uint32_t low = 0;
        for (std::uint32_t high = started - 1; low < high;) {
            const std::uint32_t middle = (low + high) / 2;
            requests[middle].end_psn <= psn ? low = middle + 1 : high = middle;
        }
        return low;
    }
    /// An answer to what is sent twice times nothing.
    void stop_timing() {
        timed_since = never;
        timed_psn = unsent_psn;
    }
};

/// One of a QP's max_dest_rd_atomic responder resources: a READ or atomic, kept in case it is asked for again.
struct ResponderResource {
    Psn first_psn;
    std::uint32_t packets = 0;
    std::uint32_t msn = 0;
    bool is_atomic = false;
    bool answered = false; ///< in full, at least once
    bool pending = false;  ///< the fields below say what is left to send
    bool at_start = false;
    Psn next_psn;
    MemoryKey key{};
    PdHandle pd{};
    std::uint32_t bytes_left = 0;
    std::uint64_t address = 0;
    std::uint64_t original = 0; ///< an atomic's result
};

struct InboundState {
    Psn expected_psn;
    std::uint32_t msn = 0;
    PacketKind open_message = PacketKind::unknown; ///< the kind of one that has begun and not ended
    bool nak_sent = false;                         ///< for the expected PSN; later packets are dropped in silence
    bool established = false;
    std::uint32_t received_bytes = 0; ///< of the open message
    MemoryKey write_key{};
    std::uint32_t write_length = 0;
    std::uint64_t write_address = 0;
};

/// The receive request that an arriving message is filling.
struct CurrentReceive {
    bool held = false;
    ReceiveWork work;
};

/// What the responder owes its peer.
struct ResponseState {
    Fifo<ResponderResource> resources;
    std::uint32_t pending_resources = 0;
    std::uint32_t unfinished = 0; ///< responses that were taken and that nothing may overtake
    std::optional<Syndrome> ack;  ///< to follow the pending responses; a newer one replaces it
    Psn fatal_psn;                ///< what a fatal NAK names
    bool cnp_pending = false;
    bool cnp_deferred = false;          ///< until `next_cnp`
    bool has_turn = false;              ///< responses and requests alternate
    std::optional<Telemetry> telemetry; ///< of the latest request
    Time next_cnp{};
};

struct QueuePair {
    QpSpec spec; ///< the SRQ of an XRC receive QP is that of its latest message
    QpNumber number{};
    /// Changes on reset and destruction, so that packets taken earlier are known to be stale. 0: no such QP.
    std::uint64_t epoch = 0;
    QpAttributes attributes;
    Route route;
    bool loops_back = false;
    Service service{};
    SendQueue send;
    ReceiveQueue receives;
    InboundState inbound;
    CurrentReceive current_receive;
    ResponseState responses;
    std::unique_ptr<CongestionControl> congestion;
    std::unique_ptr<CongestionWindow> window;  ///< if the QP is reliable and its algorithm has one
    std::unique_ptr<SelectiveState> selective; ///< null under go-back-N
    Time paced_until{};

    QpState state() const { return attributes.state; }
    bool is_reliable() const { return spec.type == QpType::rc || is_xrc(spec.type); }
    bool is_raw() const { return spec.type == QpType::raw_packet; }
    bool is_datagram() const { return spec.type == QpType::ud || spec.type == QpType::gsi; }
    bool can_receive() const { return state() >= QpState::rtr && state() != QpState::error; }
    Service standard_service() const {
        if (is_reliable()) return spec.type == QpType::rc ? Service::rc : Service::xrc;
        return spec.type == QpType::uc ? Service::uc : Service::ud;
    }
    /// Under selective repeat, tells the answers to this QP's requests from those to an earlier connection's.
    std::uint32_t connection() const { return epoch & 0xffffff; }
    std::uint32_t qkey() const { return spec.type == QpType::gsi ? gsi_qkey : attributes.qkey; }
    /// Null where packets are placed in order, like the next.
    OverlapGuard* request_guard() const { return selective ? &selective->placed_requests : nullptr; }
    OverlapGuard* response_guard() const { return selective ? &selective->placed_responses : nullptr; }
    /// How many packets carry `bytes` on this connection.
    std::uint32_t packets_for(std::uint32_t bytes) const {
        return bytes == 0 ? 1 : ((bytes - 1) >> std::countr_zero(attributes.path_mtu)) + 1;
    }
};

} // namespace rnicsim::roce
