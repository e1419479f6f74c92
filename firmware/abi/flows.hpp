/// Rules that steer Ethernet frames which are not RoCE to raw packet QPs.
#pragma once

#include <rnicsim/abi/verbs.hpp>

namespace rnicsim {

enum class FlowHandle : std::uint32_t {};

/// What a rule can look at, in network byte order. The fields of a header that the frame lacks are 0.
struct FlowFields {
    MacAddress destination_mac{};
    MacAddress source_mac{};
    std::uint16_t ether_type = 0;
    std::uint16_t vlan_tag = 0;
    Gid source{}; ///< an IPv4 address takes the first four bytes, like the next
    Gid destination{};
    std::uint32_t flow_label = 0;
    std::uint16_t source_port = 0; ///< TCP or UDP
    std::uint16_t destination_port = 0;
    std::uint8_t ip_version = 0;
    std::uint8_t protocol = 0;
    std::uint8_t traffic_class = 0;
    std::uint8_t hop_limit = 0;
};

/// What goes into the Toeplitz hash, of those that the frame has.
namespace hash_fields {
inline constexpr std::uint32_t ipv4_source = 1U << 0;
inline constexpr std::uint32_t ipv4_destination = 1U << 1;
inline constexpr std::uint32_t ipv6_source = 1U << 2;
inline constexpr std::uint32_t ipv6_destination = 1U << 3;
inline constexpr std::uint32_t tcp_source = 1U << 4;
inline constexpr std::uint32_t tcp_destination = 1U << 5;
inline constexpr std::uint32_t udp_source = 1U << 6;
inline constexpr std::uint32_t udp_destination = 1U << 7;
inline constexpr std::uint32_t all = (1U << 8) - 1;
} // namespace hash_fields

/// The QPs that a rule delivers to. The frame's hash picks one (receive-side scaling).
struct FlowTargets {
    static constexpr std::uint32_t most_qps = 16;
    std::array<QpHandle, most_qps> qps{};
    std::uint32_t count = 1;
    std::uint32_t hashed = 0;
    std::array<std::uint8_t, 40> hash_key{};

    std::span<const QpHandle> used() const { return {qps.data(), count}; }
};

/// Of the rules that match a frame, the one with the lowest `priority` takes it; among equals, the oldest.
struct FlowRule {
    FlowFields value;
    FlowFields mask;
    FlowTargets targets;
    std::uint32_t priority = 0;
};

static_assert(sizeof(FlowFields) == 60 && sizeof(FlowRule) == 236);

} // namespace rnicsim
