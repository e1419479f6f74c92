#include <rnicsim/tlm/sockets.hpp>

#include <rnicsim/tlm/kernel_clock.hpp>

#include <algorithm>

namespace rnicsim {
namespace {

[[gnu::always_inline]] inline sc_core::sc_time annotation_for(Time at) {
    return kernel_clock::sc_time_of(at - kernel_clock::time_of(kernel_clock::steps_now()));
}

[[gnu::always_inline]] inline Time annotated_time(const sc_core::sc_time& delay) {
    return kernel_clock::time_of(kernel_clock::steps_now() + delay.value());
}

} // namespace

MonitorFactory& monitor_factory() {
    static MonitorFactory factory;
    return factory;
}

InitiatorSocket::InitiatorSocket(const char* name, ResponseHandler on_response)
    : tlm_initiator_socket(name), on_response_(std::move(on_response)) {
    bind(entry_);
}

void InitiatorSocket::end_of_elaboration() {
    if (size() == 0) return;
    target_ = (*this)[0];
    if (!monitor_factory()) return;
    monitor_ = monitor_factory()(name(), *target_, behind_monitor_);
    target_ = monitor_.get();
    entry_.monitor = monitor_.get();
}

void InitiatorSocket::send(Payload& payload, Time at, Timing timing) {
    if (target_ == nullptr) {
        payload.set_response_status(tlm::TLM_ADDRESS_ERROR_RESPONSE);
        on_response_(payload, at);
    } else if (timing == Timing::lt) {
        sc_core::sc_time delay = annotation_for(at);
        target_->b_transport(payload, delay);
        on_response_(payload, annotated_time(delay));
    } else if (open_request_ != nullptr || !waiting_.empty()) {
        waiting_.push({&payload, at});
    } else if (in_backward_call_) {
        waiting_.push({&payload, at});
        resume_.wake_now();
    } else {
        begin_request(payload, at);
        if (!waiting_.empty()) send_waiting();
    }
}

[[gnu::always_inline]] inline void InitiatorSocket::begin_request(Payload& payload, Time at) {
    tlm::tlm_phase phase = tlm::BEGIN_REQ;
    const sc_core::sc_time sent_delay = annotation_for(std::max(at, target_ready_at_));
    sc_core::sc_time delay = sent_delay;
    open_request_ = &payload;
    const tlm::tlm_sync_enum status = target_->nb_transport_fw(payload, phase, delay);
    if (status == tlm::TLM_ACCEPTED) return;
    open_request_ = nullptr;
    if (status == tlm::TLM_UPDATED && delay != sent_delay) target_ready_at_ = annotated_time(delay);
    if (status == tlm::TLM_UPDATED && phase != tlm::BEGIN_RESP) return;

    const Time responded_at = annotated_time(delay);
    if (status == tlm::TLM_UPDATED) {
        phase = tlm::END_RESP;
        target_->nb_transport_fw(payload, phase, delay);
    }
    on_response_(payload, responded_at);
}

void InitiatorSocket::send_waiting() {
    while (open_request_ == nullptr && !waiting_.empty()) {
        const Request request = waiting_.pop();
        begin_request(*request.payload, std::max(request.at, now()));
    }
}

tlm::tlm_sync_enum InitiatorSocket::Backward::nb_transport_bw(Payload& payload, tlm::tlm_phase& phase,
                                                              sc_core::sc_time& delay) {
    if (monitor != nullptr) return monitor->nb_transport_bw(payload, phase, delay);
    if (phase != tlm::END_REQ && phase != tlm::BEGIN_RESP) return tlm::TLM_ACCEPTED;
    const Time at = annotated_time(delay);
    if (socket.open_request_ == &payload) {
        socket.open_request_ = nullptr;
        socket.target_ready_at_ = at;
        if (!socket.waiting_.empty()) socket.resume_.wake_at(at);
    }
    if (phase == tlm::END_REQ) return tlm::TLM_ACCEPTED;
    const bool nested = std::exchange(socket.in_backward_call_, true);
    socket.on_response_(payload, at);
    socket.in_backward_call_ = nested;
    return tlm::TLM_COMPLETED;
}

void InitiatorSocket::Backward::invalidate_direct_mem_ptr(sc_dt::uint64 first, sc_dt::uint64 last) {
    if (socket.on_dmi_invalidated) socket.on_dmi_invalidated(first, last);
}

bool InitiatorSocket::get_dmi(Payload& payload, tlm::tlm_dmi& dmi) {
    return target_ != nullptr && target_->get_direct_mem_ptr(payload, dmi);
}

unsigned InitiatorSocket::debug(Payload& payload) { return target_ != nullptr ? target_->transport_dbg(payload) : 0; }

TargetSocket::TargetSocket(const char* name, RequestHandler on_request)
    : tlm_target_socket(name), on_request_(std::move(on_request)) {
    bind(entry_);
}

void TargetSocket::end_of_elaboration() {
    if (size() == 0) return;
    initiator_ = (*this)[0];
    if (!monitor_factory()) return;
    monitor_ = monitor_factory()(name(), behind_monitor_, *initiator_);
    initiator_ = monitor_.get();
    entry_.monitor = monitor_.get();
}

void TargetSocket::Forward::b_transport(Payload& payload, sc_core::sc_time& delay) {
    if (monitor != nullptr) return monitor->b_transport(payload, delay);
    OpenCall call{&payload};
    socket.blocking_calls_.push_back(&call);
    socket.on_request_(payload, annotated_time(delay), Timing::lt);
    if (call.responded_at == never) {
        sc_core::sc_event responded;
        call.blocked = &responded;
        sc_core::wait(responded);
    }
    std::erase(socket.blocking_calls_, &call);
    delay = annotation_for(call.responded_at);
}

tlm::tlm_sync_enum TargetSocket::Forward::nb_transport_fw(Payload& payload, tlm::tlm_phase& phase,
                                                          sc_core::sc_time& delay) {
    if (monitor != nullptr) return monitor->nb_transport_fw(payload, phase, delay);
    if (phase == tlm::BEGIN_REQ) return socket.begin_request(payload, phase, delay);
    if (phase != tlm::END_RESP) return tlm::TLM_ACCEPTED;
    socket.response_open_ = false;
    socket.initiator_ready_at_ = annotated_time(delay);
    if (!socket.waiting_.empty()) socket.resume_.wake_at(annotated_time(delay));
    return tlm::TLM_COMPLETED;
}

[[gnu::always_inline]] inline tlm::tlm_sync_enum TargetSocket::begin_request(Payload& payload, tlm::tlm_phase& phase,
                                                                             sc_core::sc_time& delay) {
    const Time at = annotated_time(delay);
    OpenCall call{&payload};
    OpenCall* const outer = std::exchange(request_call_, &call);
    on_request_(payload, at, Timing::at);
    request_call_ = outer;

    if (call.responded_at != never) {
        if (!response_open_ && waiting_.empty()) {
            if (call.responded_at > at) delay = annotation_for(call.responded_at);
            return tlm::TLM_COMPLETED;
        }
        waiting_.push({&payload, call.responded_at});
    }
    phase = tlm::END_REQ;
    return tlm::TLM_UPDATED;
}

void TargetSocket::respond(Payload& payload, Time at) {
    if (request_call_ != nullptr && request_call_->payload == &payload) {
        request_call_->responded_at = at;
        return;
    }
    for (OpenCall* call : blocking_calls_) {
        if (call->payload != &payload || call->responded_at != never) continue;
        call->responded_at = at;
        if (call->blocked != nullptr) {
            call->blocked->notify();
            Scheduler::instance().yield();
        }
        return;
    }
    if (response_open_ || !waiting_.empty()) {
        waiting_.push({&payload, at});
        return;
    }
    if (request_call_ != nullptr) { // the base protocol forbids a backward call from within a forward one
        waiting_.push({&payload, at});
        resume_.wake_now();
        return;
    }
    begin_response(payload, at);
    if (!waiting_.empty()) respond_waiting();
}

[[gnu::always_inline]] inline void TargetSocket::begin_response(Payload& payload, Time at) {
    tlm::tlm_phase phase = tlm::BEGIN_RESP;
    const sc_core::sc_time sent_delay = annotation_for(std::max(at, initiator_ready_at_));
    sc_core::sc_time delay = sent_delay;
    response_open_ = true;
    // The initiator may drop its reference before the call has returned through every interconnect.
    const bool counted = payload.has_mm();
    if (counted) payload.acquire();
    if (initiator_->nb_transport_bw(payload, phase, delay) != tlm::TLM_ACCEPTED) response_open_ = false;
    if (delay != sent_delay) initiator_ready_at_ = annotated_time(delay);
    if (counted) payload.release();
}

void TargetSocket::respond_waiting() {
    while (!response_open_ && !waiting_.empty()) {
        const Response response = waiting_.pop();
        begin_response(*response.payload, std::max(response.at, now()));
    }
}

bool TargetSocket::Forward::get_direct_mem_ptr(Payload& payload, tlm::tlm_dmi& dmi) {
    if (socket.on_dmi_request) return socket.on_dmi_request(payload, dmi);
    dmi.init();
    dmi.allow_read_write(); // in a refusal, this says that neither kind of access will be granted
    return false;
}

unsigned TargetSocket::Forward::transport_dbg(Payload& payload) {
    return socket.on_debug ? socket.on_debug(payload) : 0;
}

void TargetSocket::invalidate_dmi(std::uint64_t first, std::uint64_t last) {
    if (initiator_ != nullptr) initiator_->invalidate_direct_mem_ptr(first, last);
}

} // namespace rnicsim
