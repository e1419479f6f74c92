/// What can be said of an Ethernet frame, without its FCS, at a glance.
#pragma once

#include <rnicsim/support/bytes.hpp>

#include <array>
#include <string>
#include <string_view>

namespace rnicsim::net {

inline constexpr std::size_t shortest_frame = 14;
inline constexpr std::size_t longest_frame = 16 * KiB;
inline constexpr std::uint16_t ethertype_mac_control = 0x8808;

/// An index into frame_kind_names, which waves and fault rules use.
unsigned frame_kind_of(ConstBytes frame);
inline constexpr auto frame_kind_names = std::to_array<std::string_view>(
    {"idle", "SEND", "WRITE", "READ", "ATOMIC", "READ_RESP", "ACK", "ATOMIC_ACK", "CNP", "NAK", "PAUSE", "OTHER"});

/// A big-endian field; 0 beyond the frame's end.
inline std::uint16_t field_at(ConstBytes frame, std::size_t offset) {
    return frame.size() >= offset + 2 ? big_endian(load<std::uint16_t>(&frame[offset])) : 0;
}
/// Where the Ethernet header ends, with one VLAN tag if it has one.
std::size_t network_header_at(ConstBytes frame);
inline bool is_flow_control(ConstBytes frame) { return field_at(frame, 12) == ethertype_mac_control; }

/// One line: the packet, or why it is none.
[[gnu::cold]] std::string describe_packet(ConstBytes frame);

} // namespace rnicsim::net
