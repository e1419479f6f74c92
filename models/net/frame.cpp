#include <rnicsim/net/frame.hpp>
#include <rnicsim/roce/wire.hpp>

#include <fmt/core.h>

namespace rnicsim::net {
namespace {

namespace wire = roce::wire;

constexpr std::uint16_t opcode_pause = 0x0001;
constexpr std::uint16_t opcode_priority_pause = 0x0101;
constexpr std::size_t padded_frame_bytes = 60;

/// The bytes in front of the base transport header.
std::size_t route_header_bytes(ConstBytes frame) {
    const std::size_t tag = field_at(frame, 12) == wire::ethertype_vlan ? wire::vlan_bytes : 0;
    const std::size_t link = wire::ethernet_bytes + tag;
    switch (field_at(frame, 12 + tag)) {
    case wire::ethertype_ipv4: return link + wire::ipv4_bytes + wire::udp_bytes;
    case wire::ethertype_ipv6: return link + roce::grh_bytes + wire::udp_bytes;
    case wire::ethertype_roce_v1: return link + roce::grh_bytes;
    default: return link;
    }
}

} // namespace

std::size_t wire_bytes(ConstBytes frame, Framing framing) {
    constexpr std::size_t preamble = 8;
    constexpr std::size_t fcs = 4;
    constexpr std::size_t gap = 12;
    if (framing == Framing::ethernet) return preamble + std::max(frame.size(), padded_frame_bytes) + fcs + gap;
    constexpr std::size_t lrh = 8;
    constexpr std::size_t vcrc = 2;
    return lrh + frame.size() - std::min(frame.size(), route_header_bytes(frame)) + vcrc;
}

Bytes stretch_train(Bytes frame, std::size_t payload, unsigned packets, Framing framing) {
    const Bytes train{frame.data(), frame.size() + (packets - 1) * (wire_bytes(frame, framing) - payload)};
    std::ranges::fill(train.subspan(frame.size(), wire::telemetry_bytes), 0); // or it might pass for that
    return train;
}

bool trains_run() { return SimulationContext::outermost().settings.train_bytes != 0; }

unsigned priority_of(ConstBytes frame) {
    const unsigned first_word = field_at(frame, wire::ethernet_bytes);
    switch (field_at(frame, 12)) {
    case wire::ethertype_vlan:
    case wire::ethertype_outer_vlan: return first_word >> 13;
    case wire::ethertype_ipv4: return (first_word >> 5) & 7;
    case wire::ethertype_ipv6:
    case wire::ethertype_roce_v1: return (first_word >> 9) & 7;
    default: return 0;
    }
}

std::optional<Pause> parse_pause(ConstBytes frame) {
    if (!is_flow_control(frame)) return std::nullopt;
    Pause pause;
    if (field_at(frame, 14) == opcode_pause) {
        pause.enabled = 0xff;
        pause.quanta.fill(field_at(frame, 16));
    } else if (field_at(frame, 14) == opcode_priority_pause) {
        pause.enabled = static_cast<std::uint8_t>(field_at(frame, 16));
        for (unsigned i = 0; i < priorities; ++i) pause.quanta[i] = field_at(frame, 18 + 2 * i);
    }
    return pause;
}

Buffer build_pause(const Pause& pause, const MacAddress& source) {
    std::array<std::uint8_t, padded_frame_bytes> frame{0x01, 0x80, 0xc2, 0x00, 0x00, 0x01};
    store(&frame[6], source);
    std::uint8_t* at = &frame[12];
    wire::put<std::uint16_t>(at, ethertype_mac_control);
    wire::put<std::uint16_t>(at, opcode_priority_pause);
    wire::put<std::uint16_t>(at, pause.enabled);
    for (const std::uint16_t quanta : pause.quanta) wire::put<std::uint16_t>(at, quanta);
    return Buffer::copy_of(frame);
}

std::string describe_frame(ConstBytes frame) {
    if (const auto pause = parse_pause(frame)) {
        std::string text = "PFC";
        for (unsigned i = 0; i < priorities; ++i) {
            if ((pause->enabled >> i & 1) == 0) continue;
            text += fmt::format(" {} priority {}", pause->quanta[i] != 0 ? "pause" : "resume", i);
        }
        return text;
    }
    return describe_packet(frame);
}

} // namespace rnicsim::net
