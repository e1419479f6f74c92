#pragma once

#include <rnicsim/roce/port.hpp>

namespace rnicsim::roce {

/// Sends what the responder owes, in PSN order: READ and atomic responses, then one ACK or NAK for all since. And CNPs.
class Replier {
public:
    Replier(Port& port, QueuePair& qp) : port_(port), qp_(qp), replies_(qp.replies) {}

    /// Queues an ACK for all that has arrived, or a NAK for the expected PSN.
    void acknowledge(Syndrome syndrome);
    /// Queues a fatal NAK and fails the QP.
    void refuse(Syndrome syndrome, Psn psn);
    /// Whether another READ or atomic fits within max_dest_rd_atomic.
    bool has_room() const;
    /// Queues the response to a new READ or atomic. `original` is what an atomic found.
    void answer(const Packet& request, std::uint64_t original);
    /// Queues the response to a duplicate READ or atomic, if it is one that is remembered.
    void answer_again(const Packet& request);
    void notify_congestion(Time now);
    void cancel_fetches();
    /// Hands the port an acknowledgement that would otherwise vanish with the QP's state.
    void part();

    /// Puts the QP on the list from which its next reply is to be taken.
    void schedule();
    bool next_overtaking(OutgoingPacket& packet);
    bool next_packet(OutgoingPacket& packet);
    bool finish_packet(const OutgoingPacket& packet, bool gathered);

private:
    bool owes_response() const { return replies_.pending_fetches != 0 || replies_.ack; }
    bool response_may_overtake();
    Fetch& oldest_pending();
    void start(Fetch& fetch, const Packet& request);
    void finish(Fetch& fetch);
    void address_ack(Packet& header, Operation operation, Psn psn) const;
    void take_ack(Packet& header);
    void take_short_response(OutgoingPacket& packet);
    bool take_read_response(Fetch& fetch, OutgoingPacket& packet);
    void abort_read(Psn psn, Syndrome syndrome, EventType event, Violation broken);

    Port& port_;
    QueuePair& qp_;
    ReplyState& replies_;
};

} // namespace rnicsim::roce
