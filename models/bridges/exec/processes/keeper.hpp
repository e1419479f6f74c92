/// A process between the simulator and the command, which adopts the command's orphans. It ends them all when the
/// command has ended or the simulator has, even by SIGKILL.
#pragma once

#include <rnicsim/support/child_process.hpp>

#include <filesystem>

namespace rnicsim::exec {

/// Returns the keeper's id. It passes signals on, and exits with the command's status as a shell reports that. If the
/// simulator has gone, it also removes `directory`.
pid_t start_kept(const std::vector<std::string>& command, const LaunchOptions& options,
                 const std::filesystem::path& directory);

/// Kills and reaps the calling process's children, and theirs as it adopts them.
void kill_descendants();

} // namespace rnicsim::exec
