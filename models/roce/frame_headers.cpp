#include <rnicsim/roce/frame_headers.hpp>

#include <rnicsim/roce/wire.hpp>

namespace rnicsim::roce {
namespace {

void find_ipv4_header(ConstBytes frame, std::size_t at, FrameHeaders& headers) {
    const ConstBytes ip = frame.subspan(at);
    if (ip.size() < wire::ipv4_bytes || ip[0] >> 4 != 4) return;
    const std::size_t size = (ip[0] & 0xfU) * 4;
    if (size < wire::ipv4_bytes || size > ip.size()) return;
    const auto fragment = wire::get<std::uint16_t>(&ip[6]);
    headers.network = FrameNetwork::ipv4;
    headers.protocol = ip[9];
    headers.is_fragment = (fragment & 0x3fff) != 0;
    headers.network_at = at;
    headers.source_at = at + 12;
    headers.final_destination_at = at + 16;
    headers.end = at + wire::get<std::uint16_t>(&ip[2]);
    if ((fragment & 0x1fff) == 0) headers.transport_at = at + size;
}

void find_ipv6_headers(ConstBytes frame, std::size_t at, FrameHeaders& headers) {
    enum : std::uint8_t { hop_by_hop = 0, routing = 43, fragment = 44, destination_options = 60 };
    constexpr std::size_t unit = 8;
    if (frame.size() - at < grh_bytes || frame[at] >> 4 != 6) return;
    headers.network = FrameNetwork::ipv6;
    headers.protocol = frame[at + 6];
    headers.network_at = at;
    headers.source_at = at + 8;
    headers.final_destination_at = at + 24;
    headers.end = at + grh_bytes + wire::get<std::uint16_t>(&frame[at + 4]);
    for (at += grh_bytes;;) {
        const std::uint8_t type = headers.protocol;
        if (type != hop_by_hop && type != routing && type != fragment && type != destination_options) break;
        const ConstBytes rest = frame.subspan(at);
        if (rest.size() < unit) return;
        const std::size_t size = type == fragment ? unit : (rest[1] + 1U) * unit;
        if (size > rest.size()) return;
        headers.protocol = rest[0];
        // Mobile IPv6 and segment routing both list the final destination first.
        if (type == routing && (rest[2] == 2 || rest[2] == 4) && rest[3] != 0 && size >= unit + sizeof(Gid))
            headers.final_destination_at = at + unit;
        if (type == fragment) {
            headers.is_fragment = true;
            if (wire::get<std::uint16_t>(&rest[2]) >> 3 != 0) return;
        }
        at += size;
    }
    headers.transport_at = at;
}

/// MPLS does not say what it carries, so the version field decides.
void find_headers_behind_labels(ConstBytes frame, std::size_t at, FrameHeaders& headers) {
    constexpr std::size_t label_bytes = 4;
    for (bool bottom = false; !bottom; at += label_bytes) {
        if (frame.size() - at < label_bytes) return;
        bottom = (frame[at + 2] & 1) != 0;
    }
    find_ipv4_header(frame, at, headers);
    find_ipv6_headers(frame, at, headers);
}

void find_transport_header(ConstBytes frame, FrameHeaders& headers) {
    enum : std::uint8_t { esp = 50, authentication = 51 };
    const ConstBytes rest = frame.subspan(headers.transport_at);
    if (headers.protocol == wire::protocol_tcp && rest.size() >= wire::tcp_bytes) {
        const std::size_t size = (rest[12] >> 4U) * std::size_t{4};
        if (size < wire::tcp_bytes || size > rest.size()) return;
        headers.transport = FrameTransport::tcp;
        headers.payload_at = headers.transport_at + size;
    } else if (headers.protocol == wire::protocol_udp && rest.size() >= wire::udp_bytes) {
        headers.transport = FrameTransport::udp;
        headers.payload_at = headers.transport_at + wire::udp_bytes;
    } else if ((headers.protocol == esp || headers.protocol == authentication) && rest.size() >= 8) {
        headers.transport = FrameTransport::ipsec;
        if (headers.protocol == authentication) headers.transport_at += 4;
    }
}

} // namespace

FrameHeaders find_headers(ConstBytes frame) {
    FrameHeaders headers;
    if (frame.size() < wire::ethernet_bytes) return headers;
    std::size_t at = wire::ethernet_bytes;
    auto type = wire::get<std::uint16_t>(&frame[at - 2]);
    while ((type == wire::ethertype_vlan || type == wire::ethertype_outer_vlan) &&
           frame.size() - at >= wire::vlan_bytes) {
        if (headers.tag_type == 0) {
            headers.tag_type = type;
            headers.tag = wire::get<std::uint16_t>(&frame[at]);
        }
        type = wire::get<std::uint16_t>(&frame[at + 2]);
        at += wire::vlan_bytes;
    }
    headers.ether_type = type;
    if (type == wire::ethertype_ipv4) find_ipv4_header(frame, at, headers);
    if (type == wire::ethertype_ipv6) find_ipv6_headers(frame, at, headers);
    if (type == wire::ethertype_mpls || type == wire::ethertype_mpls_multicast)
        find_headers_behind_labels(frame, at, headers);
    if (headers.transport_at != 0) find_transport_header(frame, headers);
    return headers;
}

} // namespace rnicsim::roce
