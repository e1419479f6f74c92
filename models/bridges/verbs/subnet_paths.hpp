#pragma once

#include <rnicsim/bridges/event_loop.hpp>
#include <rnicsim/verbs/mad_agent.hpp>

#include <infiniband/sa.h>

namespace rnicsim::verbs {

/// A simulated adapter is a RoCE one, and its driver knows no LID. On InfiniBand the subnet administrator does.
class SubnetPaths {
public:
    struct Path {
        Gid destination{};
        std::uint16_t lid = 0;
        std::uint8_t service_level = 0;
    };

    /// Warns if the port is an InfiniBand one, and the administrator cannot be asked.
    explicit SubnetPaths(RealPort& port);

    /// Both block while they ask, and throw a device::Refusal.
    Path to_gid(const Gid& source, const Gid& destination);
    Path to_lid(const Gid& source, std::uint16_t lid);

private:
    struct Known {
        Path path;
        bridges::RealClock::time_point expiry;
    };

    Path find(const std::function<bool(const Path&)>& matches, const ibv_path_record& wanted, std::uint64_t components,
              const std::string& name);
    std::optional<Path> ask(const ibv_path_record& wanted, std::uint64_t components);

    RealPort& port_;
    std::optional<MadAgent> agent_;
    std::uint32_t last_transaction_ = 0;
    std::vector<Known> known_;
};

} // namespace rnicsim::verbs
