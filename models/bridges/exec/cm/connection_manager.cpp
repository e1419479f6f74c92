#include <rnicsim/exec/cm/connection_manager.hpp>

#include <rnicsim/roce/packet.hpp>

namespace rnicsim::exec {

ConnectionManager::ConnectionManager(const sc_core::sc_module_name& name, const Nodes& nodes)
    : Module(name), hosts_(nodes.size()), ids_(Random(settings().seed, this->name())), addresses_(nodes, ids_) {
    alarm_.is_time_out = true;
}

void ConnectionManager::serve(VerbsDevice& device, const sc_core::sc_event& end,
                              const std::function<void()>& on_ready) {
    const Node& node = device.node;
    MadPort port(device, [this, &node](const Mad& mad) { receive(node, mad); });
    // A real peer's request comes unannounced.
    if (!node.peers.empty()) port.await_open();
    hosts_[node.index] = {&device, node.real_port ? nullptr : &port};
    on_ready();
    sc_core::wait(end);
    port.close();
    hosts_[node.index] = {};
}

void ConnectionManager::listen(CmId& id, std::uint32_t backlog) {
    addresses_.listen(id, backlog);
    log("identifier {} listens on port {}", id.number, ntohs(id.source.sin6_port));
}

void ConnectionManager::resolve(CmId& id, const rdma_ucm_resolve_ip& command) {
    addresses_.resolve(id, command);
    if (id.state != CmState::address_resolved) return;
    for (MadPort* port : {port_of(id.node), port_of(id.peer_node)}) {
        if (port != nullptr) port->open();
    }
}

void ConnectionManager::await_ports(Thread& caller, const Node& node, const Node* peer) {
    caller.run_on(hosts_[node.index].device->host.cpu);
    try {
        for (MadPort* port : {port_of(&node), port_of(peer)}) {
            if (port != nullptr) port->await_open();
        }
    } catch (const driver::DriverError& error) {
        log("QP 1 cannot be made: {}", error.what());
        throw Refusal{static_cast<int>(error.error)};
    }
}

void ConnectionManager::send(const Node& from, const MadRoute& route, const CmMessage& message) {
    ++sent_;
    log("{} sends {} to {}, IDs {:#x} and {:#x}", from.device_name(), name_of(message.type),
        roce::format_gid(route.destination), message.local_id, message.remote_id);
    const Mad mad{route, encode(message)};
    if (MadPort* port = port_of(&from)) return port->send(mad);
    const Node* to = owner_of(addresses_.nodes(), route.destination);
    if (!from.real_port || to == nullptr || hosts_[to->index].device == nullptr) return;
    copies_.push(now() + hosts_[to->index].device->host.cpu.parameters().interrupt_latency, {to, mad});
}

void ConnectionManager::set_alarm(Time due) {
    alarm_.cancel();
    alarm_.wake_at(due);
}

void ConnectionManager::receive(const Node& node, const Mad& mad) {
    const std::optional<CmMessage> message = decode(mad.bytes);
    const bool can_answer = owner_of(addresses_.nodes(), mad.route.destination) == &node &&
                            !is_multicast(mad.route.source) &&
                            is_ipv4(mad.route.source) == is_ipv4(mad.route.destination) &&
                            resolve_neighbour(addresses_.nodes(), mad.route.source);
    if (!message || !can_answer) {
        ++ignored_;
        return log("{} ignores a datagram from {}", node.device_name(), roce::format_gid(mad.route.source));
    }
    ++received_;
    log("{} receives {} from {}", node.device_name(), name_of(message->type), roce::format_gid(mad.route.source));
    protocol_.receive(node, mad.route, *message);
}

std::vector<Statistic> ConnectionManager::statistics() const {
    std::vector<Statistic> all = Module::statistics();
    const auto add = [&all](std::string_view name, std::uint64_t count) {
        all.push_back({name, {}, static_cast<double>(count)});
    };
    const CmProtocol::Tally& tally = protocol_.tally();
    add("connections", tally.connections);
    add("retries", tally.retries);
    add("timeouts", tally.timeouts);
    add("backlog_drops", tally.backlog_drops);
    return all;
}

} // namespace rnicsim::exec
