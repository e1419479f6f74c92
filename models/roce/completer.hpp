#pragma once

#include <rnicsim/roce/port_context.hpp>

namespace rnicsim::roce {

/// Takes the answers to a QP's requests, completes them in order, and goes back when an answer is missing.
class Completer {
public:
    Completer(PortContext& port, QueuePair& qp) : port_(port), qp_(qp), send_(qp.send) {}

    void receive(Time now, const Packet& packet);
    /// A packet has left that asks for an answer to all PSNs before `end_psn`.
    void await(Time now, std::uint64_t end_psn);
    /// All PSNs before `end_psn` have left, and no answer is due.
    void sent_unreliably(std::uint64_t end_psn);
    /// Completes the oldest requests as far as their outcome is known.
    void retire();
    void check_ack_timer(Time now);
    void check_rnr_timer(Time now);

    /// All PSNs before `end_psn` have had their answers.
    void progress(Time now, std::uint64_t end_psn);
    /// It names the oldest PSN.
    void take_rnr_nak(Time now, Syndrome syndrome);
    /// Checks the response for one of a request's PSNs, and writes its data. Marks the request if either fails.
    bool place_response(SendWork& work, std::uint64_t psn, const Packet& packet);
    /// What a fatal NAK makes of the request that it names.
    static Status status_for(Syndrome syndrome);
    /// Fails the oldest request.
    [[gnu::cold, gnu::noinline]] void fail(Status status, Violation broken);

private:
    bool acknowledge(Time now, std::uint64_t end_psn);
    [[gnu::noinline]] void take_nak(Time now, Syndrome syndrome);
    [[gnu::noinline]] void take_data(Time now, const Packet& packet);
    Verdict check_response(const SendWork& work, std::uint64_t psn, const Packet& packet) const;
    [[gnu::noinline]] void repair_gap(Time now, std::uint64_t& counter);
    void retry(Time now);
    void send_again(Time now);
    void go_back();
    void restart_ack_timer(Time now);
    bool follows_time_out() const { return send_.retries != 0 && !send_.repairing_gap; }
    Time ack_deadline_from(Time now) const;
    Time early_deadline_from(Time now) const;
    [[gnu::cold, gnu::noinline]] void fail(Status status);

    PortContext& port_;
    QueuePair& qp_;
    SendQueue& send_;
};

} // namespace rnicsim::roce
