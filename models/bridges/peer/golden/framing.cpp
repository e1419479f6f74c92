#include <rnicsim/golden/framing.hpp>

#include <rnicsim/roce/wire.hpp>

namespace rnicsim::golden {
namespace {

std::size_t bytes_before_transport(const Settings& settings) {
    using namespace roce::wire;
    return ethernet_bytes + (settings.vlan != no_vlan ? vlan_bytes : 0) +
           (is_ipv4(settings.own.ip) ? ipv4_bytes : roce::grh_bytes) + udp_bytes;
}

} // namespace

roce::Route route_of(const Settings& settings, bool from_design) {
    const Address& from = from_design ? settings.design : settings.own;
    const Address& to = from_design ? settings.own : settings.design;
    return {.source = from.ip,
            .destination = to.ip,
            .source_mac = from.mac,
            .destination_mac = to.mac,
            .vlan = settings.vlan,
            .source_port = settings.udp_port,
            .network = is_ipv4(from.ip) ? NetworkType::ipv4 : NetworkType::ipv6};
}

// The builder makes a packet of the right length, and the design's bytes then replace its own.
Frame to_ethernet(ConstBytes bytes, const Settings& settings) {
    const std::size_t start = bytes_before_transport(settings);
    const std::size_t icrc = settings.framing == Framing::udp_payload ? roce::icrc_bytes : 0;
    const std::size_t payload = bytes.size() - roce::bth_bytes - icrc;
    roce::Packet packet{.route = route_of(settings, true),
                        .opcode = opcode_of(roce::Service::rc, roce::Operation::send_only)};
    Frame frame(start + roce::bth_bytes + payload + roce::icrc_bytes);
    roce::build_headers(packet, payload, frame);
    std::ranges::copy(bytes, frame.begin() + start);
    if (icrc == 0) roce::seal_frame(packet, frame);
    return frame;
}

ConstBytes from_ethernet(ConstBytes frame, const Settings& settings) {
    if (settings.framing == Framing::ethernet) return frame;
    const ConstBytes payload = frame.subspan(std::min(frame.size(), bytes_before_transport(settings)));
    roce::Packet packet;
    const roce::FrameFault fault = roce::parse_frame(frame, packet);
    const bool keeps_icrc = settings.framing == Framing::udp_payload;
    if (fault == roce::FrameFault::bad_icrc && keeps_icrc) return payload;
    if (fault != roce::FrameFault::none && fault != roce::FrameFault::unknown_opcode) return {};
    return payload.first(payload.size() - (keeps_icrc ? 0 : roce::icrc_bytes));
}

void fix_source_port(Bytes frame, const Settings& settings) {
    store(&frame[bytes_before_transport(settings) - roce::wire::udp_bytes], big_endian(settings.udp_port));
    roce::Packet packet;
    roce::parse_headers(frame, packet);
    roce::seal_frame(packet, frame);
}

} // namespace rnicsim::golden
