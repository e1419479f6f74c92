#pragma once

#include <rnicsim/exec/node.hpp>
#include <rnicsim/support/child_process.hpp>
#include <rnicsim/support/file_descriptor.hpp>

#include <filesystem>

namespace rnicsim::exec {

/// Makes the hosts look like those of a cluster: their names and network interfaces, `rnicsim-on`, and what leads
/// mpirun to them. The preloaded library shows each process its own host's files.
class Cluster {
public:
    /// Writes into the run's directory, whose views of sysfs must exist.
    Cluster(std::filesystem::path directory, const Nodes& nodes);

    void add_to(LaunchOptions& options) const;

private:
    std::uint32_t reserve_aliases();

    std::filesystem::path directory_;
    const Nodes& nodes_;
    FileDescriptor reservation_;
};

} // namespace rnicsim::exec
