#include <rnicsim/interfaces/mlx5/ethernet/flow_match.hpp>

#include <rnicsim/roce/wire.hpp>

namespace rnicsim::interfaces::hca::ethernet {
namespace {

namespace flow_field {
constexpr Field source_mac{0x0, 48};
constexpr Field ether_type{0x30, 16};
constexpr Field destination_mac{0x40, 48};
constexpr Field tag{0x70, 16};
constexpr Field protocol{0x80, 8};
constexpr Field traffic_class{0x88, 8};
constexpr Field customer_tag{0x90, 1};
constexpr Field service_tag{0x91, 1};
constexpr Field fragment{0x92, 1};
constexpr Field ip_version{0x93, 4};
constexpr Field tcp_flags{0x97, 9};
constexpr Field tcp_ports{0xa0, 32};
constexpr Field hop_limit{0xd8, 8};
constexpr Field udp_ports{0xe0, 32};
constexpr Field source{0x100, 128};
constexpr Field destination{0x180, 128};
constexpr Field flow_label{0x2ec, 20};
constexpr std::array all{source_mac,   ether_type,  destination_mac, tag,         protocol,  traffic_class,
                         customer_tag, service_tag, fragment,        ip_version,  tcp_flags, tcp_ports,
                         hop_limit,    udp_ports,   source,          destination, flow_label};
} // namespace flow_field

/// A shorter value takes the field's last bytes, as an IPv4 address does.
void put_flow_bytes(FlowKey& key, Field field, ConstBytes value) {
    std::ranges::copy(value, key.begin() + field.end() - value.size());
}

} // namespace

FlowKey flow_key_of(ConstBytes frame, const roce::FrameHeaders& headers) {
    using namespace flow_field;
    FlowKey key{};
    put_flow_bytes(key, destination_mac, frame.first(sizeof(MacAddress)));
    put_flow_bytes(key, source_mac, frame.subspan(sizeof(MacAddress), sizeof(MacAddress)));
    mlx5::set(key, ether_type, headers.ether_type);
    if (headers.tag_type != 0) {
        mlx5::set(key, tag, headers.tag);
        mlx5::set(key, headers.tag_type == roce::wire::ethertype_vlan ? customer_tag : service_tag, 1);
    }
    if (headers.network == FrameNetwork::other) return key;

    const ConstBytes ip = frame.subspan(headers.network_at);
    const bool is_ipv4 = headers.network == FrameNetwork::ipv4;
    mlx5::set(key, ip_version, is_ipv4 ? 4 : 6);
    mlx5::set(key, protocol, headers.protocol);
    mlx5::set(key, fragment, headers.is_fragment ? 1 : 0);
    mlx5::set(key, traffic_class, mlx5::get(ip, {is_ipv4 ? 8U : 4U, 8}));
    mlx5::set(key, hop_limit, ip[is_ipv4 ? 8 : 7]);
    if (!is_ipv4) mlx5::set(key, flow_label, mlx5::get(ip, {12, 20}));
    const std::size_t address_bytes = headers.address_bytes();
    put_flow_bytes(key, source, frame.subspan(headers.source_at, address_bytes));
    put_flow_bytes(key, destination, frame.subspan(headers.source_at + address_bytes, address_bytes));
    if (!headers.has_ports()) return key;

    const ConstBytes transport = frame.subspan(headers.transport_at);
    const bool is_tcp = headers.transport == FrameTransport::tcp;
    put_flow_bytes(key, is_tcp ? tcp_ports : udp_ports, transport.first(4));
    if (is_tcp) mlx5::set(key, tcp_flags, mlx5::get(transport, {103, 9}));
    return key;
}

FlowKey flow_mask_of(ConstBytes criteria, std::uint32_t enabled) {
    constexpr std::size_t part_bytes = 64;
    std::array<std::uint8_t, match_parameter_bytes> unknown{};
    for (std::size_t at = 0; at < unknown.size(); ++at)
        unknown[at] = (enabled >> at / part_bytes & 1) != 0 ? criteria[at] : 0;
    const auto mask = load<FlowKey>(unknown.data());
    for (const Field field : flow_field::all) {
        for (std::uint32_t bit = 0; bit < field.width; ++bit) mlx5::set(unknown, {field.offset + bit, 1}, 0);
    }
    const auto* first = std::ranges::find_if(unknown, [](std::uint8_t byte) { return byte != 0; });
    require(first == unknown.end(), "feature-not-offered",
            "this adapter cannot compare byte {} of the match parameters", first - unknown.begin());
    return mask;
}

void publish_flow_fields(Bytes page, std::uint32_t offset) {
    mlx5::set(page, Field{0x0, 8}.at(offset), 0xff);   // from outer_dmac to outer_ipv4_ttl
    mlx5::set(page, Field{0xc, 11}.at(offset), 0x7ff); // from outer_sip to outer_tcp_flags
}

FlowMatch::FlowMatch(const FlowKey& mask, ConstBytes values) : mask_(mask), value_(load<FlowKey>(values.data())) {
    using namespace flow_field;
    // To ask for no customer tag is to ask for no tag at all.
    if (mlx5::get(mask_, customer_tag) != 0 && mlx5::get(value_, customer_tag) == 0 &&
        mlx5::get(mask_, service_tag) == 0) {
        mlx5::set(mask_, service_tag, 1);
        mlx5::set(value_, service_tag, 0);
    }
}

bool FlowMatch::matches(const FlowKey& key) const {
    using Word = std::uint64_t;
    for (std::size_t at = 0; at < key.size(); at += sizeof(Word)) {
        if (((load<Word>(&key[at]) ^ load<Word>(&value_[at])) & load<Word>(&mask_[at])) != 0) return false;
    }
    return true;
}

} // namespace rnicsim::interfaces::hca::ethernet
