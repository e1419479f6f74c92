#pragma once

#include <rnicsim/roce/transport.hpp>
#include <rnicsim/support/fifo.hpp>

namespace rnicsim::roce {

struct QueuePair;

/// QPs that may have something to send, in turn. Each is listed once; one that turns out to have nothing drops out.
class ReadyList {
public:
    void resize(std::size_t qps) { listed_.resize(qps); }
    bool empty() const { return order_.empty(); }

    void add(QpHandle qp) {
        if (std::exchange(listed_[raw(qp)], 1) == 0) order_.push(qp);
    }
    QpHandle take() {
        listed_[raw(order_.front())] = 0;
        return order_.pop();
    }

private:
    Fifo<QpHandle> order_;
    std::vector<std::uint8_t> listed_;
};

/// Chooses the next packet: acknowledgements and CNPs first, then one packet from each ready QP in turn.
class Arbiter {
public:
    explicit Arbiter(Port& port) : port_(port) {}

    bool next_packet(Time now, OutgoingPacket& packet, bool only_overtaking);

private:
    bool next_overtaking(OutgoingPacket& packet);
    bool take_turn(Time now, QueuePair& qp, OutgoingPacket& packet);
    void pace(Time now, QueuePair& qp, const OutgoingPacket& packet) const;

    Port& port_;
};

} // namespace rnicsim::roce
