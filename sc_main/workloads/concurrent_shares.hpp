#pragma once

#include <rnicsim/system/split/lockstep.hpp>
#include <rnicsim/tlm/scheduler.hpp>

namespace rnicsim {

/// How many bytes of each flow had reached their destination when the first flow had arrived whole. A packet counts
/// in proportion to the time since the one before it.
class ConcurrentShares {
public:
    ConcurrentShares(std::size_t flows, split::Lockstep* lockstep);

    /// The flows start.
    void begin(Time at) { start_ = at; }
    void note_packet(std::uint32_t flow, std::size_t bytes);
    void note_arrival(Time at);
    /// After the simulation; 0 for a flow whose destination is on another rank.
    double bytes_of(std::uint32_t flow);

private:
    struct Packet {
        Time at{};
        std::uint32_t flow = 0;
        std::uint32_t bytes = 0;
    };
    struct Share {
        double bytes = 0;
        Time counted_until{};
    };

    void count_packets_before(Time time);

    std::vector<Share> shares_;
    Fifo<Packet> recent_; ///< which a flow to another host may yet turn out to have arrived before
    Time start_{};
    Time first_arrival_ = never;
    split::Broadcast<Time> arrivals_;
};

} // namespace rnicsim
