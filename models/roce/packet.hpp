/// RoCE packets, and the Ethernet frames (without FCS) that carry them.
#pragma once

#include <rnicsim/abi/verbs.hpp>
#include <rnicsim/roce/opcodes.hpp>
#include <rnicsim/roce/psn.hpp>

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

/// Marks "congestion experienced" in an ECN-capable IPv4 or IPv6 frame, and says whether it was one.
bool mark_congestion(Bytes frame);

/// "10.0.0.1" or "fe80::1".
std::string format_gid(const Gid& gid);
/// One line: "10.0.0.1 > 10.0.0.2 RC_WRITE_ONLY qp 17 psn 5 va 0x1000 rkey 0x102 length 64 payload 64 ack-request".
std::string describe(const Packet& packet);

} // namespace rnicsim::roce
