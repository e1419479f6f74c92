#include <rnicsim/frames/kinds.hpp>
#include <rnicsim/roce/wire.hpp>

#include <fmt/core.h>
#include <netinet/in.h>

namespace rnicsim::net {
namespace {

std::string describe_lengths(ConstBytes frame) {
    using namespace roce::wire;
    const std::size_t ip = network_header_at(frame);
    const bool is_ipv4 = field_at(frame, ip - 2) == ethertype_ipv4;
    const std::size_t udp = ip + (is_ipv4 ? ipv4_bytes : roce::grh_bytes);
    return fmt::format("bad length: {} bytes follow the Ethernet header, IP gives {} and UDP {}, with the opcode "
                       "{:#04x} and a pad count of {}",
                       frame.size() - ip, is_ipv4 ? field_at(frame, ip + 2) : field_at(frame, ip + 4) + roce::grh_bytes,
                       field_at(frame, udp + 4), field_at(frame, udp + udp_bytes) >> 8,
                       field_at(frame, udp + udp_bytes) >> 4 & 3);
}

/// The fields that make an IP packet RoCEv2's; or nothing, for another frame.
std::string describe_protocol(ConstBytes frame) {
    using namespace roce::wire;
    const std::size_t ip = network_header_at(frame);
    const bool is_ipv4 = field_at(frame, ip - 2) == ethertype_ipv4;
    if (!is_ipv4 && field_at(frame, ip - 2) != ethertype_ipv6) return {};
    const unsigned protocol = is_ipv4 ? field_at(frame, ip + 8) & 0xff : field_at(frame, ip + 6) >> 8;
    const std::size_t udp = ip + (is_ipv4 ? (field_at(frame, ip) >> 8 & 15) * 4 : roce::grh_bytes);
    return protocol == IPPROTO_UDP ? fmt::format(", UDP port {}", field_at(frame, udp + 2))
                                   : fmt::format(", IP protocol {}", protocol);
}

} // namespace

std::size_t network_header_at(ConstBytes frame) {
    using namespace roce::wire;
    return ethernet_bytes + (field_at(frame, 12) == ethertype_vlan ? vlan_bytes : 0);
}

unsigned frame_kind_of(ConstBytes frame) {
    constexpr unsigned nak = raw(roce::PacketKind::cnp) + 1;
    constexpr unsigned pause = nak + 1;
    constexpr unsigned other = pause + 1;
    static_assert(other + 1 == frame_kind_names.size());
    roce::Packet packet;
    if (roce::parse_headers(frame, packet) != roce::FrameFault::none) return is_flow_control(frame) ? pause : other;
    const roce::PacketKind kind = packet.info().kind;
    return kind == roce::PacketKind::ack && !roce::is_ack(packet.syndrome) ? nak : raw(kind);
}

std::string describe_packet(ConstBytes frame) {
    roce::Packet packet;
    const roce::FrameFault fault = roce::parse_headers(frame, packet);
    if (fault == roce::FrameFault::none || fault == roce::FrameFault::unknown_opcode) return roce::describe(packet);
    if (fault == roce::FrameFault::bad_length) return describe_lengths(frame);
    return fmt::format("{} bytes, EtherType {:#06x}{} ({})", frame.size(), field_at(frame, 12),
                       describe_protocol(frame), roce::name_of(fault));
}

} // namespace rnicsim::net
