#include <rnicsim/roce/steering.hpp>

#include <rnicsim/roce/wire.hpp>

#include <algorithm>

namespace rnicsim::roce {
namespace {

using wire::protocol_tcp;

/// Returns what follows the IP header; nothing if there is none, or the frame is a later fragment.
ConstBytes read_ip_fields(ConstBytes ip, FlowFields& fields) {
    const std::uint16_t type = big_endian(fields.ether_type);
    if (type == wire::ethertype_ipv6 && ip.size() >= grh_bytes) {
        const auto word = wire::get<std::uint32_t>(ip.data());
        fields.ip_version = 6;
        fields.traffic_class = static_cast<std::uint8_t>(word >> 20);
        fields.flow_label = big_endian(word & 0xfffffU);
        fields.protocol = ip[6];
        fields.hop_limit = ip[7];
        fields.source = load<Gid>(&ip[8]);
        fields.destination = load<Gid>(&ip[24]);
        return ip.subspan(grh_bytes);
    }
    if (type != wire::ethertype_ipv4 || ip.size() < wire::ipv4_bytes) return {};
    fields.ip_version = 4;
    fields.traffic_class = ip[1];
    fields.hop_limit = ip[8];
    fields.protocol = ip[9];
    std::copy_n(&ip[12], 4, fields.source.begin());
    std::copy_n(&ip[16], 4, fields.destination.begin());
    const std::size_t header = (ip[0] & 0xfU) * 4;
    const bool is_later_fragment = (wire::get<std::uint16_t>(&ip[6]) & 0x1fff) != 0;
    return header <= ip.size() && !is_later_fragment ? ip.subspan(header) : ConstBytes{};
}

FlowFields flow_fields_of(ConstBytes frame) {
    FlowFields fields{load<MacAddress>(frame.data()), load<MacAddress>(&frame[6]), load<std::uint16_t>(&frame[12])};
    ConstBytes rest = frame.subspan(wire::ethernet_bytes);
    if (big_endian(fields.ether_type) == wire::ethertype_vlan && rest.size() >= wire::vlan_bytes) {
        fields.vlan_tag = load<std::uint16_t>(rest.data());
        fields.ether_type = load<std::uint16_t>(&rest[2]);
        rest = rest.subspan(wire::vlan_bytes);
    }
    rest = read_ip_fields(rest, fields);
    if ((fields.protocol == protocol_tcp || fields.protocol == wire::protocol_udp) && rest.size() >= 4) {
        fields.source_port = load<std::uint16_t>(rest.data());
        fields.destination_port = load<std::uint16_t>(&rest[2]);
    }
    return fields;
}

bool matches(const FlowRule& rule, const FlowFields& fields) {
    for (std::size_t i = 0; i < sizeof fields; ++i) {
        if (((bytes_of(fields)[i] ^ bytes_of(rule.value)[i]) & bytes_of(rule.mask)[i]) != 0) return false;
    }
    return true;
}

std::uint32_t hash_of(const FlowFields& fields, const FlowTargets& targets) {
    std::array<std::uint8_t, 36> input{};
    std::size_t size = 0;
    // Each source's bit is followed by its destination's.
    const auto add = [&](std::uint32_t source_bit, ConstBytes source, ConstBytes destination) {
        for (const auto& [bit, bytes] : {std::pair{source_bit, source}, std::pair{source_bit << 1, destination}}) {
            if ((targets.hashed & bit) == 0) continue;
            std::ranges::copy(bytes, input.begin() + size);
            size += bytes.size();
        }
    };
    if (fields.ip_version == 4)
        add(hash_fields::ipv4_source, {fields.source.data(), 4}, {fields.destination.data(), 4});
    if (fields.ip_version == 6) add(hash_fields::ipv6_source, fields.source, fields.destination);
    if (fields.protocol == protocol_tcp || fields.protocol == wire::protocol_udp) {
        add(fields.protocol == protocol_tcp ? hash_fields::tcp_source : hash_fields::udp_source,
            bytes_of(fields.source_port), bytes_of(fields.destination_port));
    }
    return toeplitz_hash(targets.hash_key, {input.data(), size});
}

} // namespace

std::uint32_t toeplitz_hash(ConstBytes key, ConstBytes input) {
    std::uint32_t hash = 0;
    for (std::size_t i = 0; i < input.size(); ++i) {
        const std::uint64_t window = std::uint64_t{wire::get<std::uint32_t>(&key[i])} << 8 | key[i + 4];
        for (unsigned bit = 0; bit < 8; ++bit) {
            if ((input[i] >> bit & 1) != 0) hash ^= static_cast<std::uint32_t>(window >> (bit + 1));
        }
    }
    return hash;
}

void FlowTable::add(FlowHandle handle, const FlowRule& rule) {
    const auto later = [&](const auto& entry) { return entry.second.priority > rule.priority; };
    rules_.emplace(std::ranges::find_if(rules_, later), handle, rule);
}

void FlowTable::remove(FlowHandle handle) {
    std::erase_if(rules_, [handle](const auto& entry) { return entry.first == handle; });
}

std::optional<QpHandle> FlowTable::steer(ConstBytes frame) const {
    if (rules_.empty() || frame.size() < wire::ethernet_bytes) return std::nullopt;
    const FlowFields fields = flow_fields_of(frame);
    for (const auto& [handle, rule] : rules_) {
        if (matches(rule, fields)) return rule.targets.qps[hash_of(fields, rule.targets) % rule.targets.count];
    }
    return std::nullopt;
}

} // namespace rnicsim::roce
