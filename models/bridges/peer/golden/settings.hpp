/// The peer's settings, and the text of KEY=VALUE words in which every language gives them.
#pragma once

#include <rnicsim/abi/addresses.hpp>
#include <rnicsim/roce/packet.hpp>

#include <functional>
#include <set>
#include <vector>

namespace rnicsim::golden {

struct Key {
    std::string_view name;
    std::function<void(std::string_view value)> take;
};

/// These throw InputError, like the parse() functions below.
void read_settings(std::string_view text, const std::vector<Key>& keys);
std::uint32_t parse_within(std::string_view text, std::uint32_t least, std::uint32_t most);
std::uint16_t parse_mtu(std::string_view text);
/// The parts between commas.
std::vector<std::string> parts_of(std::string_view list);

template <typename Number>
Key number_key(std::string_view name, Number& value, std::uint32_t least, std::uint32_t most) {
    return {name, [&value, least, most](std::string_view text) {
                value = static_cast<Number>(parse_within(text, least, most));
            }};
}

/// What the bytes are that pass between the peer and the design.
enum class Framing : std::uint8_t {
    ethernet,
    udp_payload, ///< from the base transport header to the ICRC
    no_icrc,     ///< likewise, without the ICRC
};

struct Address {
    Gid ip{};
    MacAddress mac{};
};

struct Settings {
    Address own{ipv4_gid(0x0a000002), {2, 0, 10, 0, 0, 2}};
    Address design{ipv4_gid(0x0a000001), {2, 0, 10, 0, 0, 1}};
    std::uint16_t vlan = no_vlan;
    std::uint16_t pkey = roce::default_pkey;
    Framing framing = Framing::ethernet;
    std::uint16_t udp_port = 0xc000; ///< the source port both ways, where the framing shows none
    std::uint64_t seed = 1;
    bool quiet = false;
    std::set<std::string_view> ignored_rules;

    static Settings parse(std::string_view text);
};

struct QpSettings {
    QpType type = QpType::rc;
    QpNumber number{}; ///< 0 for the next that is free

    static QpSettings parse(std::string_view text);
};

/// The attributes with which a QP goes to RTS, but for its path.
QpAttributes default_attributes();
/// Takes only the keys that mean something to that type.
QpAttributes parse_attributes(std::string_view text, QpType type);

} // namespace rnicsim::golden
