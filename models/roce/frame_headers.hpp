#pragma once

#include <rnicsim/abi/frame_report.hpp>

namespace rnicsim::roce {

/// Where the headers of an Ethernet frame lie. One that is cut short counts as absent.
struct FrameHeaders {
    std::uint16_t tag_type = 0;   ///< the EtherType of the outermost VLAN tag; 0 without one
    std::uint16_t tag = 0;        ///< its priority, drop eligibility and VLAN
    std::uint16_t ether_type = 0; ///< behind the tags
    FrameNetwork network = FrameNetwork::other;
    FrameTransport transport = FrameTransport::other;
    std::uint8_t protocol = 0; ///< behind IPv6's extension headers
    bool is_fragment = false;  ///< only the first has a transport header

    // Offsets into the frame.
    std::size_t network_at = 0;
    std::size_t source_at = 0;            ///< the IP addresses lie one after the other
    std::size_t final_destination_at = 0; ///< differs from the second under a routing header
    std::size_t transport_at = 0;         ///< for IPsec, where its SPI is
    std::size_t payload_at = 0;           ///< TCP and UDP
    std::size_t end = 0;                  ///< as the IP header claims, which may be beyond the frame

    std::size_t address_bytes() const { return network == FrameNetwork::ipv4 ? 4 : 16; }
    bool has_ports() const { return transport == FrameTransport::tcp || transport == FrameTransport::udp; }
};

FrameHeaders find_headers(ConstBytes frame);

} // namespace rnicsim::roce
