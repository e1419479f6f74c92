#include <roce_rig/rig.hpp>

#include <stdexcept>

namespace rnicsim::rig {

QpAttributes permissive_attributes() {
    return {
        .access = rights::remote, .timeout = 6, .min_rnr_timer = 1, .max_reads_outgoing = 4, .max_reads_incoming = 4};
}

void Rig::aim(Node& node, Qp qp, const Node& peer, Qp peer_qp, QpAttributes attributes) {
    if (attributes.address.destination == Gid{}) attributes.address.destination = peer.gid;
    attributes.address.destination_mac = peer.mac;
    attributes.destination_qp = peer_qp.number;
    attributes.state = QpState::rtr;
    if (node.transport.modify_qp(qp.handle, ~0U, attributes) != Error::none)
        throw std::logic_error("the QP's attributes were refused");
    node.move(qp, QpState::rts);
}

void Rig::connect(Qp at_a, Qp at_b, const QpAttributes& attributes) {
    QpAttributes mirrored = attributes;
    std::swap(mirrored.send_psn, mirrored.receive_psn);
    aim(a, at_a, b, at_b, attributes);
    aim(b, at_b, a, at_a, mirrored);
}

Time Rig::serve(Node& node, Node& peer, Time& busy_until) {
    node.transport.advance(now);
    while (node.unfinished() < pipeline_depth && node.take(now)) {
    }
    if (node.unfinished() == 0) return node.transport.next_deadline();
    if (now < busy_until) return std::min(busy_until, node.transport.next_deadline());
    if (std::optional<Frame> frame = node.finish(now)) {
        busy_until = now + gigabits_per_second(100).time_for(frame->bytes.size() + 24);
        for (const Duration extra : fate ? fate(*frame) : std::vector<Duration>{0ns})
            in_flight_.emplace(busy_until + link_delay + extra, Arrival{&peer, frame->bytes});
    }
    return now;
}

void Rig::run(Duration duration) {
    const Time end = now + duration;
    while (true) {
        while (!in_flight_.empty() && in_flight_.begin()->first <= now) {
            const Arrival arrival = std::move(in_flight_.extract(in_flight_.begin()).mapped());
            arrival.node->capture.push_back({now, arrival.bytes});
            arrival.node->deliver(now, arrival.bytes);
        }
        Time next = serve(a, b, a_busy_until_);
        next = std::min(next, serve(b, a, b_busy_until_));
        if (!in_flight_.empty()) next = std::min(next, in_flight_.begin()->first);
        if (next == never) return;
        now = std::min(next, end);
        if (next > end) return;
    }
}

} // namespace rnicsim::rig
