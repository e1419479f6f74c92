/// RDMA netlink, by which libibverbs finds the adapters before it tries /sys.
#pragma once

#include <rnicsim/exec/node.hpp>

namespace rnicsim::exec {

/// One part of the answer to a request, for a process that sees `visible`; empty after the last.
std::vector<std::uint8_t> answer_netlink(ConstBytes request, std::uint64_t part, std::span<const Node> visible);

} // namespace rnicsim::exec
