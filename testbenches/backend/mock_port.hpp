/// What the devices of `rnicsim exec` lack or cannot be made to do: libibumad, InfiniBand, a limit on locked memory,
/// and failure.
#pragma once

#include <rnicsim/verbs/mad_agent.hpp>

#include <map>

namespace rnicsim::bench {

struct MockPort {
    static constexpr std::uint16_t own_lid = 7;
    static constexpr std::uint16_t manager_lid = 1;
    static constexpr std::uint8_t service_level = 3;

    // Set these before the port is opened.
    bool infiniband = false;
    bool says_soft_roce = false;
    bool has_own_events = false; ///< those of raise(), in place of the device's
    int umad_open_error = 0;
    int umad_register_error = 0;

    std::map<Gid, std::uint16_t> lids; ///< what the subnet administrator knows
    unsigned path_queries = 0;
    std::vector<ibv_ah_attr> paths; ///< of the QPs that have been connected
    std::vector<verbs::Mad> sent;   ///< by the connection manager's agent
    std::size_t locked_bytes = 0;

    void deliver(const verbs::Mad& mad) const;
    /// To every context.
    void raise(ibv_event_type type) const;
    void unplug();

    std::map<int, int> agents; ///< the far end of each one's socket, by its own
    int manager_agent = -1;
    std::vector<int> event_pipes;
};

inline MockPort mock_port;

} // namespace rnicsim::bench
