#include <rnicsim/verbs/verbs_backend.hpp>

namespace rnicsim::verbs {

VerbsBackend::VerbsBackend(const sc_core::sc_module_name& name, bridges::EventLoop& event_loop, RealPort& port)
    : Backend(name), event_loop_(event_loop), port_(port), device_(port, *this) {
    const int notifications = device_.channel().descriptor();
    const int events = device_.event_descriptor();
    event_loop_.watch(notifications,
                      [this, notifications] { after_reading(notifications, device_.channel().read_notification()); });
    event_loop_.watch(events, [this, events] { after_reading(events, device_.read_event(events_)); });
}

VerbsBackend::~VerbsBackend() {
    event_loop_.unwatch(device_.channel().descriptor());
    event_loop_.unwatch(device_.event_descriptor());
}

void VerbsBackend::post_send(QpHandle handle, const SendRequest& request, roce::Origin origin,
                             std::span<const BusAddress> /*pages*/) {
    RealQp& qp = device_.qp(handle);
    WorkRequest& record = qp.record_send(++last_wr_id_, request, origin.slot);
    ++posted_;
    if (qp.in_error()) return qp.complete_locally(record, Status::flushed);
    if (origin.fault != Status::success) return qp.complete_locally(record, origin.fault);
    if (qp.get() == nullptr) {
        port_.warn_once("management datagrams are dropped, because QP 1 belongs to this machine's kernel");
        return qp.complete_locally(record, Status::success);
    }
    const Status status = qp.start_send(last_wr_id_, request, record);
    if (status == Status::success) return;
    diagnose({"backend-refused", fmt::format("QP {}, send slot {}", qp.get()->qp_num, origin.slot),
              "the real device does not take this request", "completed with an error; the QP is now in ERR"});
    qp.complete_locally(record, status);
}

void VerbsBackend::post_receive(QpHandle handle, const ReceiveRequest& request, roce::Origin origin) {
    ++posted_;
    device_.qp(handle).post_receive(++last_wr_id_, request, origin);
}

void VerbsBackend::post_shared_receive(SrqHandle handle, const ReceiveRequest& request, roce::Origin origin) {
    ++posted_;
    if (device_.srq(handle).post(++last_wr_id_, request, origin)) return;
    events_.push_back({EventType::srq_error, raw(handle)});
    deliverer_.wake_now();
}

void VerbsBackend::gid_bound(std::uint32_t index, std::uint32_t real_index) {
    log("GID {} is the real port's GID {}", index, real_index);
}

void VerbsBackend::completed_locally(QpHandle qp) {
    completed_locally_.insert(qp);
    deliverer_.wake_now();
}

void VerbsBackend::after_reading(int descriptor, bool succeeded) {
    if (succeeded) return deliverer_.wake_at(event_loop_.arrival());
    if (errno != EAGAIN) event_loop_.unwatch(descriptor);
}

void VerbsBackend::prepare_for_control() {
    deliver();
    // A QP may be about to go, and the slots that it took from an SRQ must come back first.
    for (ibv_cq* cq : device_.shared_receive_cqs()) drain(cq);
}

void VerbsBackend::deliver() {
    for (ibv_cq* cq : device_.channel().take_notified()) {
        ibv_req_notify_cq(cq, 0);
        drain(cq);
    }
    for (const QpHandle handle : std::exchange(completed_locally_, {})) {
        if (RealQp* qp = device_.find_qp(handle)) {
            report_finished(qp->sends());
            report_finished(qp->receives());
        }
    }
    for (const AsyncEvent& event : std::exchange(events_, {})) results->raise(event);
}

void VerbsBackend::drain(ibv_cq* cq) {
    std::array<ibv_wc, 16> batch;
    for (int count = 0; (count = ibv_poll_cq(cq, batch.size(), batch.data())) > 0;) {
        for (const ibv_wc& real : std::span(batch).first(count)) take_completion(real);
    }
}

void VerbsBackend::take_completion(const ibv_wc& real) {
    RealQp* qp = device_.find_qp(QpNumber{real.qp_num});
    if (qp == nullptr) return;
    const bool is_send = qp->sends().contains(real.wr_id);
    const bool shared = !is_send && qp->spec().srq != no_srq;
    WorkRequests& requests = is_send ? qp->sends() : shared ? device_.srq(qp->spec().srq).receives() : qp->receives();
    const auto found = requests.find(real.wr_id);
    if (found == requests.end()) return; // from before a reset

    qp->complete(found->second, real);
    if (!shared) return report_finished(requests);
    report(found->second);
    requests.erase(found);
}

void VerbsBackend::report(const WorkRequest& request) {
    ++completed_;
    results->complete(request.completion, request.slot,
                      request.signalled || request.completion.status != Status::success);
}

void VerbsBackend::report_finished(WorkRequests& requests) {
    for (; !requests.empty() && requests.begin()->second.done; requests.erase(requests.begin())) {
        report(requests.begin()->second);
    }
}

} // namespace rnicsim::verbs
