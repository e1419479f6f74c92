#include <rnicsim/golden/settings.hpp>

#include <rnicsim/check/rules.hpp>
#include <rnicsim/frames/fault_text.hpp>
#include <rnicsim/golden/witness.hpp>
#include <rnicsim/support/quantities.hpp>
#include <rnicsim/support/text.hpp>

#include <arpa/inet.h>
#include <netinet/ether.h>

#include <sstream>

namespace rnicsim::golden {
namespace {

Gid parse_ip(std::string_view text) {
    const std::string address(text);
    Gid gid = ipv4_gid(0);
    if (inet_pton(AF_INET, address.c_str(), &gid[12]) != 1 && inet_pton(AF_INET6, address.c_str(), gid.data()) != 1)
        throw InputError(in_quotes(text) + " is no IPv4 or IPv6 address");
    if (is_multicast(gid)) throw InputError(in_quotes(text) + " is a group's address");
    return gid;
}

MacAddress parse_mac(std::string_view text) {
    constexpr std::size_t longest = 17; // the library overlooks what follows
    ether_addr mac{};
    if (text.size() > longest || ether_aton_r(std::string(text).c_str(), &mac) == nullptr)
        throw InputError(in_quotes(text) + " is not like 02:00:0a:00:00:01");
    if ((mac.ether_addr_octet[0] & 1) != 0) throw InputError(in_quotes(text) + " is a group's address");
    return std::bit_cast<MacAddress>(mac);
}

std::string_view parse_rule(std::string_view name) {
    std::vector<std::string_view> names{misaddressed.name};
    for (const check::Rule* rule : check::rules::all) names.push_back(rule->name);
    return names[parse_choice(name, names)];
}

/// The keys of one end. Unless it is given, the MAC address follows from the IP address, as a simulated host's does.
class AddressKeys {
public:
    explicit AddressKeys(Address& address) : address_(address) {}

    Key ip(std::string_view name) {
        return {name, [this](std::string_view text) {
                    address_.ip = parse_ip(text);
                    if (!has_mac_) std::copy(address_.ip.end() - 4, address_.ip.end(), address_.mac.end() - 4);
                }};
    }
    Key mac(std::string_view name) {
        return {name, [this](std::string_view text) {
                    address_.mac = parse_mac(text);
                    has_mac_ = true;
                }};
    }

private:
    Address& address_;
    bool has_mac_ = false;
};

} // namespace

void read_settings(std::string_view text, const std::vector<Key>& keys) {
    std::vector<std::string_view> names(keys.size());
    std::ranges::transform(keys, names.begin(), &Key::name);
    std::set<std::size_t> given;
    for (const std::string& word : split_into_words(text)) {
        const std::size_t equals = word.find('=');
        if (equals == std::string::npos) throw InputError("expected KEY=VALUE, not " + in_quotes(word));
        const std::size_t key = parse_choice(word.substr(0, equals), names);
        if (!given.insert(key).second) throw InputError(in_quotes(names[key]) + " is given twice");
        in_context(names[key], [&] { keys[key].take(std::string_view(word).substr(equals + 1)); });
    }
}

std::uint32_t parse_within(std::string_view text, std::uint32_t least, std::uint32_t most) {
    const std::uint64_t value = parse_integer(text);
    if (value < least || value > most) throw InputError(fmt::format("{} is not from {} to {}", value, least, most));
    return value;
}

std::uint16_t parse_mtu(std::string_view text) {
    const std::uint64_t bytes = parse_size(text);
    if (!check::is_path_mtu(bytes)) throw InputError(in_quotes(text) + " is not 256, 512, 1024, 2048 or 4096");
    return bytes;
}

std::vector<std::string> parts_of(std::string_view list) {
    std::vector<std::string> parts;
    std::istringstream stream{std::string(list)};
    for (std::string part; std::getline(stream, part, ',');) parts.push_back(part);
    return parts;
}

Settings Settings::parse(std::string_view text) {
    constexpr auto framings = std::to_array<std::string_view>({"ethernet", "udp-payload", "no-icrc"});
    Settings settings;
    AddressKeys own(settings.own);
    AddressKeys design(settings.design);
    std::uint16_t udp_port = 0;
    read_settings(
        text, {own.ip("ip"),
               own.mac("mac"),
               design.ip("design_ip"),
               design.mac("design_mac"),
               number_key("vlan", settings.vlan, 0, 4094),
               number_key("pkey", settings.pkey, 1, 0xffff),
               {"framing", [&](auto value) { settings.framing = static_cast<Framing>(parse_choice(value, framings)); }},
               number_key("udp_port", udp_port, 1, 0xffff),
               {"seed", [&](auto value) { settings.seed = parse_integer(value); }},
               {"quiet", [&](auto value) { settings.quiet = parse_boolean(value); }},
               {"ignore", [&](auto value) {
                    for (const std::string& name : parts_of(value)) settings.ignored_rules.insert(parse_rule(name));
                }}});
    if (settings.own.ip == settings.design.ip) throw InputError("the peer and the design need different addresses");
    if (settings.own.mac == settings.design.mac)
        throw InputError("mac and design_mac must differ; unless given, each ends as its IP address does");
    if (is_ipv4(settings.own.ip) != is_ipv4(settings.design.ip)) throw InputError("ip and design_ip differ in version");
    if (settings.pkey == 0x8000) throw InputError("pkey: partition 0 is not valid");
    if (udp_port != 0 && settings.framing == Framing::ethernet)
        throw InputError("udp_port is only for a framing without UDP headers");
    if (udp_port != 0) settings.udp_port = udp_port;
    return settings;
}

QpSettings QpSettings::parse(std::string_view text) {
    constexpr auto types = std::to_array<std::string_view>({"rc", "uc", "ud"});
    QpSettings settings;
    read_settings(
        text, {{"type",
                [&](auto value) { settings.type = static_cast<QpType>(raw(QpType::rc) + parse_choice(value, types)); }},
               number_key("number", settings.number, 2, 0xfffffe)});
    return settings;
}

QpAttributes default_attributes() {
    return {.access = rights::remote,
            .qkey = 0x11111111,
            .timeout = 8,
            .min_rnr_timer = 1,
            .max_reads_outgoing = 16,
            .max_reads_incoming = 16};
}

QpAttributes parse_attributes(std::string_view text, QpType type) {
    QpAttributes qp = default_attributes();
    const auto only_if = [](bool applies, Key key) {
        if (!applies) key.take = [](std::string_view) { throw InputError("this type of QP has no use for it"); };
        return key;
    };
    const bool is_reliable = type == QpType::rc;
    read_settings(text, {number_key("design_qp", qp.destination_qp, 1, 0xfffffe),
                         {"mtu", [&](auto value) { qp.path_mtu = parse_mtu(value); }},
                         number_key("send_psn", qp.send_psn, 0, roce::Psn::mask),
                         only_if(type != QpType::ud, number_key("receive_psn", qp.receive_psn, 0, roce::Psn::mask)),
                         only_if(is_reliable, number_key("timeout", qp.timeout, 0, 31)),
                         only_if(is_reliable, number_key("retry_count", qp.retry_count, 0, 7)),
                         only_if(is_reliable, number_key("rnr_retry", qp.rnr_retry, 0, 7)),
                         only_if(is_reliable, number_key("min_rnr_timer", qp.min_rnr_timer, 0, 31)),
                         only_if(is_reliable, number_key("max_reads", qp.max_reads_outgoing, 1, 255)),
                         only_if(is_reliable, number_key("max_reads_incoming", qp.max_reads_incoming, 0, 255)),
                         only_if(type == QpType::ud, number_key("qkey", qp.qkey, 0, UINT32_MAX)),
                         number_key("traffic_class", qp.address.traffic_class, 0, 255)});
    if (qp.destination_qp == QpNumber{}) throw InputError("design_qp is missing");
    return qp;
}

} // namespace rnicsim::golden
