#pragma once

#include <rnicsim/exec/cm/address_resolver.hpp>
#include <rnicsim/exec/uverbs/verbs_device.hpp>

namespace rnicsim::exec {

/// Connects the identifiers of all hosts. It follows the states and events of Linux's connection manager,
/// but its messages go straight from one identifier to another, after a fixed delay, and not over the wire.
class ConnectionManager : public Module {
public:
    ConnectionManager(const sc_core::sc_module_name& name, const Nodes& nodes);

    /// Runs on the thread of an adapter's driver until `end`. Calls `on_ready` once programs may use that adapter.
    void serve(VerbsDevice& /*device*/, const sc_core::sc_event& end, const std::function<void()>& on_ready) {
        on_ready();
        sc_core::wait(end);
    }

    IdTable& ids() { return ids_; }
    AddressResolver& addresses() { return addresses_; }

    void listen(CmId& id);
    void connect(CmId& id, const rdma_ucm_conn_param& conn_param);
    void accept(CmId& id, const rdma_ucm_accept& command);
    void reject(CmId& id, const rdma_ucm_reject& command);
    void disconnect(CmId& id);
    /// The QP has had its first packet, which stands for an RTU that has not come yet.
    void establish(const CmId& id) { deliver({.type = MessageType::ready_to_use, .to = id.number}); }
    /// Tells the peer, and also destroys a listener's requests that the program has not seen.
    void destroy(CmId& id);

private:
    enum class MessageType : std::uint8_t {
        request,
        reply,
        ready_to_use,
        reject,
        disconnect_request,
        disconnect_reply,
        timeout,
    };

    struct Message {
        MessageType type{};
        std::uint32_t from = 0;
        std::uint32_t to = 0;
        rdma_ucm_conn_param conn_param{};
        std::uint32_t detail = 0; ///< a reply's first PSN, a rejection's reason, or the state that a timeout ends
    };

    void send(MessageType type, const CmId& from, const rdma_ucm_conn_param& conn_param = {}, std::uint32_t detail = 0);
    void start_timeout(const CmId& id);
    void deliver(const Message& message);
    void take_request(CmId& client, const Message& message);
    void take_reply(CmId& client, const Message& message);
    void take_rejection(CmId& id, const Message& message);

    IdTable ids_;
    AddressResolver addresses_;
    TimedQueue<Message> messages_{[this](const Message& message) { deliver(message); }};
    TimedQueue<Message> timeouts_{[this](const Message& message) { deliver(message); }};
    Counter connections_{*this, "connections"};
};

} // namespace rnicsim::exec
