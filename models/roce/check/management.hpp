/// The connection manager's datagrams (InfiniBand Architecture, volume 1, chapter 12).
#pragma once

#include <rnicsim/check/report.hpp>

#include <map>

namespace rnicsim::check {

/// Empty unless the packet is such a datagram. `captured` of its payload's bytes are real.
std::optional<ManagementMessage> decode_management(std::uint64_t frame, const roce::Packet& packet,
                                                   std::size_t captured);

/// What a request and its reply have settled for one of the two QPs.
struct Agreement {
    std::uint64_t frame = 0; ///< of the reply, and so the same for both QPs
    Gid other{};
    QpNumber other_qp{};
    std::uint32_t expected_psn = 0; ///< of the other's first request
    std::uint32_t mtu = 0;
};

/// Follows the messages, to know which QPs are connected to each other.
class Agreements {
public:
    void see(const ManagementMessage& message);
    const Agreement* find(const Gid& address, QpNumber qp) const;
    void forget(const Gid& address, QpNumber qp) { by_qp_.erase({address, qp}); }

private:
    std::map<std::pair<Gid, std::uint32_t>, ManagementMessage> requests_; ///< by sender and communication id
    std::map<std::pair<Gid, QpNumber>, Agreement> by_qp_;
};

} // namespace rnicsim::check
