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
        return true;
    }
    while (!port_.urgent.empty()) {
        QueuePair* qp = port_.find_qp(port_.urgent.take());
        if (qp == nullptr) continue;
        Replier replier{port_, *qp};
        const bool taken = replier.next_overtaking(packet);
        replier.schedule();
        if (taken) return true;
    }
    return false;
}

bool Arbiter::take_turn(Time now, QueuePair& qp, OutgoingPacket& packet) {
    if (qp.congestion && now < qp.paced_until) {
        port_.timers.wake_by(qp.paced_until, qp.spec.handle, TimerKind::pacing);
        return false;
    }
    Replier replier{port_, qp};
    Requester requester{port_, qp};
    const bool responses_first = qp.replies.has_turn = !qp.replies.has_turn;
    const bool taken = (responses_first && replier.next_packet(packet)) || requester.next_packet(packet) ||
                       (!responses_first && replier.next_packet(packet));
    if (taken && qp.congestion) pace(now, qp, packet.frame.size());
    return taken;
}

void Arbiter::pace(Time now, QueuePair& qp, std::size_t bytes) const {
    constexpr std::size_t ethernet_overhead = 24; // preamble, FCS and the gap between frames
    constexpr double slowest = 1e3;               // keeps the arithmetic sound whatever an algorithm returns
    const BitRate rate{std::max(slowest, qp.congestion->on_send(now, bytes).bits_per_second)};
    if (rate.bits_per_second >= port_.settings.line_rate.bits_per_second) return;
    // A packet that had to wait for its turn does not put off the next, but an idle QP saves up for only one.
    const Duration gap = rate.time_for(bytes + ethernet_overhead);
    qp.paced_until = std::max(qp.paced_until + gap, now);
}

} // namespace rnicsim::roce
