/// TLM-2.0 base-protocol sockets that let a module state its behaviour once, for blocking and four-phase transport.
/// Times are absolute; the sockets turn them into timing annotations and back.
///
/// Two of these that are bound to each other, with no monitor, skip the phases and annotations and call each other's
/// handlers. They still keep the protocol's exclusion rules, so that the handlers run in the same order either way.
/// Where both ends say that those rules decide nothing, the two are fused, and a hop is one plain call.
#pragma once

#include <rnicsim/tlm/context.hpp>
#include <rnicsim/tlm/transaction.hpp>

namespace rnicsim {

/// Any socket of 32 bits that speaks the base protocol: ours, or the standard's own.
using AnyInitiator = tlm::tlm_base_initiator_socket_b<32, tlm::tlm_fw_transport_if<>, tlm::tlm_bw_transport_if<>>;
using AnyTarget = tlm::tlm_base_target_socket_b<32, tlm::tlm_fw_transport_if<>, tlm::tlm_bw_transport_if<>>;
/// Sockets that may stay unbound, for the edge of a module that holds others.
using OuterInitiator = tlm::tlm_initiator_socket<32, tlm::tlm_base_protocol_types, 1, sc_core::SC_ZERO_OR_MORE_BOUND>;
using OuterTarget = tlm::tlm_target_socket<32, tlm::tlm_base_protocol_types, 1, sc_core::SC_ZERO_OR_MORE_BOUND>;

inline void bind_sockets(AnyInitiator& initiator, AnyTarget& target) {
    initiator.get_base_port()(target.get_base_interface());
    target.get_base_port()(initiator.get_base_interface());
}
/// Binds a block's socket to that of the module which holds it.
inline void bind_sockets(AnyInitiator& inner, OuterInitiator& outer) {
    inner.get_base_port()(outer.get_base_port());
    outer.get_base_export()(inner.get_base_export());
}

/// Who sees to it that a socket's requests take effect in PCI Express's order. Where that matters, an ignore command of
/// length 0 is a fence, and a longer one takes the time of a read.
enum class Ordering : std::uint8_t {
    none,
    here,      ///< the socket, unless its target `keeps_order`; only such a target gets the ignore commands
    by_target, ///< the user vouches for the target's order, but it gets no ignore commands either
};

class ForeignTarget;
class TargetSocket;

class InitiatorSocket : public OuterInitiator {
public:
    /// Called once for each transaction, perhaps before send() returns and perhaps ahead of its time `at`.
    using ResponseHandler = Callback<void(Payload&, Time at)>;

    InitiatorSocket(const char* name, ResponseHandler on_response, Ordering ordering = Ordering::none);
    ~InitiatorSocket() override;

    Ordering ordering; ///< may be changed until elaboration ends
    /// Promises that it only passes on requests which another socket has put in order, or else ignores its responses.
    bool fusable = false;

    /// Starts a transaction at time `at`. With Timing::lt the caller must be a thread. An unbound socket answers
    /// with an address error.
    void send(Payload& payload, Time at, Timing timing);
    void send(Payload& payload, Time at) { send(payload, at, context_.settings.timing); }
    /// For DMA, whose answer may come later even in `lt`: no stage may wait for a foreign memory.
    void post(Payload& payload, Time at) { send(payload, at, Timing::at); }

    /// As send(), and faster if the socket is fused.
    void relay(Payload& payload, Time at, Timing timing) {
        if (obstacles_ != fused) [[unlikely]]
            return send_unfused(payload, at, timing);
        fused_request_(payload, at, timing);
    }

    bool get_dmi(Payload& payload, tlm::tlm_dmi& dmi);
    unsigned debug(Payload& payload);
    std::function<void(std::uint64_t first, std::uint64_t last)> on_dmi_invalidated;

private:
    friend class ForeignTarget;
    friend class TargetSocket;
    /// What keeps a request from going straight to the peer's handler.
    enum Obstacle : std::uint8_t {
        no_peer = 1,
        request_open = 2,     ///< sent, and its END_REQ has not come
        in_backward_call = 4, ///< the base protocol forbids a forward call from within one
        requests_wait = 8,
        fused = 16, ///< then there is no other
    };
    struct Request {
        Payload* payload = nullptr;
        Time at{};
    };
    struct Backward final : tlm::tlm_bw_transport_if<> {
        explicit Backward(InitiatorSocket& owner) : socket(owner) {}
        tlm::tlm_sync_enum nb_transport_bw(Payload&, tlm::tlm_phase&, sc_core::sc_time&) override;
        void invalidate_direct_mem_ptr(sc_dt::uint64 first, sc_dt::uint64 last) override;
        InitiatorSocket& socket;
        tlm::tlm_bw_transport_if<>* monitor = nullptr; ///< when set, calls from the target go through it
    };

    void end_of_elaboration() override;
    void send_to_peer(Payload& payload, Time at);
    void send_unfused(Payload& payload, Time at, Timing timing);
    void send_blocking(Payload& payload, Time at);
    void send_past_obstacles(Payload& payload, Time at);
    void send_in_phases(Payload& payload, Time at);
    void call_blocking(Payload& payload, Time at);
    void begin_request(Payload& payload, Time at);
    void take_response(Payload& payload, Time at);
    void send_waiting();

    std::uint8_t obstacles_ = no_peer;
    TargetSocket* peer_ = nullptr;
    Callback<void(Payload&, Time, Timing)> fused_request_{[](Payload&, Time, Timing) {}}; ///< the peer's handler
    ResponseHandler on_response_;
    SimulationContext& context_ = SimulationContext::current();
    std::unique_ptr<ForeignTarget> foreign_;
    Backward entry_{*this};
    Backward behind_monitor_{*this};
    std::unique_ptr<SocketMonitor> monitor_;
    tlm::tlm_fw_transport_if<>* target_ = nullptr;
    Payload* open_request_ = nullptr;
    Time target_ready_at_{}; ///< set by an END_REQ that came ahead of its time
    Fifo<Request> waiting_;
    Timer resume_{StageOrder::socket, [this] { send_waiting(); }};
};

class TargetSocket : public OuterTarget {
public:
    /// Must lead to one respond(), at once or later. `timing` says how the request came: b_transport waits for a
    /// later response, so a request from an `lt` stage must be answered at once, with its time annotated.
    using RequestHandler = Callback<void(Payload&, Time at, Timing timing)>;

    TargetSocket(const char* name, RequestHandler on_request);

    /// Promises that requests take effect in PCI Express's order, and that ignore commands are understood.
    bool keeps_order = false;
    /// Promises that a handler which responds, or passes the request on, does nothing after that.
    bool fusable = false;

    /// Ends a transaction at time `at`, with the response status that the payload has.
    void respond(Payload& payload, Time at);
    void respond(Payload& payload, Time at, tlm::tlm_response_status status) {
        payload.set_response_status(status);
        respond(payload, at);
    }

    /// As respond(), and faster if the socket is fused.
    void relay_response(Payload& payload, Time at) {
        if (obstacles_ != fused) [[unlikely]]
            return respond_unfused(payload, at);
        fused_response_(payload, at);
    }

    void invalidate_dmi(std::uint64_t first, std::uint64_t last);
    std::function<bool(Payload&, tlm::tlm_dmi&)> on_dmi_request;
    std::function<unsigned(Payload&)> on_debug;

private:
    friend class InitiatorSocket;
    /// What keeps a response from going straight to the peer's handler.
    enum Obstacle : std::uint8_t {
        no_peer = 1,
        response_open = 2,   ///< BEGIN_RESP sent, and its END_RESP has not come
        in_forward_call = 4, ///< the base protocol forbids a backward call from within one
        responses_wait = 8,
        fused = 16, ///< then there is no other
    };
    struct Response {
        Payload* payload = nullptr;
        Time at{};
    };
    /// A forward call that has not returned, and whose response can still go back on the return path.
    struct OpenCall {
        Payload* payload;
        OpenCall* older;
        Time responded_at = never;
        sc_core::sc_event* blocked = nullptr;
    };
    struct Forward final : tlm::tlm_fw_transport_if<> {
        explicit Forward(TargetSocket& owner) : socket(owner) {}
        void b_transport(Payload&, sc_core::sc_time&) override;
        tlm::tlm_sync_enum nb_transport_fw(Payload&, tlm::tlm_phase&, sc_core::sc_time&) override;
        bool get_direct_mem_ptr(Payload&, tlm::tlm_dmi&) override;
        unsigned transport_dbg(Payload&) override;
        TargetSocket& socket;
        tlm::tlm_fw_transport_if<>* monitor = nullptr; ///< when set, calls from the initiator go through it
    };

    void end_of_elaboration() override;
    /// Both return the time of the response; the first, `never` if that is still to come.
    Time take_request(Payload& payload, Time at);
    Time take_blocking_request(Payload& payload, Time at);
    Time take_foreign_call(Payload& payload, Time at);
    [[gnu::noinline]] void wait_for_response(OpenCall& call);
    void close_call(const OpenCall& call);
    void hold_response(Payload& payload, Time at);
    void respond_unfused(Payload& payload, Time at);
    void respond_past_obstacles(Payload& payload, Time at);
    void begin_response(Payload& payload, Time at);
    void respond_waiting();

    std::uint8_t obstacles_ = no_peer;
    OpenCall* newest_call_ = nullptr;
    InitiatorSocket* peer_ = nullptr;
    InitiatorSocket::ResponseHandler fused_response_{[](Payload&, Time) {}}; ///< the peer's handler
    RequestHandler on_request_;
    SimulationContext& context_ = SimulationContext::current();
    DeadlockWatch* deadlock_watch_ = nullptr; ///< set if the initiator is not ours
    Forward entry_{*this};
    Forward behind_monitor_{*this};
    std::unique_ptr<SocketMonitor> monitor_;
    tlm::tlm_bw_transport_if<>* initiator_ = nullptr;
    Time initiator_ready_at_{}; ///< set by an END_RESP that came ahead of its time
    Fifo<Response> waiting_;
    Timer resume_{StageOrder::socket, [this] { respond_waiting(); }};
};

// What follows is inline so that each hop has a call of its own, whose target the processor can predict.

[[gnu::always_inline]] inline void TargetSocket::close_call(const OpenCall& call) {
    OpenCall** link = &newest_call_;
    while (*link != &call) [[unlikely]] link = &(*link)->older; // blocked threads may return in any order
    *link = call.older;
}

[[gnu::always_inline]] inline Time TargetSocket::take_request(Payload& payload, Time at) {
    OpenCall call{&payload, newest_call_};
    newest_call_ = &call;
    obstacles_ |= in_forward_call;
    on_request_(payload, at, Timing::at);
    obstacles_ &= ~in_forward_call;
    close_call(call);
    if (call.responded_at == never) return never;
    if ((obstacles_ & (response_open | responses_wait)) == 0) [[likely]]
        return std::max(at, call.responded_at);
    hold_response(payload, call.responded_at);
    return never;
}

[[gnu::always_inline]] inline void InitiatorSocket::send_to_peer(Payload& payload, Time at) {
    obstacles_ |= request_open;
    const Time responded_at = peer_->take_request(payload, at);
    obstacles_ &= ~request_open;
    if (responded_at != never) on_response_(payload, responded_at);
}

[[gnu::always_inline]] inline void InitiatorSocket::send(Payload& payload, Time at, Timing timing) {
    if (timing == Timing::lt) return send_blocking(payload, at);
    if (obstacles_ != 0) [[unlikely]]
        return send_past_obstacles(payload, at);
    send_to_peer(payload, at);
    if (obstacles_ != 0) [[unlikely]]
        send_waiting();
}

[[gnu::always_inline]] inline void InitiatorSocket::take_response(Payload& payload, Time at) {
    obstacles_ |= in_backward_call;
    on_response_(payload, at);
    obstacles_ &= ~in_backward_call;
}

[[gnu::always_inline]] inline void TargetSocket::respond(Payload& payload, Time at) {
    if (OpenCall* call = newest_call_; call != nullptr) {
        if (call->payload != &payload || call->blocked != nullptr) return respond_past_obstacles(payload, at);
        call->responded_at = at;
        return;
    }
    if (obstacles_ != 0) [[unlikely]]
        return respond_past_obstacles(payload, at);
    obstacles_ = response_open;
    peer_->take_response(payload, at);
    obstacles_ &= ~response_open;
    if (obstacles_ != 0) [[unlikely]]
        respond_waiting();
}

} // namespace rnicsim
