/// ARP and IPv6 neighbour discovery on behalf of simulated hosts, which have no IP stack.
#pragma once

#include <rnicsim/abi/verbs.hpp>

#include <optional>
#include <vector>

namespace rnicsim::bridges {

/// It also has the link-local IPv6 address that follows from its MAC address.
struct Station {
    MacAddress mac{};
    std::uint32_t ipv4 = 0; ///< in host byte order
};

/// The answer, if `frame` asks for one of the stations; otherwise empty.
std::vector<std::uint8_t> answer_neighbour_query(ConstBytes frame, std::span<const Station> stations);

std::vector<std::uint8_t> make_arp_request(const Station& asker, std::uint32_t ipv4);
/// Who sent the frame, if it is an ARP request or reply.
std::optional<Station> arp_sender(ConstBytes frame);

} // namespace rnicsim::bridges
