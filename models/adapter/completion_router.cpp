#include <rnicsim/adapter/completion_router.hpp>

#include <rnicsim/device/firmware.hpp>

namespace rnicsim::adapter {

void CompletionRouter::complete(const Completion& completion, std::uint32_t slot, bool signalled) {
    if (const QpInfo* qp = qps->qp_of(completion)) deliver({completion, *qp, slot, signalled, now()});
}

bool CompletionRouter::complete_with_payload(const Completion& completion, std::uint32_t slot, ConstBytes payload) {
    const QpInfo* qp = qps->qp_of(completion);
    const bool is_receive = completion.is_receive();
    if (qp == nullptr ||
        payload.size() > completions->payload_room(is_receive ? qp->receive_cq : qp->send_cq, *qp, is_receive)) {
        return false;
    }
    deliver({completion, *qp, slot, true, now(), payload});
    return true;
}

void CompletionRouter::deliver(const CompletionRecord& record) {
    const QpInfo& qp = record.qp;
    const bool is_receive = record.completion.is_receive();
    if (record.completion.status != Status::success) work_queues->watch_for_flush(QueueId::receives_of(qp.handle));
    // Software may post again as soon as it sees the completion, so the slot is freed first.
    work_queues->retire(is_receive ? QueueId::feeding(qp) : QueueId::sends_of(qp.handle), record.signalled);
    completions->complete(is_receive ? qp.receive_cq : qp.send_cq, record);
    completed(record.completion);
}

void CompletionRouter::raise(const AsyncEvent& event) {
    if (event.type >= EventType::qp_fatal && event.type <= EventType::qp_access_error) {
        work_queues->watch_for_flush(QueueId::receives_of(QpHandle{event.subject}));
    }
    events->raise(event);
}

void CompletionRouter::diagnose(const Diagnosis& diagnosis) {
    const Module* adapter = enclosing_module(get_parent_object());
    (adapter != nullptr ? adapter : this)->Module::diagnose(diagnosis);
}

void CompletionRouter::work_queue_failed(QueueId id) {
    if (id.kind != Doorbell::Kind::shared_receive) return fail_qps({QpHandle{id.handle}});
    raise({EventType::srq_error, id.handle});
    fail_qps(firmware->tables().users_of(SrqHandle{id.handle}));
}

void CompletionRouter::cq_failed(CqHandle cq) {
    raise({EventType::cq_error, raw(cq)});
    fail_qps(firmware->tables().users_of(cq));
}

void CompletionRouter::device_failed() {
    raise({EventType::device_fatal, 0});
    fail_qps(firmware->tables().qps());
}

void CompletionRouter::fail_qps(const std::vector<QpHandle>& handles) {
    firmware->quiesce();
    for (const QpHandle qp : handles) {
        if (firmware->tables().fail_qp(qp)) raise({EventType::qp_fatal, raw(qp)});
    }
}

} // namespace rnicsim::adapter
