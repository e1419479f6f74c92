#pragma once

#include <rnicsim/golden/request.hpp>

#include <stdexcept>

namespace rnicsim::conformance {

using golden::Request;

/// What a design's new RC QP must be set to, and the memory region that goes with it.
struct Connection {
    Gid peer_ip{};
    MacAddress peer_mac{};
    QpNumber peer_qp{};
    std::uint16_t mtu = 1024;
    std::uint32_t send_psn = 0; ///< the design's first, like the next
    std::uint32_t receive_psn = 0;
    std::uint8_t timeout = 14;
    std::uint8_t retry_count = 7;
    std::uint8_t rnr_retry = 7;
    std::uint8_t min_rnr_timer = 1;
    std::uint8_t max_reads = 1;            ///< each way
    std::uint32_t access = rights::remote; ///< the peer's rights to the region
    std::uint32_t bytes = 0;               ///< of the region: exactly so many, from a multiple of 8
    std::uint64_t peer_address = 0;        ///< of the region that the design's requests will reach, like the next
    MemoryKey peer_key{};
};

struct Endpoint {
    QpNumber qp{};
    std::uint64_t address = 0; ///< of the region
    MemoryKey key{};
};

/// The calls by which a test drives the software side of a design. Each may take simulated time, and may throw to fail
/// the test. Only those that the design's offer calls for need be supplied.
class Design {
public:
    virtual ~Design() = default;

    virtual Endpoint connect(const Connection& connection) = 0;
    /// The QP must fall silent, and drop its work and its completions.
    virtual void disconnect(QpNumber qp) = 0;
    /// These two reach the QP's region.
    virtual void write_memory(QpNumber qp, std::uint64_t address, ConstBytes data) = 0;
    virtual void read_memory(QpNumber qp, std::uint64_t address, Bytes data) = 0;

    virtual void post_send(QpNumber /*qp*/, const Request& /*request*/) { refuse("post_send"); }
    virtual void post_receive(QpNumber /*qp*/, const Request& /*request*/) { refuse("post_receive"); }
    /// The QP's next completion, if there is one: its id, opcode and status, and a receive's length and immediate.
    virtual std::optional<Completion> poll(QpNumber /*qp*/) { refuse("poll"); }

private:
    [[noreturn]] static void refuse(const std::string& call) {
        throw std::logic_error("the offer calls for " + call + ", and the design has none");
    }
};

} // namespace rnicsim::conformance
