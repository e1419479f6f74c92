#include <rnicsim/tlm/sockets.hpp>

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

void TargetSocket::wait_for_response(OpenCall& call) {
    sc_core::sc_event responded;
    call.blocked = &responded;
    sc_core::wait(responded);
    call.blocked = nullptr;
}

[[gnu::always_inline]] inline Time TargetSocket::take_blocking_request(Payload& payload, Time at) {
    OpenCall call{&payload, newest_call_};
    newest_call_ = &call;
    on_request_(payload, at, Timing::lt);
    if (call.responded_at == never) [[unlikely]]
        wait_for_response(call);
    close_call(call);
    return call.responded_at;
}

InitiatorSocket::InitiatorSocket(const char* name, ResponseHandler on_response)
    : tlm_initiator_socket(name), on_response_(std::move(on_response)) {
    bind(entry_);
}

void InitiatorSocket::end_of_elaboration() {
    if (size() == 0) return;
    target_ = (*this)[0];
    if (monitor_factory()) {
        monitor_ = monitor_factory()(name(), *target_, behind_monitor_);
        target_ = monitor_.get();
        entry_.monitor = monitor_.get();
    }
    auto* ours = dynamic_cast<TargetSocket::Forward*>(target_);
    if (ours == nullptr) return Scheduler::instance().expect_foreign_work();
    peer_ = &ours->socket;
    peer_->peer_ = this;
    obstacles_ &= ~no_peer;
    peer_->obstacles_ &= ~TargetSocket::no_peer;
}

void InitiatorSocket::send_blocking(Payload& payload, Time at) {
    if (peer_ != nullptr) return on_response_(payload, peer_->take_blocking_request(payload, at));
    if (target_ == nullptr) return send_past_obstacles(payload, at);
    sc_core::sc_time delay = annotation_for(at);
    target_->b_transport(payload, delay);
    on_response_(payload, annotated_time(delay));
}

void InitiatorSocket::send_past_obstacles(Payload& payload, Time at) {
    if (target_ == nullptr) {
        payload.set_response_status(tlm::TLM_ADDRESS_ERROR_RESPONSE);
        on_response_(payload, at);
    } else if (obstacles_ == no_peer) {
        begin_request(payload, at);
        send_waiting();
    } else {
        if ((obstacles_ & (request_open | requests_wait)) == 0) resume_.wake_now();
        waiting_.push({&payload, at});
        obstacles_ |= requests_wait;
    }
}

void InitiatorSocket::begin_request(Payload& payload, Time at) {
    if (peer_ != nullptr) return send_to_peer(payload, at);
    tlm::tlm_phase phase = tlm::BEGIN_REQ;
    const sc_core::sc_time sent_delay = annotation_for(std::max(at, target_ready_at_));
    sc_core::sc_time delay = sent_delay;
    open_request_ = &payload;
    obstacles_ |= request_open;
    const tlm::tlm_sync_enum status = target_->nb_transport_fw(payload, phase, delay);
    if (status == tlm::TLM_ACCEPTED) return;
    open_request_ = nullptr;
    obstacles_ &= ~request_open;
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
    while ((obstacles_ & request_open) == 0 && !waiting_.empty()) {
        const Request request = waiting_.pop();
        if (waiting_.empty()) obstacles_ &= ~requests_wait;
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
        socket.obstacles_ &= ~request_open;
        socket.target_ready_at_ = at;
        if (!socket.waiting_.empty()) socket.resume_.wake_at(at);
    }
    if (phase == tlm::END_REQ) return tlm::TLM_ACCEPTED;
    const std::uint8_t outer_call = socket.obstacles_ & in_backward_call;
    socket.take_response(payload, at);
    socket.obstacles_ |= outer_call;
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
    if (dynamic_cast<InitiatorSocket::Backward*>(initiator_) == nullptr) Scheduler::instance().expect_foreign_work();
    if (!monitor_factory()) return;
    monitor_ = monitor_factory()(name(), behind_monitor_, *initiator_);
    initiator_ = monitor_.get();
    entry_.monitor = monitor_.get();
}

void TargetSocket::Forward::b_transport(Payload& payload, sc_core::sc_time& delay) {
    if (monitor != nullptr) return monitor->b_transport(payload, delay);
    delay = annotation_for(socket.take_blocking_request(payload, annotated_time(delay)));
}

tlm::tlm_sync_enum TargetSocket::Forward::nb_transport_fw(Payload& payload, tlm::tlm_phase& phase,
                                                          sc_core::sc_time& delay) {
    if (monitor != nullptr) return monitor->nb_transport_fw(payload, phase, delay);
    const Time at = annotated_time(delay);
    if (phase == tlm::END_RESP) {
        socket.obstacles_ &= ~response_open;
        socket.initiator_ready_at_ = at;
        if (!socket.waiting_.empty()) socket.resume_.wake_at(at);
        return tlm::TLM_COMPLETED;
    }
    if (phase != tlm::BEGIN_REQ) return tlm::TLM_ACCEPTED;
    const std::uint8_t outer_call = socket.obstacles_ & in_forward_call;
    const Time responded_at = socket.take_request(payload, at);
    socket.obstacles_ |= outer_call;
    if (responded_at == never) {
        phase = tlm::END_REQ;
        return tlm::TLM_UPDATED;
    }
    if (responded_at > at) delay = annotation_for(responded_at);
    return tlm::TLM_COMPLETED;
}

void TargetSocket::hold_response(Payload& payload, Time at) {
    waiting_.push({&payload, at});
    obstacles_ |= responses_wait;
}

void TargetSocket::respond_past_obstacles(Payload& payload, Time at) {
    for (OpenCall* call = newest_call_; call != nullptr; call = call->older) {
        if (call->payload != &payload || call->responded_at != never) continue;
        call->responded_at = at;
        if (call->blocked != nullptr) {
            call->blocked->notify();
            Scheduler::instance().yield();
        }
        return;
    }
    if ((obstacles_ & ~no_peer) == 0) {
        begin_response(payload, at);
        return respond_waiting();
    }
    if ((obstacles_ & (response_open | responses_wait)) == 0) resume_.wake_now();
    hold_response(payload, at);
}

void TargetSocket::begin_response(Payload& payload, Time at) {
    obstacles_ |= response_open;
    if (peer_ != nullptr) {
        peer_->take_response(payload, at);
        obstacles_ &= ~response_open;
        return;
    }
    tlm::tlm_phase phase = tlm::BEGIN_RESP;
    const sc_core::sc_time sent_delay = annotation_for(std::max(at, initiator_ready_at_));
    sc_core::sc_time delay = sent_delay;
    // The initiator may drop its reference before the call has returned through every interconnect.
    const bool counted = payload.has_mm();
    if (counted) payload.acquire();
    if (initiator_->nb_transport_bw(payload, phase, delay) != tlm::TLM_ACCEPTED) obstacles_ &= ~response_open;
    if (delay != sent_delay) initiator_ready_at_ = annotated_time(delay);
    if (counted) payload.release();
}

void TargetSocket::respond_waiting() {
    while ((obstacles_ & response_open) == 0 && !waiting_.empty()) {
        const Response response = waiting_.pop();
        if (waiting_.empty()) obstacles_ &= ~responses_wait;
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
