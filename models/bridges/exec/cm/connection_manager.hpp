#pragma once

#include <rnicsim/exec/cm/cm_protocol.hpp>
#include <rnicsim/exec/cm/mad_port.hpp>

namespace rnicsim::exec {

/// Holds the identifiers of all hosts, and joins their protocol to each adapter's QP 1 and to simulated time.
class ConnectionManager : public Module, private CmProtocol::Network {
public:
    ConnectionManager(const sc_core::sc_module_name& name, const Nodes& nodes);

    /// Runs on the thread of an adapter's driver until `end`. Calls `on_ready` once programs may use that adapter.
    void serve(VerbsDevice& device, const sc_core::sc_event& end, const std::function<void()>& on_ready);

    IdTable& ids() { return ids_; }
    AddressResolver& addresses() { return addresses_; }
    CmProtocol& protocol() { return protocol_; }

    void listen(CmId& id, std::uint32_t backlog);
    /// Also starts to open the ports at both ends of the route.
    void resolve(CmId& id, const rdma_ucm_resolve_ip& command);
    /// Waits until both are open, and refuses if one cannot be. `peer` is null for a real one.
    void await_ports(Thread& caller, const Node& node, const Node* peer);

    std::vector<Statistic> statistics() const override;

private:
    struct Host {
        VerbsDevice* device = nullptr;
        /// Null under the verbs backend. It has no wire, and all hosts have the real port's GIDs, so datagrams are
        /// copied from host to host.
        MadPort* port = nullptr;
    };

    Time time() const override { return now(); }
    void send(const Node& from, const MadRoute& route, const CmMessage& message) override;
    void set_alarm(Time due) override;
    void receive(const Node& node, const Mad& mad);
    MadPort* port_of(const Node* node) const { return node != nullptr ? hosts_[node->index].port : nullptr; }

    std::vector<Host> hosts_;
    IdTable ids_;
    AddressResolver addresses_;
    CmProtocol protocol_{ids_, addresses_, *this};
    Timer alarm_{[this] { protocol_.expire(); }};
    TimedQueue<std::pair<const Node*, Mad>> copies_{[this](const auto& copy) { receive(*copy.first, copy.second); }};
    Counter sent_{*this, "messages_sent"};
    Counter received_{*this, "messages_received"};
    Counter ignored_{*this, "datagrams_ignored"};
};

} // namespace rnicsim::exec
