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

/// A ReadyList for each priority. Datagram QPs, whose packets choose their own, are listed under the lowest.
class ReadyLists {
public:
    unsigned held = 0; ///< a bit for each priority that may not send

    void resize(std::size_t qps) { qps_.resize(qps); }
    void set_priority(QpHandle qp, std::uint8_t priority) { qps_[raw(qp)].priority = priority % priorities; }
    std::uint8_t priority_of(QpHandle qp) const { return qps_[raw(qp)].priority; }
    /// Held priorities count as empty.
    bool empty() const { return (occupied_ & ~held) == 0; }

    void add(QpHandle qp) {
        Entry& entry = qps_[raw(qp)];
        if (std::exchange(entry.listed, true)) return;
        orders_[entry.priority].push(qp);
        occupied_ |= 1U << entry.priority;
    }
    /// From the highest priority that is not held.
    QpHandle take() {
        const unsigned priority = std::bit_width(occupied_ & ~held) - 1;
        const QpHandle qp = orders_[priority].pop();
        if (orders_[priority].empty()) occupied_ &= ~(1U << priority);
        qps_[raw(qp)].listed = false;
        return qp;
    }

private:
    static constexpr unsigned priorities = 8;
    struct Entry {
        bool listed = false;
        std::uint8_t priority = 0;
    };

    unsigned occupied_ = 0;
    std::vector<Entry> qps_;
    std::array<Fifo<QpHandle>, priorities> orders_;
};

/// Chooses the next packet: acknowledgements and CNPs first, then one packet from each ready QP of the highest
/// priority in turn.
class Arbiter {
public:
    explicit Arbiter(PortContext& port) : port_(port) {}

    bool next_packet(Time now, OutgoingPacket& packet, bool only_overtaking);
    /// Tells the QP that its packet has its payload, and seals the frame. False if it is not to be sent.
    bool finish_packet(Time now, OutgoingPacket& packet, bool gathered);

private:
    bool next_overtaking(OutgoingPacket& packet);
    bool take_turn(Time now, QueuePair& qp, OutgoingPacket& packet);
    [[gnu::noinline]] void pace(Time now, QueuePair& qp, const OutgoingPacket& packet) const;

    PortContext& port_;
};

} // namespace rnicsim::roce
