#pragma once

#include <rnicsim/abi/mad.hpp>
#include <rnicsim/abi/verbs.hpp>

namespace rnicsim::exec {

using MadBytes = std::array<std::uint8_t, mad::size>;

/// Between which two addresses a management datagram travels, and how it is marked.
struct MadRoute {
    Gid source{};
    Gid destination{};
    std::uint32_t flow_label = 0;
    std::uint8_t traffic_class = 0;

    MadRoute reversed() const { return {destination, source}; }
};

struct Mad {
    MadRoute route;
    MadBytes bytes{};
};

/// Any message of the connection manager. Each type has some of the fields, as <rnicsim/abi/mad.hpp> lists them, and
/// "local" means the sender. Timeouts are exponents: 4.096 us times 2 to that power.
struct CmMessage {
    mad::Attribute type = mad::Attribute::req;
    std::uint64_t transaction = 0;
    std::uint32_t local_id = 0;
    std::uint32_t remote_id = 0;
    std::uint64_t service_id = 0;
    std::uint64_t guid = 0;

    std::uint32_t qp = 0;
    std::uint32_t xrc_qp = 0;
    std::uint32_t psn = 0;
    std::uint32_t qkey = 0;
    mad::Transport transport{};
    std::uint8_t extended_transport = 0;
    std::uint8_t responder_resources = 0;
    std::uint8_t initiator_depth = 0;
    std::uint8_t flow_control = 0;
    std::uint8_t retry_count = 0;
    std::uint8_t rnr_retry_count = 0;
    std::uint8_t srq = 0;
    std::uint8_t ack_delay = 0;
    std::uint32_t vendor_id = 0; ///< of enhanced connection establishment, like the next
    std::uint32_t vendor_options = 0;

    MadRoute path;
    std::uint8_t mtu = 0; ///< enum ibv_mtu
    std::uint8_t hop_limit = 0;
    std::uint8_t ack_timeout = 0;

    std::uint8_t local_response_timeout = 0;
    std::uint8_t remote_response_timeout = 0;
    std::uint8_t max_retries = 0;
    std::uint8_t service_timeout = 0;
    mad::Subject subject{};
    mad::Reason reason{};
    mad::SidrStatus status{};

    std::array<std::uint8_t, 224> private_data{};
};

MadBytes encode(const CmMessage& message);
/// Empty unless the bytes are a message from REQ to SIDR_REP, in the versions and with the method that those have.
std::optional<CmMessage> decode(ConstBytes bytes);

} // namespace rnicsim::exec
