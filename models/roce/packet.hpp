/// RoCE packets, and the Ethernet frames (without FCS) that carry them.
#pragma once

#include <rnicsim/abi/verbs.hpp>
#include <rnicsim/roce/opcodes.hpp>
#include <rnicsim/roce/psn.hpp>

#include <optional>
#include <string>

namespace rnicsim::roce {

inline constexpr std::uint16_t udp_port = 4791;
inline constexpr std::uint16_t default_pkey = 0xffff;
inline constexpr std::size_t icrc_bytes = 4;
/// The room that a datagram's receive buffer gives to the network header.
inline constexpr std::size_t grh_bytes = 40;

/// The low two bits of the traffic class.
enum class Ecn : std::uint8_t { not_capable, capable_1, capable_0, congested };

/// The headers in front of the base transport header.
struct Route {
    Gid source{};
    Gid destination{};
    MacAddress source_mac{};
    MacAddress destination_mac{};
    std::uint32_t flow_label = 0;
    std::uint16_t vlan = no_vlan;
    std::uint16_t source_port = 0; ///< UDP; the entropy for multipath hashing
    NetworkType network = NetworkType::ipv4;
    std::uint8_t vlan_priority = 0;
    std::uint8_t traffic_class = 0; ///< DSCP and ECN
    std::uint8_t hop_limit = 64;
    StaticRate static_rate = StaticRate::port; ///< of the sender; not on the wire

    constexpr Ecn ecn() const { return static_cast<Ecn>(traffic_class & 3U); }
    /// For flow control: the VLAN tag's, or else the upper three bits of the DSCP.
    constexpr std::uint8_t priority() const { return vlan != no_vlan ? vlan_priority : traffic_class >> 5; }
};

/// The fields of selective repeat's three headers.
struct SelectiveHeaders {
    static constexpr std::uint32_t sack_bits = 128;

    std::uint32_t stamp = 0;             ///< SRETH: when a request left, in nanoseconds; a response echoes it
    std::uint32_t connection = 0;        ///< SRETH: 24 bits of the requester's choice; echoed likewise
    std::uint32_t offset = 0;            ///< OETH: of the packet's first byte within its message
    std::uint32_t number = 0;            ///< OETH: which receive request a SEND takes; how many packets a READ asks for
    std::array<std::uint64_t, 2> sack{}; ///< SACKETH: the packets from `sack_base` on that the responder holds
    Psn sack_base;
    bool repeated = false; ///< SRETH: the request has been sent before
    // Not on the wire.
    bool released = false;          ///< it came early, and now has its turn
    std::uint16_t placed_bytes = 0; ///< so much of its payload is in memory already

    bool sacks(std::uint32_t bit) const { return (sack[bit / 64] >> bit % 64 & 1) != 0; }
};

/// In-band telemetry. It trails the IP packet, so the ICRC does not cover it and other adapters take it for padding.
struct Telemetry {
    static constexpr Duration period_unit = 100ns;
    static constexpr double full_load = 1024;

    std::uint16_t period = 0; ///< over which switches are to measure; 0 in an echo, which they leave alone
    std::uint16_t load = 0;   ///< of the busiest link so far
};

/// A field of an extension header means something only if the opcode has that header.
struct Packet {
    Route route;

    PacketOpcode opcode{};
    bool solicited = false;
    bool ack_requested = false;
    bool is_raw = false;        ///< not RoCE: it stands as a UD SEND whose payload is the whole frame
    std::uint8_t pad_bytes = 0; ///< as parsed; the builder works it out
    std::uint16_t pkey = default_pkey;
    Syndrome syndrome = Syndrome::ack; ///< AETH
    QpNumber destination_qp{};
    Psn psn;

    std::uint32_t message_number = 0; ///< AETH
    std::uint32_t qkey = 0;           ///< DETH
    QpNumber source_qp{};             ///< DETH; or the SRQ of an XRCETH; or a raw frame's sender
    std::uint32_t immediate = 0;      ///< in host byte order; or the key of an IETH; or a FETH
    MemoryKey remote_key{};           ///< RETH and AtomicETH, like the next
    std::uint64_t remote_address = 0;
    std::uint32_t dma_length = 0; ///< RETH
    std::uint64_t swap_or_add = 0;
    std::uint64_t compare = 0;
    std::uint64_t original = 0; ///< AtomicAckETH
    SelectiveHeaders selective;
    std::optional<Telemetry> telemetry;

    ConstBytes network_header; ///< IPv4, IPv6 or GRH, within the parsed frame
    ConstBytes payload;        ///< within the frame, without padding

    const OpcodeInfo& info() const { return info_of(opcode); }
};

enum class FrameFault : std::uint8_t {
    none,
    not_roce,
    bad_ip_header,  ///< version, header length, checksum or fragmentation
    bad_length,     ///< the lengths of frame, IP, UDP, headers and padding disagree
    bad_version,    ///< of the transport header
    unknown_opcode, ///< the route and the base header are parsed
    bad_icrc,       ///< everything is parsed
};

std::string_view name_of(FrameFault fault);

/// Parses without reading the payload, so it verifies neither the ICRC nor the IPv4 checksum.
FrameFault parse_headers(ConstBytes frame, Packet& packet);
/// Parses and verifies.
FrameFault parse_frame(ConstBytes frame, Packet& packet);

/// Writes the headers and padding for a payload of `payload_bytes` into `room` and returns the frame. Points
/// `packet.payload` and `packet.network_header` into it; the caller fills in the payload and calls seal_frame().
Bytes build_headers(Packet& packet, std::size_t payload_bytes, Bytes room);
/// Writes the ICRC of a frame that `packet` was built into or parsed from.
void seal_frame(const Packet& packet, Bytes frame);
/// Builds a whole frame around a copy of `packet.payload`.
Bytes build_frame(Packet packet, Bytes room);

/// The flow label and the UDP source port, for multipath hashing. Empty if parse_headers() would find a fault.
std::optional<std::uint64_t> entropy_of(ConstBytes frame);
/// Marks "congestion experienced" in an ECN-capable IPv4 or IPv6 frame, and says whether it was one.
bool mark_congestion(Bytes frame);
/// The telemetry that ends a frame, if any does.
std::optional<Telemetry> telemetry_of(ConstBytes frame);
/// Overwrites it.
void set_telemetry(Bytes frame, Telemetry telemetry);

/// "10.0.0.1" or "fe80::1".
std::string format_gid(const Gid& gid);
/// One line: "10.0.0.1 > 10.0.0.2 RC_WRITE_ONLY qp 17 psn 5 va 0x1000 rkey 0x102 length 64 payload 64 ack-request".
std::string describe(const Packet& packet);

} // namespace rnicsim::roce
