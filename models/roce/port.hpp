#pragma once

#include <rnicsim/roce/addressing.hpp>
#include <rnicsim/roce/arbiter.hpp>
#include <rnicsim/roce/counters.hpp>
#include <rnicsim/roce/memory_keys.hpp>
#include <rnicsim/roce/queue_pair.hpp>
#include <rnicsim/roce/steering.hpp>
#include <rnicsim/roce/timers.hpp>

#include <map>

namespace rnicsim::roce {

/// What the QPs of a transport share, and the steps that more than one of their parts take.
class Port {
public:
    /// The last acknowledgement of a QP that was reset or destroyed before it could be sent.
    struct PartingAck {
        Packet header;
        QpHandle qp{};
        bool loops_back = false;
    };

    static constexpr std::uint32_t first_qp_number = 17;
    /// A QP number is its handle plus the first number, under four bits that change each time the handle is reused.
    static constexpr std::uint32_t qp_index_bits = 20;
    static constexpr std::uint32_t max_qps = (1U << qp_index_bits) - first_qp_number;

    Transport::Settings settings;
    Environment& environment;
    CongestionControlFactory make_congestion_control;
    bool link_up = true;
    Counters counters;
    Stalls stalls;
    GidTable gids;
    KeyTable keys;
    std::vector<std::unique_ptr<ReceiveQueue>> srqs;
    std::map<Gid, std::vector<QpHandle>> groups;
    FlowTable flows;
    Timers timers;
    ReadyLists ready;
    ReadyList urgent; ///< QPs with a packet that may overtake
    Fifo<PartingAck> parting_acks;

    Port(const Transport::Settings& settings, Environment& environment);

    Outcome<QpNumber> create_qp(const QpSpec& spec);
    /// Drops all that the QP holds and has been told.
    void reset_qp(QueuePair& qp);
    void destroy_qp(QueuePair& qp);

    QueuePair* find_qp(QpHandle handle) const {
        QueuePair* qp = raw(handle) < qps_.size() ? qps_[raw(handle)].get() : nullptr;
        return qp != nullptr && qp->ticket != 0 ? qp : nullptr;
    }
    QueuePair* find_qp(QpNumber number) const {
        const std::uint32_t index = (raw(number) & ((1U << qp_index_bits) - 1)) - first_qp_number;
        QueuePair* qp = find_qp(number == gsi_qp_number ? gsi_ : QpHandle{index});
        return qp != nullptr && qp->number == number ? qp : nullptr;
    }
    ReceiveQueue* find_srq(SrqHandle handle) const {
        return raw(handle) < srqs.size() ? srqs[raw(handle)].get() : nullptr;
    }
    /// Null if the QP's SRQ is gone.
    ReceiveQueue* receive_queue_of(QueuePair& qp) const {
        return qp.spec.srq == no_srq ? &qp.receives : find_srq(qp.spec.srq);
    }
    /// Whether an SRQ's limit is armed, and would be crossed if `taken` more requests were taken.
    bool falls_below_limit(SrqHandle srq, std::uint32_t taken) const {
        const ReceiveQueue* queue = find_srq(srq);
        return queue != nullptr && queue->limit != 0 &&
               queue->requests.size() + environment.unfetched_receives(srq) < std::uint64_t{queue->limit} + taken;
    }
    /// The PD in which a peer's keys are looked up: under XRC, that of the SRQ which its request names.
    PdHandle remote_pd(const QueuePair& qp, SrqHandle srq) const {
        const ReceiveQueue* queue = qp.spec.type == QpType::xrc_receive ? find_srq(srq) : nullptr;
        return queue != nullptr ? queue->pd : qp.spec.pd;
    }
    /// The index of the P_Key under which the QP takes a packet; the table's size if it does not.
    std::size_t match_pkey(const QueuePair& qp, std::uint16_t pkey) const;
    /// Whether a route leads to this port alone. Corrects its destination MAC address if so.
    bool loops_back(Route& route) const;

    /// Starts a packet of a connected QP.
    void address(Packet& header, const QueuePair& qp, PacketOpcode opcode, Psn psn) const;
    /// Writes the frame around `packet.header` and resets the other fields of `packet`.
    void build(OutgoingPacket& packet, std::size_t payload_bytes, QpHandle qp, bool loops_back) const;
    /// Likewise, for a frame that software has written whole.
    static void build_raw(OutgoingPacket& packet, std::size_t bytes, QpHandle qp);
    static void gather(OutgoingPacket& packet, const Placement& placement);
    void write(const Placement& placement, ConstBytes data);
    /// Writes `data` at `offset` of the buffer that `sges` describe.
    Verdict scatter(const SgeList& sges, std::uint64_t offset, ConstBytes data, PdHandle pd);

    /// Completes and removes the oldest send request.
    void complete_send(QueuePair& qp, Status status);
    /// Completes the receive request that the QP holds.
    void complete_receive(QueuePair& qp, Completion completion);
    void flush_sends(QueuePair& qp);
    void flush_receives(QueuePair& qp);
    /// Moves the QP to ERR and flushes it.
    void fail(QueuePair& qp);
    /// Reports the end of a drain, if this is it.
    void check_drained(QueuePair& qp);
    void raise(EventType type, const QueuePair& qp) { environment.raise({type, raw(qp.spec.handle)}); }
    [[gnu::cold]] void diagnose(Violation broken, std::string subject, std::string reaction);

private:
    std::vector<std::unique_ptr<QueuePair>> qps_; ///< by handle; a destroyed one leaves its number behind
    QpHandle gsi_{max_qps};
    std::uint64_t last_ticket_ = 0;
};

} // namespace rnicsim::roce
