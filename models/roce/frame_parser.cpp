#include <rnicsim/abi/addresses.hpp>
#include <rnicsim/roce/wire.hpp>

namespace rnicsim::roce {
namespace {

using wire::get;
using wire::take;

/// Steps `rest` over the Ethernet header and its tags, and returns the EtherType, or 0 for a runt.
std::uint16_t parse_ethernet(ConstBytes& rest, Route& route) {
    if (rest.size() < wire::ethernet_bytes) return 0;
    route.destination_mac = load<MacAddress>(rest.data());
    route.source_mac = load<MacAddress>(&rest[6]);
    route.vlan = no_vlan;
    route.vlan_priority = 0;
    auto type = get<std::uint16_t>(&rest[12]);
    rest = rest.subspan(wire::ethernet_bytes);
    while (type == wire::ethertype_vlan || type == wire::ethertype_outer_vlan) {
        if (rest.size() < wire::vlan_bytes) return 0;
        route.vlan = get<std::uint16_t>(rest.data()) & 0xfff;
        route.vlan_priority = rest[0] >> 5;
        type = get<std::uint16_t>(&rest[2]);
        rest = rest.subspan(wire::vlan_bytes);
    }
    return type;
}

bool is_roce_port(ConstBytes rest, std::size_t udp_offset) {
    return rest.size() >= udp_offset + wire::udp_bytes && get<std::uint16_t>(&rest[udp_offset + 2]) == udp_port;
}

// These leave in `rest` what the header says that it carries, which drops Ethernet's padding.

FrameFault parse_ipv4(ConstBytes& rest, Packet& packet) {
    if (rest.size() < wire::ipv4_bytes || rest[9] != wire::protocol_udp) return FrameFault::not_roce;
    const std::size_t header = (rest[0] & 0xfU) * 4;
    const auto fragment = get<std::uint16_t>(&rest[6]);
    if (header < wire::ipv4_bytes || (fragment & 0x1fff) != 0 || !is_roce_port(rest, header))
        return FrameFault::not_roce;
    Route& route = packet.route;
    route.network = NetworkType::ipv4;
    route.traffic_class = rest[1];
    route.flow_label = 0;
    route.hop_limit = rest[8];
    route.source = ipv4_gid(get<std::uint32_t>(&rest[12]));
    route.destination = ipv4_gid(get<std::uint32_t>(&rest[16]));
    if (rest[0] >> 4 != 4 || (fragment & 0x2000) != 0) return FrameFault::bad_ip_header;
    const std::size_t total = get<std::uint16_t>(&rest[2]);
    if (total > rest.size() || total < header) return FrameFault::bad_length;
    packet.network_header = rest.first(header);
    rest = rest.subspan(header, total - header);
    return FrameFault::none;
}

/// RoCEv1's global route header has the layout of IPv6's.
FrameFault parse_ipv6(ConstBytes& rest, Packet& packet, NetworkType network) {
    if (rest.size() < grh_bytes) return FrameFault::not_roce;
    const bool carries_roce = network == NetworkType::roce_v1
                                  ? rest[6] == wire::protocol_bth
                                  : rest[6] == wire::protocol_udp && is_roce_port(rest, grh_bytes);
    if (!carries_roce) return FrameFault::not_roce;
    Route& route = packet.route;
    const auto word = get<std::uint32_t>(rest.data());
    route.network = network;
    route.traffic_class = static_cast<std::uint8_t>(word >> 20);
    route.flow_label = word & 0xfffff;
    route.hop_limit = rest[7];
    route.source = load<Gid>(&rest[8]);
    route.destination = load<Gid>(&rest[24]);
    route.source_port = 0;
    if (word >> 28 != 6) return FrameFault::bad_ip_header;
    const std::size_t carried = get<std::uint16_t>(&rest[4]);
    if (carried > rest.size() - grh_bytes) return FrameFault::bad_length;
    packet.network_header = rest.first(grh_bytes);
    rest = rest.subspan(grh_bytes, carried);
    return FrameFault::none;
}

FrameFault parse_route(ConstBytes& rest, Packet& packet) {
    FrameFault fault = FrameFault::not_roce;
    switch (parse_ethernet(rest, packet.route)) {
    case wire::ethertype_ipv4: fault = parse_ipv4(rest, packet); break;
    case wire::ethertype_ipv6: fault = parse_ipv6(rest, packet, NetworkType::ipv6); break;
    case wire::ethertype_roce_v1: return parse_ipv6(rest, packet, NetworkType::roce_v1);
    default: break;
    }
    if (fault != FrameFault::none) return fault;
    if (rest.size() < wire::udp_bytes || get<std::uint16_t>(&rest[4]) != rest.size()) return FrameFault::bad_length;
    packet.route.source_port = get<std::uint16_t>(rest.data());
    rest = rest.subspan(wire::udp_bytes);
    return FrameFault::none;
}

[[gnu::noinline]] void parse_selective(const std::uint8_t* at, const OpcodeInfo& info, SelectiveHeaders& fields) {
    if (info.has(trait::oeth)) {
        fields.offset = take<std::uint32_t>(at);
        fields.number = take<std::uint32_t>(at);
    }
    if (info.has(trait::sacketh)) {
        fields.sack_base = Psn{take<std::uint32_t>(at)};
        fields.sack[1] = take<std::uint64_t>(at);
        fields.sack[0] = take<std::uint64_t>(at);
    }
    fields.stamp = take<std::uint32_t>(at);
    fields.repeated = (*at & 0x80) != 0;
    fields.connection = take<std::uint32_t>(at) & 0xffffff;
}

[[gnu::noinline]] std::optional<Telemetry> parse_telemetry(const std::uint8_t* at) {
    if (take<std::uint16_t>(at) != wire::telemetry_tag) return {};
    const Telemetry telemetry{get<std::uint16_t>(at), get<std::uint16_t>(at + 2)};
    return get<std::uint16_t>(at + 4) == wire::checksum_of(telemetry) ? std::optional(telemetry) : std::nullopt;
}

void parse_extensions(const std::uint8_t* at, const OpcodeInfo& info, Packet& packet) {
    if (info.has(trait::deth)) packet.qkey = take<std::uint32_t>(at);
    if (info.has(trait::deth | trait::xrceth)) packet.source_qp = QpNumber{take<std::uint32_t>(at) & 0xffffff};
    if (info.has(trait::reth | trait::atomic_eth)) {
        if (info.has(trait::feth)) packet.immediate = take<std::uint32_t>(at);
        packet.remote_address = take<std::uint64_t>(at);
        packet.remote_key = MemoryKey{take<std::uint32_t>(at)};
    }
    if (info.has(trait::reth)) packet.dma_length = take<std::uint32_t>(at);
    if (info.has(trait::atomic_eth)) {
        packet.swap_or_add = take<std::uint64_t>(at);
        packet.compare = take<std::uint64_t>(at);
    }
    if (info.has(trait::aeth)) {
        packet.syndrome = static_cast<Syndrome>(*at & 0x7f);
        packet.message_number = take<std::uint32_t>(at) & 0xffffff;
    }
    if (info.has(trait::atomic_ack_eth)) packet.original = take<std::uint64_t>(at);
    if (info.has(trait::immediate | trait::ieth)) packet.immediate = take<std::uint32_t>(at);
    if (info.has(trait::sreth)) [[unlikely]]
        parse_selective(at, info, packet.selective);
}

/// All but the extension headers and the telemetry. Leaves in `rest` the base header and what follows it.
FrameFault parse_base(ConstBytes& rest, Packet& packet) {
    if (const FrameFault fault = parse_route(rest, packet); fault != FrameFault::none) return fault;
    if (rest.size() < bth_bytes + icrc_bytes) return FrameFault::bad_length;

    packet.opcode = PacketOpcode{rest[0]};
    packet.solicited = (rest[1] & 0x80) != 0;
    packet.pad_bytes = (rest[1] >> 4) & 3;
    packet.pkey = get<std::uint16_t>(&rest[2]);
    packet.destination_qp = QpNumber{get<std::uint32_t>(&rest[4]) & 0xffffff};
    packet.ack_requested = (rest[8] & 0x80) != 0;
    packet.psn = Psn{get<std::uint32_t>(&rest[8])};
    if ((rest[1] & 0xf) != 0) return FrameFault::bad_version;

    const OpcodeInfo& info = packet.info();
    const std::size_t overhead = info.header_bytes + packet.pad_bytes + icrc_bytes;
    if (rest.size() < overhead || rest.size() % 4 != 0) return FrameFault::bad_length;
    packet.payload = rest.subspan(info.header_bytes, rest.size() - overhead);
    return info.kind == PacketKind::unknown ? FrameFault::unknown_opcode : FrameFault::none;
}

} // namespace

FrameFault parse_headers(ConstBytes frame, Packet& packet) {
    ConstBytes rest = frame;
    if (const FrameFault fault = parse_base(rest, packet); fault != FrameFault::none) return fault;
    parse_extensions(&rest[bth_bytes], packet.info(), packet);
    const std::uint8_t* const end = rest.data() + rest.size();
    if (static_cast<std::size_t>(frame.data() + frame.size() - end) >= wire::telemetry_bytes) [[unlikely]]
        packet.telemetry = parse_telemetry(end);
    return FrameFault::none;
}

// Flattened, so that the fields which are not asked for cost nothing.
[[gnu::flatten]] std::optional<std::uint64_t> entropy_of(ConstBytes frame) {
    Packet packet;
    if (parse_base(frame, packet) != FrameFault::none) return {};
    return std::uint64_t{packet.route.flow_label} << 16 | packet.route.source_port;
}

std::optional<Telemetry> telemetry_of(ConstBytes frame) {
    ConstBytes rest = frame;
    Route route;
    const std::uint16_t type = parse_ethernet(rest, route);
    if (rest.size() < grh_bytes || (type != wire::ethertype_ipv4 && type != wire::ethertype_ipv6)) return {};
    const std::size_t end =
        type == wire::ethertype_ipv4 ? get<std::uint16_t>(&rest[2]) : grh_bytes + get<std::uint16_t>(&rest[4]);
    return rest.size() == end + wire::telemetry_bytes ? parse_telemetry(&rest[end]) : std::nullopt;
}

FrameFault parse_frame(ConstBytes frame, Packet& packet) {
    const FrameFault fault = parse_headers(frame, packet);
    if (fault != FrameFault::none && fault != FrameFault::unknown_opcode) return fault;
    if (packet.route.network == NetworkType::ipv4 && wire::ip_checksum(packet.network_header) != 0)
        return FrameFault::bad_ip_header;
    if (wire::compute_icrc(packet) != load<std::uint32_t>(wire::icrc_position(packet))) return FrameFault::bad_icrc;
    return fault;
}

bool mark_congestion(Bytes frame) {
    ConstBytes rest = frame;
    Route route;
    const std::uint16_t type = parse_ethernet(rest, route);
    const Bytes ip = frame.last(rest.size());
    if (type == wire::ethertype_ipv6 && ip.size() >= grh_bytes && (ip[1] & 0x30) != 0) {
        ip[1] |= 0x30;
        return true;
    }
    if (type != wire::ethertype_ipv4 || ip.size() < wire::ipv4_bytes || (ip[1] & 3) == 0) return false;
    // The checksum is adjusted, not computed anew, so that a corrupt header stays corrupt (RFC 1624).
    std::uint32_t sum = (~get<std::uint16_t>(&ip[10]) & 0xffffU) + (3U - (ip[1] & 3U));
    sum = (sum & 0xffff) + (sum >> 16);
    ip[1] |= 3;
    store(&ip[10], big_endian(static_cast<std::uint16_t>(~sum)));
    return true;
}

} // namespace rnicsim::roce
