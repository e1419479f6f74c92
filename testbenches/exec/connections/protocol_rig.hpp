#pragma once

#include <rnicsim/exec/cm/cm_protocol.hpp>

namespace rnicsim::exec {

/// The connection manager's protocol on two hosts, with a wire and a clock that the caller works by hand.
class ProtocolRig : private CmProtocol::Network {
public:
    static constexpr std::uint16_t port = 7471;

    ProtocolRig() {
        for (const std::uint8_t index : {0, 1}) {
            nodes[index] = {.index = index,
                            .mac = {2, 0, 0, 0, 0, index},
                            .ipv4 = 0x0a000001U + index,
                            .capabilities = {.node_guid = 0x100U + index}};
        }
    }

    CmId& make_id(EventChannel& channel, QpType type = QpType::rc) {
        CmId& id = ids.add(channel);
        id.uid = 1;
        id.qp_type = type;
        id.datagrams = type == QpType::ud;
        id.port_space = id.datagrams ? RDMA_PS_UDP : type == QpType::rc ? RDMA_PS_TCP : RDMA_PS_IB;
        return id;
    }

    /// On every host.
    CmId& listen(std::uint32_t backlog = 0, QpType type = QpType::rc) {
        CmId& id = make_id(server_events, type);
        addresses.bind(id, {AF_INET, htons(port)});
        addresses.listen(id, backlog);
        return id;
    }

    /// From host 1 to host 0. The request is then on the wire.
    CmId& connect(std::uint32_t qp = 17, QpType type = QpType::rc) {
        CmId& id = make_id(client_events, type);
        addresses.resolve(id, {.dst_addr = socket_address(nodes[0], AF_INET, ipv4_gid(nodes[0].ipv4), htons(port))});
        addresses.resolve_route(id);
        client_events.extract([&id](const EventChannel::Event& event) { return event.owner == id.number; });
        protocol.connect(id, {.conn_param = {.qp_num = qp,
                                             .responder_resources = 2,
                                             .initiator_depth = 3,
                                             .retry_count = 6,
                                             .rnr_retry_count = 5,
                                             .valid = 1}});
        return id;
    }

    void accept(CmId& server, std::uint32_t qp = 33) {
        protocol.accept(
            server,
            {2, {.qp_num = qp, .responder_resources = 3, .initiator_depth = 1, .rnr_retry_count = 4, .valid = 1}});
    }

    /// Takes the oldest datagram off the wire.
    Mad take() {
        const Mad mad = wire.at(0);
        wire.pop_front();
        return mad;
    }

    void deliver(const Mad& mad) {
        const Node* node = owner_of(nodes, mad.route.destination);
        const std::optional<CmMessage> message = decode(mad.bytes);
        if (node != nullptr && message) protocol.receive(*node, mad.route, *message);
    }

    /// Moves the clock to the next timeout, and says whether there was one.
    bool time_out() {
        if (alarm == never) return false;
        clock = alarm;
        protocol.expire();
        return true;
    }

    Nodes nodes{2};
    EventChannel client_events;
    EventChannel server_events;
    IdTable ids{Random(1, "rig")};
    AddressResolver addresses{nodes, ids};
    CmProtocol protocol{ids, addresses, *this};
    std::deque<Mad> wire;
    Time clock{};
    Time alarm = never;

private:
    Time time() const override { return clock; }
    void send(const Node& /*from*/, const MadRoute& route, const CmMessage& message) override {
        wire.push_back({route, encode(message)});
    }
    void set_alarm(Time due) override { alarm = due; }
};

} // namespace rnicsim::exec
