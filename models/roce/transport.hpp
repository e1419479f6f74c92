#pragma once

#include <rnicsim/roce/control.hpp>
#include <rnicsim/roce/packet.hpp>

#include <string>

namespace rnicsim::roce {

/// The longest frame that a transport builds: an MTU of 4096 and every header, without the Ethernet FCS.
inline constexpr std::size_t max_frame_bytes = 4224;

struct Extent {
    BusAddress address{};
    std::uint32_t length = 0;
};

/// A packet on its way out: its headers are written, its payload is still in host memory. Used again and again.
struct OutgoingPacket {
    Bytes frame;                    ///< in: room for max_frame_bytes; out: cut to the frame's length
    std::size_t payload_offset = 0; ///< where in the frame the gathered bytes go
    std::vector<Extent> gather;     ///< physically contiguous pieces are merged; empty for inline data
    Packet header;
    QpHandle qp{};
    std::uint64_t request_id = 0;
    bool may_overtake = false; ///< an ACK, NAK or CNP that need not wait for packets which were taken earlier
    bool to_wire = true;
    bool to_self = false; ///< addressed to this adapter, or to a multicast group
};

/// What a received packet needs from host memory before it can be processed.
struct Prerequisites {
    std::vector<QpHandle> starved_qps; ///< it would take a receive request from these (or their SRQs), which have none
    std::optional<BusAddress> atomic_target; ///< it is a new, valid atomic on these 8 bytes
};

/// The transport's way to host memory and to its owner's attention.
class Environment : public ResultSink {
public:
    /// A posted write. `data` lies within the frame being received, or is a few bytes that must be copied at once.
    virtual void write_memory(BusAddress address, ConstBytes data) = 0;
};

struct PortCounter {
    std::string_view name; ///< as in Linux's sysfs
    std::uint64_t value = 0;
};

/// The RoCE transport of one port: a state machine with no clock and no I/O of its own. After any call, its owner
/// takes packets until there is none, and calls advance() again no later than next_deadline().
class Transport : public Control, public WorkSink {
public:
    struct Settings {
        MacAddress mac{};
        BitRate line_rate = gigabits_per_second(100);
        std::uint16_t port_mtu = 4096;
        std::string congestion_control = "none";
    };

    Transport(const Settings& settings, Environment& environment);

    void set_mac(const MacAddress& mac);
    /// Raises the port event on a change.
    void set_link_up(bool up);

    /// Chooses the next packet, if one may go now. Several may be taken before the first is finished.
    bool next_packet(Time now, OutgoingPacket& packet, bool only_overtaking);
    /// Seals a packet whose payload is in place, and says whether to send it: not when `gathered` is false (the QP
    /// then fails). Packets are finished in the order taken, except those that may overtake.
    bool finish_packet(Time now, OutgoingPacket& packet, bool gathered);

    /// Parses and checks a frame. A bad or foreign one is counted and yields nothing. The packet points into `frame`.
    std::optional<Packet> admit(ConstBytes frame);
    /// Fills `needs` and says whether there are any. Changes nothing.
    bool prerequisites(const Packet& packet, Prerequisites& needs) const;
    /// `atomic_operand` is the content of the atomic target; empty if reading it failed or there is none.
    void receive(Time now, const Packet& packet, std::optional<std::uint64_t> atomic_operand);

    /// When a timer runs out or a paced QP may send again. May be early, never late.
    Time next_deadline() const;
    void advance(Time now);

    std::vector<PortCounter> counters() const;
};

} // namespace rnicsim::roce
