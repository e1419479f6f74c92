/// Frames built field by field from the RFCs, with none of the model's code.
#pragma once

#include <rnicsim/abi/verbs.hpp>
#include <rnicsim/support/random.hpp>

#include <vector>

namespace rnicsim::packets {

using Octets = std::vector<std::uint8_t>;

inline constexpr std::uint8_t tcp = 6;
inline constexpr std::uint8_t udp = 17;
inline constexpr std::uint8_t esp = 50;
inline constexpr MacAddress broadcast{0xff, 0xff, 0xff, 0xff, 0xff, 0xff};

inline void put(Octets& to, std::uint64_t value, unsigned bytes) {
    while (bytes-- != 0) to.push_back(static_cast<std::uint8_t>(value >> 8 * bytes));
}
inline void put(Octets& to, ConstBytes bytes) { to.insert(to.end(), bytes.begin(), bytes.end()); }

inline std::uint16_t sum_of(ConstBytes bytes) {
    std::uint32_t sum = 0;
    for (std::size_t at = 0; at < bytes.size(); ++at) {
        sum += at % 2 == 0 ? bytes[at] << 8 : bytes[at];
        if (sum > 0xffff) sum -= 0xffff;
    }
    return static_cast<std::uint16_t>(sum);
}

inline Octets random_octets(Random& random, std::size_t size) {
    Octets bytes(size);
    for (std::uint8_t& byte : bytes) byte = static_cast<std::uint8_t>(random.next());
    return bytes;
}

struct Tag {
    std::uint16_t type = 0x8100;
    std::uint16_t value = 0;
};

struct Spec {
    MacAddress to{2, 0, 0, 0, 0, 2};
    MacAddress from{2, 0, 0, 0, 0, 1};
    std::vector<Tag> tags;
    unsigned mpls_labels = 0;
    Octets source{10, 0, 0, 1}; ///< 16 bytes for IPv6
    Octets destination{10, 0, 0, 2};
    Octets next_hop;         ///< IPv6: the header has this, and a segment routing header the destination
    unsigned ip_options = 0; ///< in units of 8 bytes
    std::uint16_t identification = 0;
    bool more_fragments = false; ///< IPv4
    std::uint8_t protocol = udp;
    std::uint16_t source_port = 1000;
    std::uint16_t destination_port = 2000;
    std::uint32_t sequence = 0;
    std::uint8_t tcp_flags = 0x10;
    unsigned tcp_options = 0; ///< in units of 4 bytes
    Octets payload = Octets(32);
    std::optional<std::uint16_t> ip_checksum; ///< in place of the right one, like the next
    std::optional<std::uint16_t> transport_checksum;

    bool is_ipv6() const { return source.size() == 16; }

    Octets frame() const {
        Octets all;
        put(all, to);
        put(all, from);
        for (const Tag& tag : tags) put(all, tag.type << 16U | tag.value, 4);
        put(all, mpls_labels != 0 ? 0x8847 : is_ipv6() ? 0x86dd : 0x0800, 2);
        for (unsigned left = mpls_labels; left != 0; --left) put(all, 0x00010040 | (left == 1 ? 0x100 : 0), 4);
        const Octets carried = transport();
        put(all, is_ipv6() ? ipv6_headers(carried.size()) : ipv4_header(carried.size()));
        put(all, carried);
        return all;
    }

    Octets transport() const {
        Octets all;
        put(all, source_port, 2);
        put(all, destination_port, 2);
        if (protocol == tcp) {
            put(all, std::uint64_t{sequence} << 32 | 0x01020304, 8);
            put(all, (5 + tcp_options) << 12 | tcp_flags, 2);
            put(all, 0x200000000000, 6);
            all.resize(all.size() + std::size_t{4} * tcp_options, 1);
        } else {
            put(all, (8 + payload.size()) << 16, 4);
        }
        put(all, payload);
        Octets summed = source;
        put(summed, destination);
        put(summed, all.size(), 4);
        put(summed, protocol, 4);
        put(summed, all);
        const std::uint16_t right = ~sum_of(summed);
        const std::uint16_t checksum = transport_checksum.value_or(right == 0 && protocol == udp ? 0xffff : right);
        store(&all[protocol == tcp ? 16 : 6], big_endian(checksum));
        return all;
    }

    Octets ipv4_header(std::size_t carried) const {
        Octets all;
        const std::size_t size = 20 + 8 * ip_options;
        put(all, 0x4000 | size / 4 << 8, 2);
        put(all, size + carried, 2);
        put(all, identification, 2);
        put(all, more_fragments ? 0x2000 : 0x4000, 2);
        put(all, 64U << 24 | protocol << 16U, 4);
        put(all, source);
        put(all, destination);
        all.resize(size, 1);
        store(&all[10], big_endian(ip_checksum.value_or(~sum_of(all))));
        return all;
    }

    Octets ipv6_headers(std::size_t carried) const {
        const std::uint8_t after_options = next_hop.empty() ? protocol : 43;
        Octets extensions;
        if (ip_options != 0) extensions = {after_options, static_cast<std::uint8_t>(ip_options - 1)};
        extensions.resize(std::size_t{8} * ip_options);
        if (!next_hop.empty()) {
            put(extensions, std::uint64_t{protocol} << 56 | 0x04040101000000, 8);
            put(extensions, destination);
            put(extensions, next_hop);
        }
        Octets all;
        put(all, 0x60012345, 4);
        put(all, extensions.size() + carried, 2);
        put(all, ip_options != 0 ? 0 : after_options, 1);
        put(all, 64, 1);
        put(all, source);
        put(all, next_hop.empty() ? destination : next_hop);
        put(all, extensions);
        return all;
    }
};

/// TCP or UDP, never to RoCE's port.
inline Spec random_spec(Random& random, std::size_t most_payload) {
    const std::size_t address_bytes = random.chance(0.5) ? 4 : 16;
    Spec spec;
    for (std::uint64_t tags = random.below(3); tags != 0; --tags)
        spec.tags.push_back({std::uint16_t(random.chance(0.7) ? 0x8100 : 0x88a8), std::uint16_t(random.next())});
    spec.mpls_labels = random.chance(0.1) ? 1 + random.below(3) : 0;
    spec.source = random_octets(random, address_bytes);
    spec.destination = random_octets(random, address_bytes);
    if (spec.is_ipv6() && random.chance(0.2)) spec.next_hop = random_octets(random, 16);
    spec.ip_options = random.below(3);
    spec.identification = random.chance(0.3) ? 0xfffe : random.next();
    spec.protocol = random.chance(0.5) ? tcp : udp;
    spec.source_port = random.next();
    spec.destination_port = 5000 + random.below(60000);
    spec.sequence = random.chance(0.3) ? 0xffffff00 : random.next();
    spec.tcp_flags = random.next();
    spec.tcp_options = random.below(11);
    spec.payload = random_octets(random, random.below(random.chance(0.3) ? 8 : most_payload));
    return spec;
}

inline Octets padded(Octets frame) {
    frame.resize(std::max<std::size_t>(frame.size(), 60));
    return frame;
}

} // namespace rnicsim::packets
