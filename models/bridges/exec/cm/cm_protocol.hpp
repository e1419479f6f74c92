#pragma once

#include <rnicsim/exec/cm/address_resolver.hpp>
#include <rnicsim/exec/cm/timeout_queue.hpp>

namespace rnicsim::exec {

/// The states, messages, retries and events of connections, as Linux's ib_cm and rdma_cm have them. It serves all
/// hosts, whose identifiers learn of each other only by messages.
class CmProtocol {
public:
    class Network {
    public:
        virtual ~Network() = default;
        virtual Time time() const = 0;
        /// It may be lost, and must not arrive during the call.
        virtual void send(const Node& from, const MadRoute& route, const CmMessage& message) = 0;
        /// Asks for a call of expire(), in place of the one asked for before.
        virtual void set_alarm(Time due) = 0;
    };

    struct Tally {
        std::uint64_t connections = 0;
        std::uint64_t retries = 0;
        std::uint64_t timeouts = 0;
        std::uint64_t backlog_drops = 0;
    };

    CmProtocol(IdTable& ids, const AddressResolver& addresses, Network& network)
        : ids_(ids), addresses_(addresses), network_(network) {}

    void connect(CmId& id, const rdma_ucm_connect& command);
    /// Answers a request, or a reply. If it refuses, it rejects the peer.
    void accept(CmId& id, const rdma_ucm_accept& command);
    void reject(CmId& id, const rdma_ucm_reject& command);
    void disconnect(CmId& id);
    /// The QP has had its first packet, which stands for an RTU that has not come yet.
    void establish(CmId& id);
    /// Tells the peer, and also destroys a listener's requests that the program has not seen.
    void destroy(CmId& id);

    /// Takes whatever a peer has sent.
    void receive(const Node& node, const MadRoute& route, const CmMessage& message);
    void expire();

    const Tally& tally() const { return tally_; }

private:
    struct Arrival;

    void send(const CmId& id, const CmMessage& message) { network_.send(*id.node, id.route, message); }
    void respond(const Arrival& arrival, const CmMessage& response);
    /// Sends the message until the identifier leaves the state.
    void ask(CmId& id, CmState state, const CmMessage& message);
    void enter(CmId& id, CmState state);
    void await(const CmId& id, const TimeoutQueue::Wait& wait);
    void give_up(CmId& id);
    void send_reply(CmId& id, const rdma_ucm_accept& command);
    void send_rejection(CmId& id, mad::Reason reason, ConstBytes private_data = {});
    void send_disconnect_request(CmId& id);

    CmId* addressee(const Arrival& arrival, std::uint32_t local_id, std::uint32_t remote_id);
    template <typename Condition>
    CmId* find_connected(const Arrival& arrival, const Condition& condition);
    CmId* find_by_sender(const Arrival& arrival);
    bool refuse_if_stale(const Arrival& arrival, std::uint32_t peer_qp);
    void refuse(const Arrival& arrival, mad::Reason reason);
    void take_request(const Arrival& arrival);
    void admit(const Arrival& arrival);
    void take_reply(const Arrival& arrival);
    void take_datagram_reply(const Arrival& arrival);
    void take_receipt(const Arrival& arrival);
    void take_rejection(const Arrival& arrival);
    void take_disconnect_request(const Arrival& arrival);

    IdTable& ids_;
    const AddressResolver& addresses_;
    Network& network_;
    TimeoutQueue timeouts_;
    Tally tally_;
};

} // namespace rnicsim::exec
