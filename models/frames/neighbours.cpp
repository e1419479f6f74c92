#include <rnicsim/frames/neighbours.hpp>

namespace rnicsim::bridges {
namespace {

/// RFC 826, for IPv4 over Ethernet. Numbers are in network byte order.
struct [[gnu::packed]] ArpFrame {
    static constexpr std::uint16_t request = big_endian(std::uint16_t{1});
    static constexpr std::uint16_t reply = big_endian(std::uint16_t{2});

    MacAddress destination{};
    MacAddress source{};
    std::array<std::uint8_t, 8> type_and_format{0x08, 0x06, 0x00, 0x01, 0x08, 0x00, 6, 4};
    std::uint16_t operation = request;
    MacAddress sender_mac{};
    std::uint32_t sender_ipv4 = 0;
    MacAddress target_mac{};
    std::uint32_t target_ipv4 = 0;
};

/// RFC 4861: a solicitation or an advertisement, up to its options.
struct DiscoveryFrame {
    static constexpr std::uint8_t solicitation = 135;
    static constexpr std::uint8_t advertisement = 136;

    MacAddress destination_mac{};
    MacAddress source_mac{};
    std::array<std::uint8_t, 2> ether_type{0x86, 0xdd};
    std::array<std::uint8_t, 6> version_to_length{0x60, 0, 0, 0, 0, 32};
    std::uint8_t next_header = 58;
    std::uint8_t hop_limit = 255;
    Gid source{};
    Gid destination{};
    std::uint8_t type = advertisement;
    std::uint8_t code = 0;
    std::uint16_t checksum = 0;
    std::array<std::uint8_t, 4> flags{};
    Gid target{};
};

struct Advertisement {
    DiscoveryFrame frame;
    std::array<std::uint8_t, 2> option_type_and_length{2, 1};
    MacAddress target_mac{};
};

template <typename Frame>
std::vector<std::uint8_t> padded_frame(const Frame& frame) {
    std::vector<std::uint8_t> bytes(std::max<std::size_t>(sizeof frame, 60));
    store(bytes.data(), frame);
    return bytes;
}

std::optional<ArpFrame> parse_arp(ConstBytes frame) {
    if (frame.size() < sizeof(ArpFrame)) return std::nullopt;
    const auto arp = load<ArpFrame>(frame.data());
    return arp.type_and_format == ArpFrame{}.type_and_format ? std::optional(arp) : std::nullopt;
}

/// Who has the target address, if an answer is due to a question from the source.
using Lookup = std::function<std::optional<MacAddress>(const Gid& source, const Gid& target)>;

std::vector<std::uint8_t> answer_arp(const ArpFrame& query, const Lookup& lookup) {
    const auto asked = lookup(ipv4_gid(big_endian(query.sender_ipv4)), ipv4_gid(big_endian(query.target_ipv4)));
    if (query.operation != ArpFrame::request || !asked) return {};
    return padded_frame(ArpFrame{.destination = query.sender_mac,
                                 .source = *asked,
                                 .operation = ArpFrame::reply,
                                 .sender_mac = *asked,
                                 .sender_ipv4 = query.target_ipv4,
                                 .target_mac = query.sender_mac,
                                 .target_ipv4 = query.sender_ipv4});
}

std::uint16_t icmp_checksum(const Advertisement& message) {
    const ConstBytes covered = bytes_of(message).subspan(offsetof(DiscoveryFrame, source));
    std::uint32_t sum = message.frame.version_to_length.back() + message.frame.next_header;
    for (std::size_t i = 0; i < covered.size(); i += 2) sum += big_endian(load<std::uint16_t>(&covered[i]));
    while (sum > 0xffff) sum = (sum & 0xffff) + (sum >> 16);
    return big_endian(static_cast<std::uint16_t>(~sum));
}

std::vector<std::uint8_t> answer_solicitation(const DiscoveryFrame& query, const Lookup& lookup) {
    constexpr std::uint8_t solicited = 0x40;
    constexpr std::uint8_t overrides = 0x20;
    constexpr Gid all_nodes{0xff, 0x02, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1};
    const DiscoveryFrame usual;
    const auto asked = is_ipv4(query.target) ? std::nullopt : lookup(query.source, query.target);
    if (query.ether_type != usual.ether_type || query.next_header != usual.next_header ||
        query.hop_limit != usual.hop_limit || query.type != DiscoveryFrame::solicitation || !asked) {
        return {};
    }
    // A sender without an address is testing whether the target is free.
    const bool anonymous = query.source == Gid{};
    Advertisement answer{.target_mac = *asked};
    answer.frame.destination_mac = anonymous ? multicast_mac(all_nodes) : query.source_mac;
    answer.frame.source_mac = *asked;
    answer.frame.source = answer.frame.target = query.target;
    answer.frame.destination = anonymous ? all_nodes : query.source;
    answer.frame.flags[0] = anonymous ? overrides : solicited | overrides;
    answer.frame.checksum = icmp_checksum(answer);
    return padded_frame(answer);
}

std::vector<std::uint8_t> answer_query(ConstBytes frame, const Lookup& lookup) {
    if (const auto arp = parse_arp(frame)) return answer_arp(*arp, lookup);
    if (frame.size() < sizeof(DiscoveryFrame)) return {};
    return answer_solicitation(load<DiscoveryFrame>(frame.data()), lookup);
}

} // namespace

std::vector<std::uint8_t> answer_neighbour_query(ConstBytes frame, std::span<const Station> stations) {
    return answer_query(frame, [stations](const Gid& /*source*/, const Gid& target) {
        const auto asked = std::ranges::find_if(stations, [&](const Station& station) { return station.has(target); });
        return asked != stations.end() ? std::optional(asked->mac) : std::nullopt;
    });
}

std::vector<std::uint8_t> answer_as_proxy(ConstBytes frame, const MacAddress& mac,
                                          const std::function<bool(const Gid&)>& elsewhere) {
    return answer_query(frame, [&](const Gid& source, const Gid& target) {
        const bool tests_own = source == target || source == Gid{} || source == ipv4_gid(0);
        return !tests_own && elsewhere(target) ? std::optional(mac) : std::nullopt;
    });
}

std::vector<std::uint8_t> make_arp_request(const Station& asker, std::uint32_t ipv4) {
    return padded_frame(ArpFrame{.destination = {0xff, 0xff, 0xff, 0xff, 0xff, 0xff},
                                 .source = asker.mac,
                                 .sender_mac = asker.mac,
                                 .sender_ipv4 = big_endian(asker.ipv4),
                                 .target_ipv4 = big_endian(ipv4)});
}

std::optional<Station> arp_sender(ConstBytes frame) {
    const auto arp = parse_arp(frame);
    return arp ? std::optional(Station{arp->sender_mac, big_endian(arp->sender_ipv4)}) : std::nullopt;
}

} // namespace rnicsim::bridges
