/// How programs find the adapters: by RDMA netlink, and in a copy of what Linux shows in /sys and /dev.
#pragma once

#include <rnicsim/exec/node.hpp>

#include <filesystem>

namespace rnicsim::exec {

/// Writes one tree with all adapters, and one for each host.
void write_device_trees(const std::filesystem::path& directory, const Nodes& nodes);

/// One part of the answer to a request, for a process that sees `visible`; empty after the last.
std::vector<std::uint8_t> answer_netlink(ConstBytes request, std::uint64_t part, std::span<const Node> visible);

} // namespace rnicsim::exec
