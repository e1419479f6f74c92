#pragma once

#include <rnicsim/verbs/real_port.hpp>

#include <infiniband/umad.h>
#include <infiniband/umad_types.h>

#include <optional>

namespace rnicsim::verbs {

inline constexpr std::size_t mad_bytes = 256;

/// A management datagram, with the address of its other end.
struct Mad {
    ib_mad_addr_t address{};
    std::array<std::uint8_t, mad_bytes> bytes{};
};

/// An agent for one management class on the real port's QP 1, which the kernel shares out through libibumad.
class MadAgent {
public:
    enum class Hears : std::uint8_t { answers, all_sends };

    /// Throws std::runtime_error, whose text is the cause and its remedy.
    MadAgent(const RealPort& port, std::uint8_t management_class, std::uint8_t version, Hears hears);
    MadAgent(const MadAgent&) = delete;
    MadAgent& operator=(const MadAgent&) = delete;
    ~MadAgent() { umad_close_port(port_id_); }

    int descriptor() const { return umad_get_fd(port_id_); }
    /// To QP 1. With a time-out the kernel waits for the answer, and repeats the request. Returns an errno.
    int send(const Mad& mad, int timeout_ms = 0, int retries = 0);
    /// Nothing, with errno set, if none has come in time or a request has gone unanswered.
    std::optional<Mad> receive(int timeout_ms);

private:
    int port_id_;
    std::uint32_t agent_id_ = 0;
    std::vector<std::uint8_t> buffer_;
};

} // namespace rnicsim::verbs
