/// ARP and IPv6 neighbour discovery on behalf of stations that have no IP stack.
#pragma once

#include <rnicsim/abi/addresses.hpp>

#include <functional>
#include <optional>
#include <vector>

namespace rnicsim::bridges {

/// It also has the link-local IPv6 address that follows from its MAC address.
struct Station {
    MacAddress mac{};
    std::uint32_t ipv4 = 0; ///< in host byte order

    bool has(const Gid& address) const { return address == ipv4_gid(ipv4) || address == link_local_gid(mac); }
};

/// The answer, if `frame` asks for one of the stations; otherwise empty.
std::vector<std::uint8_t> answer_neighbour_query(ConstBytes frame, std::span<const Station> stations);

/// The same on behalf of every address that is `elsewhere`. A machine that tests its own address gets no answer.
std::vector<std::uint8_t> answer_as_proxy(ConstBytes frame, const MacAddress& mac,
                                          const std::function<bool(const Gid&)>& elsewhere);

std::vector<std::uint8_t> make_arp_request(const Station& asker, std::uint32_t ipv4);
/// Who sent the frame, if it is an ARP request or reply.
std::optional<Station> arp_sender(ConstBytes frame);

} // namespace rnicsim::bridges
