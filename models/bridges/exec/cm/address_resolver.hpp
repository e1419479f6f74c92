#pragma once

#include <rnicsim/exec/cm/id_table.hpp>

namespace rnicsim::exec {

/// Binds identifiers to hosts and ports, and finds the host and the listener at an address.
class AddressResolver {
public:
    AddressResolver(const Nodes& nodes, IdTable& ids) : nodes_(nodes), ids_(ids) {}

    void bind(CmId& id, sockaddr_in6 address);
    void listen(CmId& id, std::uint32_t backlog);
    /// Each reports its outcome as an event.
    void resolve(CmId& id, const rdma_ucm_resolve_ip& command);
    void resolve_route(CmId& id) const;

    /// Null if nothing listens on that host for that service and family. AF_UNSPEC stands for either family.
    CmId* find_listener(const Node& node, std::uint64_t service_id, sa_family_t family) const;
    const Nodes& nodes() const { return nodes_; }

private:
    /// The one that the loopback address means.
    const Node& own_node(const CmId& id) const;
    /// The errno for binding there, or 0 if the port is free.
    int conflict_at(const CmId& id, const Node* node, const sockaddr_in6& address, bool alone) const;

    const Nodes& nodes_;
    IdTable& ids_;
    std::uint16_t last_port_ = 0;
};

} // namespace rnicsim::exec
