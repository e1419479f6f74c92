#pragma once

#include <rnicsim/roce/control.hpp>
#include <rnicsim/roce/packet.hpp>
#include <rnicsim/roce/stalls.hpp>

#include <memory>
#include <string>

namespace rnicsim::roce {

/// The longest frame that a transport builds: an MTU of 4096 and every header, without the Ethernet FCS.
inline constexpr std::size_t max_frame_bytes = 4224;

/// The payload of a train (see trains.hpp) must fit into one IP packet.
inline constexpr std::uint32_t longest_train = 60 * 1024;
inline constexpr std::uint32_t most_packets_in_train = 16;

/// In place of the QP that has sent a frame.
inline constexpr QpHandle from_wire{0xffffffff};

struct Extent {
    BusAddress address{};
    std::uint32_t length = 0;
};

/// A packet on its way out: its headers are written, its payload is still in host memory. Used again and again.
struct OutgoingPacket {
    Bytes frame;                    ///< in: room for max_frame_bytes, and for a train; out: cut to the frame's length
    std::uint32_t count = 1;        ///< of the packets that it stands for; more than one make a train
    std::size_t payload_offset = 0; ///< where in the frame the gathered bytes go
    std::size_t inline_bytes = 0;   ///< of an inline prefix: they are in place, and the gathered ones follow them
    std::vector<Extent> gather;     ///< physically contiguous pieces are merged; empty for inline data
    Packet header;
    QpHandle qp{};
    std::uint64_t request_id = 0;
    std::uint8_t priority = 0; ///< of its QP
    bool may_overtake = false; ///< an ACK, NAK or CNP that need not wait for packets which were taken earlier
    bool to_wire = true;
    bool to_self = false;       ///< addressed to this adapter, or to a multicast group
    std::uint64_t epoch = 0;    ///< the transport's own: tells at finish_packet() whether the QP is still the same
    std::uint32_t sequence = 0; ///< the transport's own: which of the QP's requests this belongs to
    /// The transport's own: what is left to do to a raw packet QP's frame.
    struct Segment {
        FrameOffloads offloads;
        std::uint32_t index = 0;
        std::uint16_t unpadded_bytes = 0;
        bool last = false;
    } segment;
};

/// What a received packet needs from host memory before it can be processed.
struct Prerequisites {
    std::vector<QpHandle> starved_qps; ///< it would take a receive request from these (or their SRQs), which have none
    std::optional<SrqHandle> starved_srq;    ///< likewise, for an XRC packet
    std::optional<SrqHandle> low_srq;        ///< it would take this SRQ below its limit, unless more has been posted
    std::optional<BusAddress> atomic_target; ///< it is a new, valid atomic on these 8 bytes
    QpHandle atomic_qp{};                    ///< and for this QP
};

/// A request that came early under selective repeat, and whose turn has come.
struct ReleasedPacket {
    Packet packet;
    std::array<std::uint8_t, 4096> room; ///< for its payload
};

/// The transport's way to host memory and to its owner's attention.
class Environment : public ResultSink {
public:
    /// A posted write. `data` lies within the frame being received, or else must be copied at once.
    virtual void write_memory(BusAddress address, ConstBytes data) = 0;
    /// In place of a write: a later packet has come first, and has written to the same place.
    virtual void skip_write(std::size_t /*bytes*/) {}
    /// Requests that software has posted to the SRQ, but that the transport has yet to be given. Its limit counts them.
    virtual std::uint64_t unfetched_receives(SrqHandle /*srq*/) const { return 0; }
};

/// Where a QP stands, for whoever watches it.
struct QpProgress {
    QpState state{};
    Psn unacked_psn;
    Psn unsent_psn; ///< no packet has been made for it yet
    Psn expected_psn;
    std::uint32_t msn = 0;
    std::uint32_t outstanding_reads = 0;
    std::uint32_t receives = 0; ///< that a message could take now, its SRQ's if it has one
    std::uint8_t retries = 0;   ///< used since the last progress, like the next
    std::uint8_t rnr_retries = 0;
    bool ack_timer = false; ///< whether it runs, like the next
    bool rnr_timer = false;
    bool nak_sent = false; ///< so that later PSNs than the expected one are dropped in silence
};

struct PortCounter {
    std::string_view name; ///< as in Linux's sysfs
    std::uint64_t value = 0;
};

/// DCQCN's constants. The defaults are those of Zhu et al., SIGCOMM 2015.
struct DcqcnSettings {
    double gain = 1.0 / 256; ///< g: the weight of one period in alpha, the estimate of congestion
    double initial_alpha = 1;
    Duration alpha_period = 55us;
    Duration increase_period = 55us;
    std::uint64_t increase_bytes = 10'000'000;
    std::uint32_t fast_recovery_steps = 5;
    BitRate additive_increase = gigabits_per_second(0.04);
    BitRate hyper_increase = gigabits_per_second(0.4);
    BitRate minimum_rate = gigabits_per_second(0.01);
    // NVIDIA's additions. Its adapters have false and 4 us.
    bool clamp_tgt_rate = true;
    Duration rate_reduce_monitor_period = 0us;
};

/// Swift's constants (Kumar et al., SIGCOMM 2020). Windows are in packets of the port's MTU.
struct SwiftSettings {
    Duration base_target = 20us; ///< beyond Settings::idle_round_trip
    Duration flow_scaling_range = 100us;
    double flow_scaling_min_window = 0.1;
    double flow_scaling_max_window = 100;
    double additive_increase = 0.5;
    double beta = 0.8;
    double max_decrease = 0.5;
    double min_window = 0.001;
};

/// HPCC's constants (Li et al., SIGCOMM 2019).
struct HpccSettings {
    Duration base_round_trip = 12us; ///< T
    double target_load = 0.95;       ///< eta
    std::uint32_t max_stage = 5;
    double additive_increase = 0.002; ///< as a share of the line rate
};

/// The constants of selective repeat. The time-outs are those of IRN (Mittal et al., SIGCOMM 2018).
struct SelectiveSettings {
    std::optional<std::uint64_t> max_in_flight; ///< bytes; by default it follows from the idle round trip
    std::uint32_t bitmap = 4096;                ///< packets
    std::uint64_t ordered_bytes = 64;
    Duration reorder_time = 20us;
    double reorder_factor = 2;
    Duration low_timeout = 100us;
    Duration high_timeout = 320us;
    std::uint32_t low_timeout_packets = 3;
};

/// How a real adapter's ACK timer departs from a QP's `timeout` and `retry_count`. By default it does not.
struct AckTimerSettings {
    std::uint32_t floor = 0; ///< the least `timeout` that the firmware lets count; 0 for none
    bool coarse = false;     ///< it runs out only on the ticks of a clock whose period is the time-out
    /// Go-back-N sends again after this long, then twice as long, and so on, using no retry; 0 for never.
    Duration early_retry{};
    // These two apply only with a floor.
    std::uint32_t floor_backoff = 1;     ///< how many time-outs the wait after a time-out lasts
    bool floor_counts_first_try = false; ///< `retry_count` time-outs end the QP, and not one more

    /// The time-out of a QP whose attribute is other than 0.
    Duration timeout_for(std::uint8_t attribute) const {
        return ack_timeout(std::max(attribute, static_cast<std::uint8_t>(floor)));
    }
};

/// For two transports that are joined by a faultless link, on which nobody looks.
struct TrainSettings {
    std::uint32_t bytes = 0;     ///< the most payload in one; 0 for no trains
    std::uint32_t least_mtu = 0; ///< shorter packets each need their own time in the pipelines
};

/// The values that Settings::congestion_control may take.
std::vector<std::string_view> congestion_control_names();
/// The values that Settings::recovery may take.
std::vector<std::string_view> recovery_names();

class PortContext;

/// The RoCE transport of one port: a state machine with no clock and no I/O of its own. After any call, its owner
/// takes packets until there is none, and calls advance() again no later than next_deadline().
class Transport : public Control, public WorkSink {
public:
    struct Settings {
        MacAddress mac{};
        BitRate line_rate = gigabits_per_second(100);
        std::uint16_t port_mtu = 4096;
        std::string congestion_control = "none";
        DcqcnSettings dcqcn;
        Duration cnp_interval = 50us;                      ///< the least time between two CNPs of one QP
        std::uint8_t cnp_traffic_class = 48 << 2;          ///< DSCP 48, which is priority 6
        std::uint32_t ack_request_interval = 16;           ///< packets, within a long message
        std::vector<std::uint16_t> pkeys = {default_pkey}; ///< the P_Key table
        bool icrc = true;                                  ///< off: neither computed nor verified
        bool deferred_cnp = true;                          ///< marks within `cnp_interval` get a CNP when it ends
        SwiftSettings swift;
        HpccSettings hpcc;
        std::string recovery = "go-back-n";
        SelectiveSettings selective;
        Duration idle_round_trip{}; ///< over the links and switches of the fabric's longest route
        AckTimerSettings ack_timer;
        TrainSettings trains;
    };

    /// Throws std::invalid_argument for a setting that makes no sense. The link starts up.
    Transport(const Settings& settings, Environment& environment);
    ~Transport() override;

    void set_mac(const MacAddress& mac);
    /// Raises the port event on a change.
    void set_link_up(bool up);

    /// QPs of these priorities, a bit each, send only packets that may overtake.
    void hold_priorities(unsigned bits);
    /// False only if next_packet() would find none.
    bool may_have_packet(bool only_overtaking) const;
    /// Chooses the next packet, if one may go now. Several may be taken before the first is finished.
    bool next_packet(Time now, OutgoingPacket& packet, bool only_overtaking);
    /// Seals a packet whose payload is in place, and says whether to send it: not when `gathered` is false (the QP
    /// then fails). Packets are finished in the order taken, except those that may overtake.
    bool finish_packet(Time now, OutgoingPacket& packet, bool gathered);

    /// Parses and checks a frame. A bad or foreign one is counted and yields nothing. The packet points into `frame`.
    /// The `sender` of a frame that has looped back is its QP.
    std::optional<Packet> admit(ConstBytes frame, QpHandle sender = from_wire);
    /// Likewise, into a packet of the caller's.
    bool admit(ConstBytes frame, Packet& packet, QpHandle sender = from_wire);
    /// Fills `needs` and says whether there are any. Changes nothing.
    bool prerequisites(const Packet& packet, Prerequisites& needs) const;
    /// `atomic_operand` is the content of the atomic target; empty if reading it failed or there is none.
    /// True if a packet has become due for release(), as none does under go-back-N.
    bool receive(Time now, const Packet& packet, std::optional<std::uint64_t> atomic_operand);
    /// Gives that packet, unless its QP has gone. It is treated like one that has been admitted, and before any other.
    bool release(ReleasedPacket& released);

    /// In place of receive(): answers the request that a reliable QP expects next with this NAK, whatever it holds.
    void decline(QpHandle qp, Syndrome syndrome);

    /// When a timer runs out or a paced QP may send again. May be early, never late.
    Time next_deadline() const;
    void advance(Time now);

    std::vector<PortCounter> counters() const;
    const Stalls& stalls() const;
    /// All zero for a QP that does not exist.
    QpProgress progress_of(QpHandle qp) const;
    /// Gives a new region a key of the owner's choice. Call it for every region or for none. False if the key's upper
    /// 24 bits are another's.
    bool rename_region(MrHandle mr, MemoryKey key);

    /// Also sizes the GID table.
    Capabilities limit(const Capabilities& wanted) override;
    PortAttributes query_port() const override;
    std::uint16_t query_pkey(std::uint16_t index) const override;
    Error set_gid(std::uint32_t index, const std::optional<GidEntry>& entry) override;
    void set_gid_mac(std::uint32_t index, const MacAddress& mac) override;
    Error create_pd(PdHandle pd) override;
    void destroy_pd(PdHandle pd) override;
    Error create_cq(CqHandle cq, std::uint32_t entries) override;
    void destroy_cq(CqHandle cq) override;
    Outcome<RegionKeys> create_region(MrHandle mr, RegionSpec spec) override;
    Error change_region(MrHandle mr, RegionChange change) override;
    Error destroy_region(MrHandle mr) override;
    Outcome<MemoryKey> create_key(MrHandle mr, const KeySpec& spec, Verdict& flaw) override;
    std::uint32_t keys_in(PdHandle pd) const override;
    Outcome<MemoryKey> create_window(MwHandle mw, PdHandle pd, WindowType type) override;
    void destroy_window(MwHandle mw) override;
    Error create_srq(const SrqSpec& spec) override;
    Error set_srq_limit(SrqHandle srq, std::uint32_t limit) override;
    std::uint32_t srq_limit(SrqHandle srq) const override;
    void destroy_srq(SrqHandle srq) override;
    Outcome<QpNumber> create_qp(const QpSpec& spec) override;
    void bound_ack_requests(QpHandle qp, std::uint8_t log_packets) override;
    Error modify_qp(QpHandle qp, std::uint32_t mask, const QpAttributes& attributes) override;
    QpAttributes query_qp(QpHandle qp) const override;
    void destroy_qp(QpHandle qp) override;
    Error attach_multicast(QpHandle qp, const Gid& group) override;
    Error detach_multicast(QpHandle qp, const Gid& group) override;
    Error create_flow(FlowHandle flow, const FlowRule& rule) override;
    void destroy_flow(FlowHandle flow) override;
    FramePort* frame_port() override;

    void post_send(QpHandle qp, const SendRequest& request, Origin origin, std::span<const BusAddress> pages) override;
    void post_receive(QpHandle qp, const ReceiveRequest& request, Origin origin) override;
    void post_shared_receive(SrqHandle srq, const ReceiveRequest& request, Origin origin) override;

private:
    std::unique_ptr<PortContext> port_;
};

} // namespace rnicsim::roce
