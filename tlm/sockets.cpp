#include <rnicsim/tlm/sockets.hpp>

#include <rnicsim/tlm/deadlock_watch.hpp>
#include <rnicsim/tlm/foreign_target.hpp>

#include <algorithm>

namespace rnicsim {
namespace {

[[gnu::always_inline]] inline sc_core::sc_time annotation_for(Time at) {
    return kernel_clock::sc_time_of(at - kernel_clock::time_of(kernel_clock::steps_now()));
}

[[gnu::always_inline]] inline Time annotated_time(const sc_core::sc_time& delay) {
    return kernel_clock::time_of(kernel_clock::steps_now() + delay.value());
}

struct LentManager final : tlm::tlm_mm_interface {
    void free(Payload* /*payload*/) override {
        if (released) released->notify();
    }
    std::optional<sc_core::sc_event> released;
};

} // namespace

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

InitiatorSocket::InitiatorSocket(const char* name, ResponseHandler on_response, Ordering ordering)
    : tlm_initiator_socket(name), ordering(ordering), on_response_(std::move(on_response)) {
    bind(entry_);
}

InitiatorSocket::~InitiatorSocket() = default;

void InitiatorSocket::end_of_elaboration() {
    if (size() == 0) return;
    target_ = (*this)[0];
    auto* ours = dynamic_cast<TargetSocket::Forward*>(target_);
    const bool is_foreign = ours == nullptr || &ours->socket.context_ != &context_ ||
                            (ordering != Ordering::none && !ours->socket.keeps_order);
    if (const MonitorFactory& make_monitor = context_.monitor_factory()) {
        monitor_ = make_monitor(name(), *target_, behind_monitor_);
        target_ = monitor_.get();
        entry_.monitor = monitor_.get();
    }
    if (is_foreign) {
        foreign_ = std::make_unique<ForeignTarget>(*this);
        return context_.scheduler.expect_foreign_neighbours();
    }
    if (monitor_) return context_.scheduler.expect_foreign_work();
    peer_ = &ours->socket;
    peer_->peer_ = this;
    obstacles_ &= ~no_peer;
    peer_->obstacles_ &= ~TargetSocket::no_peer;
    if (!fusable || !peer_->fusable) return;
    obstacles_ = fused;
    fused_request_ = peer_->on_request_;
    peer_->obstacles_ = TargetSocket::fused;
    peer_->fused_response_ = on_response_;
}

void InitiatorSocket::send_unfused(Payload& payload, Time at, Timing timing) { send(payload, at, timing); }

void InitiatorSocket::send_blocking(Payload& payload, Time at) {
    if (obstacles_ == fused) return fused_request_(payload, at, Timing::lt);
    if (peer_ != nullptr) return on_response_(payload, peer_->take_blocking_request(payload, at));
    if (target_ == nullptr) return send_past_obstacles(payload, at);
    if (foreign_ && foreign_->takes_blocking_calls()) return foreign_->send(payload, at);
    call_blocking(payload, at);
}

void InitiatorSocket::call_blocking(Payload& payload, Time at) {
    sc_core::sc_time delay = annotation_for(at);
    target_->b_transport(payload, delay);
    on_response_(payload, annotated_time(delay));
}

void InitiatorSocket::send_past_obstacles(Payload& payload, Time at) {
    if (obstacles_ == fused) return fused_request_(payload, at, Timing::at);
    if (foreign_ && ordering != Ordering::none) return foreign_->send(payload, at);
    send_in_phases(payload, at);
}

void InitiatorSocket::send_in_phases(Payload& payload, Time at) {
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
        begin_request(*request.payload, std::max(request.at, resume_.now()));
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
    const auto* ours = dynamic_cast<InitiatorSocket::Backward*>(initiator_);
    if (ours == nullptr || &ours->socket.context_ != &context_) {
        context_.scheduler.expect_foreign_neighbours();
        deadlock_watch_ = &context_.deadlock_watch();
    }
    const MonitorFactory& make_monitor = context_.monitor_factory();
    if (!make_monitor) return;
    monitor_ = make_monitor(name(), behind_monitor_, *initiator_);
    initiator_ = monitor_.get();
    entry_.monitor = monitor_.get();
}

void TargetSocket::Forward::b_transport(Payload& payload, sc_core::sc_time& delay) {
    if (monitor != nullptr) return monitor->b_transport(payload, delay);
    const Time at = annotated_time(delay);
    delay = annotation_for(socket.deadlock_watch_ != nullptr ? socket.take_foreign_call(payload, at)
                                                             : socket.take_blocking_request(payload, at));
}

Time TargetSocket::take_foreign_call(Payload& payload, Time at) {
    // It may go on in phases, for which it needs a memory manager.
    LentManager manager;
    const bool lent = !payload.has_mm();
    if (lent) {
        payload.set_mm(&manager);
        payload.acquire();
    }
    deadlock_watch_->begin(DeadlockWatch::Direction::inbound, *this, payload);
    const Time responded_at = std::max(at, take_blocking_request(payload, at));
    deadlock_watch_->end(DeadlockWatch::Direction::inbound, payload);
    if (lent) {
        payload.release();
        if (payload.get_ref_count() != 0) sc_core::wait(manager.released.emplace());
        payload.set_mm(nullptr);
    }
    return responded_at;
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
    DeadlockWatch* const watch = socket.deadlock_watch_;
    if (watch != nullptr) watch->begin(DeadlockWatch::Direction::inbound, socket, payload);
    const Time responded_at = socket.take_request(payload, at);
    socket.obstacles_ |= outer_call;
    if (responded_at == never) {
        phase = tlm::END_REQ;
        return tlm::TLM_UPDATED;
    }
    if (watch != nullptr) watch->end(DeadlockWatch::Direction::inbound, payload);
    if (responded_at > at) delay = annotation_for(responded_at);
    return tlm::TLM_COMPLETED;
}

void TargetSocket::hold_response(Payload& payload, Time at) {
    waiting_.push({&payload, at});
    obstacles_ |= responses_wait;
}

void TargetSocket::respond_unfused(Payload& payload, Time at) { respond(payload, at); }

void TargetSocket::respond_past_obstacles(Payload& payload, Time at) {
    if (obstacles_ == fused) return fused_response_(payload, at);
    for (OpenCall* call = newest_call_; call != nullptr; call = call->older) {
        if (call->payload != &payload || call->responded_at != never) continue;
        call->responded_at = at;
        if (call->blocked != nullptr) {
            call->blocked->notify();
            context_.scheduler.yield();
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
    if (deadlock_watch_ != nullptr) deadlock_watch_->end(DeadlockWatch::Direction::inbound, payload);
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
        begin_response(*response.payload, std::max(response.at, resume_.now()));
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
