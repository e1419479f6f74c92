#pragma once

#include <rnicsim/exec/cm/id_table.hpp>

namespace rnicsim::exec {

/// An IPv4 address gives its mapped form.
Gid gid_of(const sockaddr_in6& address);
/// Refuses any other family of addresses.
void require_ip(const sockaddr_in6& address);

/// Binds identifiers to hosts and ports, and finds the host and the listener at an address.
class AddressResolver {
public:
    AddressResolver(const Nodes& nodes, IdTable& ids) : nodes_(nodes), ids_(ids) {}

    void bind(CmId& id, sockaddr_in6 address);
    void listen(CmId& id);
    /// Reports the outcome as an event.
    void resolve(CmId& id, const rdma_ucm_resolve_ip& command);
    /// Null if nothing listens at the client's destination.
    CmId* find_listener(const CmId& client) const;

private:
    const Node* node_at(const CmId& id, const sockaddr_in6& address) const;
    bool port_is_taken(const CmId& id, const Node* node, const sockaddr_in6& address, bool to_listen) const;

    const Nodes& nodes_;
    IdTable& ids_;
    std::uint16_t last_port_ = 0;
};

} // namespace rnicsim::exec
