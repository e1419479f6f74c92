#pragma once

#include <rnicsim/exec/file.hpp>
#include <rnicsim/exec/node.hpp>
#include <rnicsim/support/random.hpp>

#include <deque>

#include <netinet/in.h>
#include <rdma/rdma_user_cm.h>

namespace rnicsim::exec {

/// What /dev/infiniband/rdma_cm does, for all hosts. It follows the states and events of Linux's connection manager,
/// but its messages go straight from one identifier to another, after a fixed delay, and not over the wire.
class ConnectionManager : public Module {
public:
    ConnectionManager(const sc_core::sc_module_name& name, const Nodes& nodes, Files& files);

    std::shared_ptr<File> open_channel();

private:
    class Channel : public File {
    public:
        explicit Channel(ConnectionManager& manager) : manager_(manager) {}
        Result write(Thread& caller, ConstBytes data) override;
        void release() override;

        /// Keeps the descriptor readable while there are events.
        void show_readiness();

        struct Event {
            std::uint32_t owner; ///< for a connection request, the listener
            rdma_ucm_event_resp content;
        };
        std::deque<Event> events;

    private:
        ConnectionManager& manager_;
        bool readable_ = false;
    };

    enum class State : std::uint8_t {
        idle,
        bound,
        listening,
        address_resolved,
        route_resolved,
        request_sent,
        request_received,
        reply_sent,
        reply_received,
        established,
        disconnect_sent,
        disconnect_received,
        disconnected,
        finished,
    };

    struct Identifier {
        std::uint32_t number = 0;
        Channel* channel = nullptr;
        std::uint64_t user_name = 0; ///< 0 until the program accepts a request
        std::uint16_t port_space = 0;
        bool datagrams = false;
        std::uint32_t confined_to = any_host;
        State state = State::idle;
        std::uint32_t events_reported = 0;

        sockaddr_in6 source{}; ///< or a sockaddr_in, like the next
        sockaddr_in6 destination{};
        bool owns_port = false;
        const Node* node = nullptr; ///< none for the wildcard address
        const Node* peer_node = nullptr;
        std::uint32_t peer = 0;

        bool reuse_address = false;
        bool own_family_only = false;
        std::uint8_t traffic_class = 0;
        std::uint8_t ack_timeout = 17;
        std::uint32_t psn = 0;
        std::uint32_t peer_psn = 0;
        rdma_ucm_conn_param terms{};       ///< the peer's QP and retry counts, and this side's read depths
        std::vector<std::uint32_t> groups; ///< the numbers of its multicast memberships
    };

    enum class Kind : std::uint8_t {
        request,
        reply,
        ready,
        reject,
        disconnect_request,
        disconnect_reply,
        timeout,
    };

    struct Letter {
        Kind kind{};
        std::uint32_t from = 0;
        std::uint32_t to = 0;
        rdma_ucm_conn_param terms{};
        std::uint32_t detail = 0; ///< a reply's first PSN, a rejection's reason, or the state that a timeout ends
    };

    /// A command on its way through a handler.
    struct Invocation {
        Channel& channel;
        Process& process;
        ConstBytes input;
        std::size_t output_size;

        template <typename T>
        T take(std::size_t least = sizeof(T)) const;
        template <typename T>
        void give(std::uint64_t address, const T& response) const;
    };

    // connection_commands.cpp: what a program asks for.
    void execute(std::uint32_t command, const Invocation& call);
    Identifier& find(const Invocation& call, std::uint32_t number);
    void create_identifier(const Invocation& call);
    void bind(Identifier& id, sockaddr_in6 address);
    bool port_is_taken(const Identifier& id, const Node* node, const sockaddr_in6& address, bool to_listen) const;
    void listen(Identifier& id);
    void resolve_address(Identifier& id, const rdma_ucm_resolve_ip& command);
    void join_group(const Invocation& call);
    void leave_group(const Invocation& call);
    void query_route(const Invocation& call);
    void qp_attributes(const Invocation& call);
    void get_event(const Invocation& call);
    void set_option(const Invocation& call);
    void migrate(const Invocation& call);
    const Node* node_at(const Identifier& id, const sockaddr_in6& address) const;

    // connection_manager.cpp: the exchange between two identifiers.
    Identifier& add_identifier(Channel& channel);
    void connect(Identifier& id, const rdma_ucm_conn_param& terms);
    void accept(Identifier& id, const rdma_ucm_accept& command);
    void reject(Identifier& id, const rdma_ucm_reject& command);
    void disconnect(Identifier& id);
    void destroy(Identifier& id);
    void send(Kind kind, const Identifier& from, const rdma_ucm_conn_param& terms = {}, std::uint32_t detail = 0);
    void start_timeout(const Identifier& id);
    void deliver(const Letter& letter);
    void take_request(Identifier& client, const Letter& letter);
    void take_reply(Identifier& client, const Letter& letter);
    void take_rejection(Identifier& id, const Letter& letter);
    Identifier* find_listener(const Identifier& client);
    void report(Identifier& id, std::uint32_t event, int status = 0, rdma_ucm_event_resp content = {});
    static ib_uverbs_ah_attr path_of(const Identifier& id);

    const Nodes& nodes_;
    Files& files_;
    Random random_;
    std::map<std::uint32_t, Identifier> identifiers_;
    std::uint32_t last_number_ = 0;
    std::uint16_t last_port_ = 0;
    TimedQueue<Letter> letters_{[this](const Letter& letter) { deliver(letter); }};
    TimedQueue<Letter> timeouts_{[this](const Letter& letter) { deliver(letter); }};
    Counter connections_{*this, "connections"};
};

/// librdmacm's enum rdma_cm_event_type, which the kernel's headers lack.
namespace cm_event {
enum : std::uint32_t {
    address_resolved = 0,
    address_error = 1,
    route_resolved = 2,
    connect_request = 4,
    connect_response = 5,
    unreachable = 7,
    rejected = 8,
    established = 9,
    disconnected = 10,
    multicast_join = 12,
    timewait_exit = 15,
    user = 18,
    internal = 19,
};
} // namespace cm_event

/// The Q_Key of the UDP port space.
inline constexpr std::uint32_t datagram_qkey = 0x01234567;

/// The GID index that goes with a socket address.
inline std::uint8_t gid_index_of(const sockaddr_in6& address) {
    return address.sin6_family == AF_INET ? Node::ipv4_index : Node::link_local_index;
}

} // namespace rnicsim::exec
