/// RDMA netlink, by which libibverbs finds the adapters before it tries /sys, and which the `rdma` tool reads.
#pragma once

#include <rnicsim/exec/cm/id_table.hpp>
#include <rnicsim/exec/uverbs/verbs_device.hpp>

namespace rnicsim::exec {

/// What a process sees.
struct NetlinkView {
    std::span<VerbsDevice* const> devices; ///< of consecutive hosts; null while a driver is down
    IdTable& ids;
};

/// The messages that answer a datagram of requests from the socket with this port id, one after the other.
std::vector<std::uint8_t> answer_netlink(ConstBytes datagram, std::uint32_t port_id, const NetlinkView& view);

} // namespace rnicsim::exec
