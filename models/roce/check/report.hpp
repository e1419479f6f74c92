/// What the capture checker finds.
#pragma once

#include <rnicsim/roce/packet.hpp>

#include <optional>
#include <vector>

namespace rnicsim::check {

/// An error is something that no network can cause. A warning may be the network's doing, or the application's.
enum class Severity : std::uint8_t { warning, error };

struct Rule {
    std::string_view name;
    Severity severity;
    std::string_view meaning;
};

/// How traffic that seems to break a rule may yet be correct.
enum class Doubt : std::uint8_t {
    none,
    late_start,   ///< the packet that is missing may have passed before the capture began
    reconnection, ///< the packets that disagree may be of different connections
    rival,        ///< the responses fit other requests with the same UDP port
};

struct Finding {
    std::uint64_t frame = 0; ///< from 1, as in Wireshark
    const Rule* rule = nullptr;
    std::string detail;
    Doubt doubt = Doubt::none;

    Severity severity() const { return doubt == Doubt::none ? rule->severity : Severity::warning; }
};

/// The requests that one QP sent to another, and their responses.
struct Connection {
    std::uint64_t first_frame = 0;
    roce::Service service{};
    Gid requester{};
    Gid responder{};
    std::optional<QpNumber> requester_qp; ///< only responses, datagrams and the connection manager tell
    std::optional<QpNumber> responder_qp; ///< only requests and the connection manager tell
    std::uint32_t mtu = 0;                ///< 0 if no message was long enough to show it
    std::uint64_t packets = 0;
    std::uint64_t repeats = 0; ///< request packets with a PSN seen before
    std::uint64_t bytes = 0;   ///< each PSN once, READs included
    std::uint64_t sends = 0;
    std::uint64_t writes = 0;
    std::uint64_t reads = 0;
    std::uint64_t atomics = 0;
    std::uint64_t acks = 0;
    std::uint64_t naks = 0;
    std::uint64_t rnr_naks = 0;
};

/// A datagram of the connection manager. It has the fields that its kind has.
struct ManagementMessage {
    std::uint64_t frame = 0;
    Gid source{};
    Gid destination{};
    std::string_view name; ///< "REQ", "REP" and so on
    std::uint32_t local_id = 0;
    std::optional<std::uint32_t> remote_id{};
    std::optional<QpNumber> qp{};       ///< the sender's; in a DREQ, the receiver's
    std::optional<std::uint32_t> psn{}; ///< the first that the sender expects
    std::optional<std::uint32_t> mtu{};
    std::string detail{};
};

struct Totals {
    std::uint64_t frames = 0;
    std::uint64_t roce = 0;
    std::uint64_t damaged = 0;
    std::uint64_t truncated = 0; ///< by the capture, so that the ICRC is not verified
    std::uint64_t ecn_marked = 0;
    std::uint64_t cnps = 0;
};

struct Report {
    Totals totals;
    std::vector<Connection> connections; ///< by first frame
    std::vector<Finding> findings;       ///< by frame
    std::vector<ManagementMessage> management;
    bool began_late = false;   ///< some connection was under way at the first frame
    std::uint64_t excused = 0; ///< responses that were taken to answer requests from before the capture
};

} // namespace rnicsim::check
