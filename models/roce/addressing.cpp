#include <rnicsim/abi/addresses.hpp>
#include <rnicsim/roce/addressing.hpp>

namespace rnicsim::roce {

void GidTable::resize(std::uint32_t size) {
    size_ = size;
    if (entries_.size() > size) entries_.resize(size);
}

Error GidTable::set(std::uint32_t index, const std::optional<GidEntry>& entry) {
    if (index >= size_) return Error::invalid;
    if (entry && (entry->type > GidType::roce_v2 || (entry->vlan != no_vlan && entry->vlan > 0xfff)))
        return Error::invalid;
    if (index >= entries_.size()) entries_.resize(index + 1);
    entries_[index] = entry ? std::optional(Entry{*entry}) : std::nullopt;
    return Error::none;
}

void GidTable::set_mac(std::uint32_t index, const MacAddress& mac) {
    if (index < entries_.size() && entries_[index]) entries_[index]->mac = mac;
}

bool GidTable::contains(const Gid& gid) const {
    return std::any_of(entries_.begin(), entries_.end(),
                       [&](const auto& entry) { return entry && same(entry->gid, gid); });
}

bool GidTable::accepts(const Route& route, const MacAddress& port_mac) const {
    const GidType type = route.network == NetworkType::roce_v1 ? GidType::roce_v1 : GidType::roce_v2;
    // VLAN 0 carries a priority and nothing else.
    const auto network_of = [](std::uint16_t vlan) { return vlan == 0 ? no_vlan : vlan; };
    return std::any_of(entries_.begin(), entries_.end(), [&](const auto& entry) {
        return entry && same(entry->gid, route.destination) && entry->type == type &&
               network_of(entry->vlan) == network_of(route.vlan) &&
               (same(route.destination_mac, port_mac) ||
                (same(route.destination_mac, entry->mac) && !same(entry->mac, MacAddress{})));
    });
}

Verdict GidTable::make_route(const AddressVector& address, Route& route) const {
    const std::uint32_t index = address.source_gid_index;
    const std::optional<Entry> source = index < entries_.size() ? entries_[index] : std::nullopt;
    if (!source) return violation("gid-unbound", "source GID index {} is not bound", index);
    if (source->type == GidType::roce_v1) {
        route.network = NetworkType::roce_v1;
    } else if (is_ipv4(source->gid) == is_ipv4(address.destination)) {
        route.network = is_ipv4(source->gid) ? NetworkType::ipv4 : NetworkType::ipv6;
    } else {
        return violation("gid-family", "source {} (GID index {}) and destination {} differ in IP version",
                         format_gid(source->gid), index, format_gid(address.destination));
    }
    if (!is_defined(address.static_rate))
        return violation("static-rate", "{} is no static rate", raw(address.static_rate));
    route.static_rate = address.static_rate;
    route.source = source->gid;
    route.source_mac = source->mac;
    route.destination = address.destination;
    route.destination_mac =
        is_multicast(address.destination) ? multicast_mac(address.destination) : address.destination_mac;
    route.flow_label = address.flow_label & 0xfffff;
    route.vlan = source->vlan;
    route.vlan_priority = address.service_level & 7;
    route.traffic_class = address.traffic_class;
    route.hop_limit = address.hop_limit;
    return {};
}

std::uint16_t flow_port(std::uint32_t flow_label, QpNumber source, QpNumber destination) {
    constexpr std::uint16_t first_dynamic_port = 0xc000;
    const std::uint32_t pair = raw(std::min(source, destination)) * 0x9e3779b1 + raw(std::max(source, destination));
    const std::uint32_t entropy = flow_label != 0 ? flow_label ^ flow_label >> 14 : pair * 0x85ebca6b >> 18;
    return first_dynamic_port | (entropy & 0x3fff);
}

} // namespace rnicsim::roce
