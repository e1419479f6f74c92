/// Conversions between MAC addresses, IP addresses and GIDs.
#pragma once

#include <rnicsim/abi/verbs.hpp>

#include <algorithm>

namespace rnicsim {

/// The modified EUI-64 of a MAC address, as in a link-local IPv6 address, in host byte order.
constexpr std::uint64_t eui64_of(const MacAddress& mac) {
    const std::array<std::uint8_t, 8> bytes{
        static_cast<std::uint8_t>(mac[0] ^ 2U), mac[1], mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5]};
    return big_endian(std::bit_cast<std::uint64_t>(bytes));
}

constexpr MacAddress mac_of_eui64(std::uint64_t eui64) {
    const auto bytes = std::bit_cast<std::array<std::uint8_t, 8>>(big_endian(eui64));
    return {static_cast<std::uint8_t>(bytes[0] ^ 2U), bytes[1], bytes[2], bytes[5], bytes[6], bytes[7]};
}

inline Gid link_local_gid(const MacAddress& mac) {
    Gid gid{0xfe, 0x80};
    store(&gid[8], big_endian(eui64_of(mac)));
    return gid;
}

/// `address` is in host byte order.
inline Gid ipv4_gid(std::uint32_t address) {
    Gid gid{};
    gid[10] = gid[11] = 0xff;
    store(&gid[12], big_endian(address));
    return gid;
}

inline bool is_ipv4(const Gid& gid) {
    return load<std::uint64_t>(gid.data()) == 0 && load<std::uint32_t>(&gid[8]) == 0xffff0000;
}

inline bool is_multicast(const Gid& gid) { return is_ipv4(gid) ? (gid[12] & 0xf0) == 0xe0 : gid[0] == 0xff; }

/// The Ethernet group address that carries a multicast GID (RFC 1112 and RFC 2464).
inline MacAddress multicast_mac(const Gid& gid) {
    if (is_ipv4(gid)) return {0x01, 0x00, 0x5e, static_cast<std::uint8_t>(gid[13] & 0x7f), gid[14], gid[15]};
    return {0x33, 0x33, gid[12], gid[13], gid[14], gid[15]};
}

} // namespace rnicsim
