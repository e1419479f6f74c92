/// TLM-2.0 base-protocol sockets that let a module state its behaviour once, for blocking and four-phase transport.
/// Times are absolute; the sockets turn them into timing annotations and back.
#pragma once

#include <rnicsim/tlm/scheduler.hpp>
#include <rnicsim/tlm/transaction.hpp>

namespace rnicsim {

/// Stands between an initiator socket and its target; the benches' protocol checker is one.
class SocketMonitor : public tlm::tlm_fw_transport_if<>, public tlm::tlm_bw_transport_if<> {};

/// Makes a monitor that passes each call on to `target` or `initiator`.
using MonitorFactory = std::function<std::unique_ptr<SocketMonitor>(
    const char* socket_name, tlm::tlm_fw_transport_if<>& target, tlm::tlm_bw_transport_if<>& initiator)>;

/// When set before elaboration ends, every socket of ours, initiator or target, gets a monitor.
MonitorFactory& monitor_factory();

class InitiatorSocket
    : public tlm::tlm_initiator_socket<32, tlm::tlm_base_protocol_types, 1, sc_core::SC_ZERO_OR_MORE_BOUND> {
public:
    /// Called once for each transaction, perhaps before send() returns and perhaps ahead of its time `at`.
    using ResponseHandler = std::function<void(Payload&, Time at)>;

    InitiatorSocket(const char* name, ResponseHandler on_response);

    /// Starts a transaction at time `at`. With Timing::lt the caller must be a thread. An unbound socket answers
    /// with an address error.
    void send(Payload& payload, Time at, Timing timing = simulation_settings().timing);

    bool get_dmi(Payload& payload, tlm::tlm_dmi& dmi);
    unsigned debug(Payload& payload);
    std::function<void(std::uint64_t first, std::uint64_t last)> on_dmi_invalidated;

private:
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
    void begin_request(Payload& payload, Time at);
    void send_waiting();

    ResponseHandler on_response_;
    Backward entry_{*this};
    Backward behind_monitor_{*this};
    std::unique_ptr<SocketMonitor> monitor_;
    tlm::tlm_fw_transport_if<>* target_ = nullptr;
    Payload* open_request_ = nullptr; ///< sent, and its END_REQ has not come
    Time target_ready_at_{};          ///< set by an END_REQ that came ahead of its time
    bool in_backward_call_ = false;   ///< the base protocol forbids a forward call from within one
    Fifo<Request> waiting_;
    Timer resume_{[this] { send_waiting(); }};
};

class TargetSocket
    : public tlm::tlm_target_socket<32, tlm::tlm_base_protocol_types, 1, sc_core::SC_ZERO_OR_MORE_BOUND> {
public:
    /// Must lead to one respond(), at once or later. `timing` says how the request came: b_transport waits for a
    /// later response, so a request from an `lt` stage must be answered at once, with its time annotated.
    using RequestHandler = std::function<void(Payload&, Time at, Timing timing)>;

    TargetSocket(const char* name, RequestHandler on_request);

    /// Ends a transaction at time `at`, with the response status that the payload has.
    void respond(Payload& payload, Time at);
    void respond(Payload& payload, Time at, tlm::tlm_response_status status) {
        payload.set_response_status(status);
        respond(payload, at);
    }

    void invalidate_dmi(std::uint64_t first, std::uint64_t last);
    std::function<bool(Payload&, tlm::tlm_dmi&)> on_dmi_request;
    std::function<unsigned(Payload&)> on_debug;

private:
    struct Response {
        Payload* payload = nullptr;
        Time at{};
    };
    /// A forward call that has not returned, and whose response can still go back on the return path.
    struct OpenCall {
        Payload* payload;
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
    tlm::tlm_sync_enum begin_request(Payload& payload, tlm::tlm_phase& phase, sc_core::sc_time& delay);
    void begin_response(Payload& payload, Time at);
    void respond_waiting();

    RequestHandler on_request_;
    Forward entry_{*this};
    Forward behind_monitor_{*this};
    std::unique_ptr<SocketMonitor> monitor_;
    tlm::tlm_bw_transport_if<>* initiator_ = nullptr;
    OpenCall* request_call_ = nullptr;
    std::vector<OpenCall*> blocking_calls_;
    bool response_open_ = false; ///< BEGIN_RESP sent, and its END_RESP has not come
    Time initiator_ready_at_{};  ///< set by an END_RESP that came ahead of its time
    Fifo<Response> waiting_;
    Timer resume_{[this] { respond_waiting(); }};
};

} // namespace rnicsim
