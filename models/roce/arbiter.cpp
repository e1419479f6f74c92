#include <rnicsim/roce/replier.hpp>
#include <rnicsim/roce/requester.hpp>

namespace rnicsim::roce {

bool Arbiter::next_packet(Time now, OutgoingPacket& packet, bool only_overtaking) {
    if (next_overtaking(packet)) return true;
    if (only_overtaking) return false;
    while (!port_.ready.empty()) {
        QueuePair* qp = port_.find_qp(port_.ready.take());
        if (qp == nullptr) continue;
        if (take_turn(now, *qp, packet)) {
            if (qp->send.cursor < qp->send.requests.size()) port_.ready.add(qp->spec.handle);
            Replier{port_, *qp}.schedule();
            packet.priority = port_.ready.priority_of(qp->spec.handle);
            return true;
        }
        // A failed response leaves a NAK behind.
        if (next_overtaking(packet)) return true;
    }
    return false;
}

bool Arbiter::next_overtaking(OutgoingPacket& packet) {
    if (!port_.parting_acks.empty()) {
        const Port::PartingAck parting = port_.parting_acks.pop();
        packet.header = parting.header;
        port_.build(packet, 0, parting.qp, parting.loops_back);
        packet.may_overtake = true;
        packet.priority = parting.header.route.priority();
        return true;
    }
    while (!port_.urgent.empty()) {
        QueuePair* qp = port_.find_qp(port_.urgent.take());
        if (qp == nullptr) continue;
        Replier replier{port_, *qp};
        const bool taken = replier.next_overtaking(packet);
        replier.schedule();
        packet.priority = port_.ready.priority_of(qp->spec.handle);
        if (taken) return true;
    }
    return false;
}

bool Arbiter::take_turn(Time now, QueuePair& qp, OutgoingPacket& packet) {
    port_.stalls.end(qp.spec.handle, now);
    if (now < qp.paced_until) {
        port_.stalls.begin(Stall::pacing, qp.spec.handle, now);
        port_.timers.wake_by(qp.paced_until, qp.spec.handle, TimerKind::pacing);
        return false;
    }
    Replier replier{port_, qp};
    Requester requester{port_, qp};
    const bool responses_first = qp.replies.has_turn = !qp.replies.has_turn;
    const bool taken = (responses_first && replier.next_packet(packet)) || requester.next_packet(packet) ||
                       (!responses_first && replier.next_packet(packet));
    if (taken && (qp.congestion || packet.header.route.static_rate != StaticRate::port)) pace(now, qp, packet);
    if (!taken && requester.waits_for_reads()) port_.stalls.begin(Stall::outstanding_reads, qp.spec.handle, now);
    if (!taken && qp.send.rnr_deadline != never) port_.stalls.begin(Stall::receiver_not_ready, qp.spec.handle, now);
    return taken;
}

void Arbiter::pace(Time now, QueuePair& qp, const OutgoingPacket& packet) const {
    constexpr std::size_t ethernet_overhead = 24; // preamble, FCS and the gap between frames
    constexpr double slowest = 1e3;               // keeps the arithmetic sound whatever an algorithm returns
    const std::size_t bytes = packet.frame.size() + ethernet_overhead;
    const BitRate line = port_.settings.line_rate;
    const Time due = qp.paced_until;
    // A packet that had to wait for its turn does not put off the next, but an idle QP saves up only `credit`.
    const auto space = [&](BitRate rate, Duration credit) {
        if (rate.bits_per_second >= line.bits_per_second) return;
        qp.paced_until = std::max(qp.paced_until, std::max(due, now - credit) + rate.time_for(bytes));
    };
    if (qp.congestion) {
        const BitRate rate{std::max(slowest, qp.congestion->on_send(now, packet.frame.size()).bits_per_second)};
        space(rate, rate.time_for(bytes));
    }
    if (const StaticRate limit = packet.header.route.static_rate; limit != StaticRate::port)
        space(bit_rate_of(limit), line.time_for(bytes));
}

} // namespace rnicsim::roce
