/// What verbs, netlink and sysfs all tell of an adapter.
#pragma once

#include <rnicsim/exec/node.hpp>

#include <rdma/ib_user_verbs.h>

namespace rnicsim::exec {

inline constexpr std::uint64_t firmware_version = 1ULL << 32;
inline constexpr std::string_view firmware_version_text = "1.0.0";

/// libibverbs's enum ibv_port_state, which the kernel's headers lack.
namespace port_state {
inline constexpr std::uint8_t down = 1, active = 4;
} // namespace port_state

/// IB_UVERBS_DEVICE_*
std::uint32_t device_flags_of(const Node& node);

ib_uverbs_query_port_resp port_attributes_of(const Node& node, const PortAttributes& port);
/// Asks the port without a command, and so in no time.
ib_uverbs_query_port_resp present_port_attributes(const Node& node);

} // namespace rnicsim::exec
