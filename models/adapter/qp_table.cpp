#include <rnicsim/adapter/qp_table.hpp>

namespace rnicsim::adapter {

void QpTable::open_context(ContextHandle context, std::uint32_t first_page, std::uint32_t pages) {
    doorbells->assign_pages(context, first_page, pages);
}

void QpTable::close_context(ContextHandle context) { doorbells->release_pages(context); }

void QpTable::open_cq(CqHandle cq, ContextHandle context, const RingSpec& ring, PageList pages) {
    completions->open(cq, context, formats_.open_completion_queue(cq, context, ring, std::move(pages)));
    if (raw(cq) >= cq_owners_.size()) cq_owners_.resize(raw(cq) + 1);
    cq_owners_[raw(cq)] = context;
}

void QpTable::resize_cq(CqHandle cq, const RingSpec& ring, PageList pages) {
    const ContextHandle context = cq_owners_[raw(cq)];
    completions->resize(cq, formats_.open_completion_queue(cq, context, ring, std::move(pages)));
}

void QpTable::close_cq(CqHandle cq) { completions->close(cq); }

void QpTable::open_srq(SrqHandle srq, ContextHandle context, const command::CreateSrq& command, PageList pages) {
    work_queues->open(QueueId::of(srq), raw(srq), context, formats_.open_shared_queue(srq, command, std::move(pages)));
    if (command.xrc_domain != PdHandle{}) xrc_srqs_[srq] = command;
}

void QpTable::close_srq(SrqHandle srq) {
    work_queues->close(QueueId::of(srq));
    xrc_srqs_.erase(srq);
}

void QpTable::open_qp(const QpInfo& qp, const command::CreateQp& command, PageList send_pages, PageList receive_pages) {
    std::unique_ptr<WorkQueueCodec> sends;
    std::unique_ptr<WorkQueueCodec> receives;
    if (command.send_ring.slots != 0) sends = formats_.open_send_queue(qp, command.send_ring, std::move(send_pages));
    if (command.receive_ring.slots != 0 && qp.srq == no_srq) {
        receives = formats_.open_receive_queue(qp, command.receive_ring, std::move(receive_pages));
    }
    if (sends) work_queues->open(QueueId::sends_of(qp.handle), raw(qp.number), qp.context, std::move(sends));
    if (receives) work_queues->open(QueueId::receives_of(qp.handle), raw(qp.number), qp.context, std::move(receives));
    if (raw(qp.handle) >= qps_.size()) qps_.resize(raw(qp.handle) + 1);
    qps_[raw(qp.handle)] = qp;
}

void QpTable::qp_moved(QpHandle qp, QpState state) {
    if (state == QpState::reset) {
        drain_completions(qp);
        work_queues->reset(QueueId::sends_of(qp));
        work_queues->reset(QueueId::receives_of(qp));
    } else {
        // A queue without doorbells may hold requests by now, to use or to flush.
        receives->find_receives(QueueId::feeding(qps_[raw(qp)]), {});
        if (state == QpState::error) work_queues->watch_for_flush(QueueId::receives_of(qp));
    }
}

void QpTable::close_qp(QpHandle qp) {
    drain_completions(qp);
    work_queues->close(QueueId::sends_of(qp));
    work_queues->close(QueueId::receives_of(qp));
    qps_[raw(qp)] = {};
}

void QpTable::drain_completions(QpHandle qp) {
    const QpInfo* info = find(qp);
    if (info == nullptr) return;
    for (const CqHandle cq : {info->send_cq, info->receive_cq}) {
        if (cq != CqHandle{}) completions->drain(cq);
    }
}

const QpInfo* QpTable::find(QpHandle qp) const {
    return raw(qp) < qps_.size() && qps_[raw(qp)].handle == qp ? &qps_[raw(qp)] : nullptr;
}

const QpInfo* QpTable::qp_of(const Completion& completion) {
    QpInfo& qp = qps_[raw(completion.qp)];
    if (qp.handle != completion.qp) return nullptr; // a backend's last words
    if (qp.type != QpType::xrc_receive) return &qp;
    const auto srq = xrc_srqs_.find(SrqHandle{raw(completion.source_qp)});
    if (srq == xrc_srqs_.end()) return nullptr;
    qp.srq = srq->first;
    qp.receive_cq = srq->second.cq;
    qp.user_index = srq->second.user_index;
    return &qp;
}

} // namespace rnicsim::adapter
