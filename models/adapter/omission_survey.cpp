#include <rnicsim/adapter/omission_survey.hpp>

#include <rnicsim/adapter/work_queue.hpp>
#include <rnicsim/support/text.hpp>

#include <map>
#include <set>

namespace rnicsim::adapter {
namespace {

/// Software sets the indices of a QP in RESET back when it likes.
bool is_in_reset(const Adapter& adapter, const QpInfo& qp) {
    return adapter.backend().control().query_qp(qp.handle).state == QpState::reset;
}

bool is_kernels(const Adapter& adapter, const QpInfo& qp, CqHandle cq) {
    return qp.context == kernel_context && !adapter.control_plane().is_programs(cq);
}

void add_missing_doorbells(const Adapter& adapter, const Peek& peek, std::vector<Omission>& out) {
    std::set<SrqHandle> seen;
    const auto look_at = [&](const QpInfo& qp, QueueId id, CqHandle cq) {
        const Untaken slots = adapter.work_queues().unannounced(id, peek);
        const bool shared = id.kind == Doorbell::Kind::shared_receive;
        if (slots.count == 0 || (shared ? !seen.insert(qp.srq).second : is_in_reset(adapter, qp))) return;
        out.push_back(
            {.kind = Omission::Kind::doorbell,
             .block = &adapter.work_queues(),
             .subject = shared ? name_of_queue(id, id.handle) : name_of_queue(id, raw(qp.number)) + " queue",
             .detail = fmt::format("the producer index has moved by {}, and no doorbell has followed", slots.count),
             .progress = slots.taken,
             .of_kernel = is_kernels(adapter, qp, cq),
             .cq = cq,
             .cq_doorbells = adapter.completions().attention_to(cq, peek).doorbells});
    };
    for (const QpHandle handle : adapter.firmware().qps()) {
        const QpInfo& qp = *adapter.qp_table().find(handle);
        look_at(qp, QueueId::sends_of(handle), qp.send_cq);
        look_at(qp, QueueId::feeding(qp), qp.receive_cq);
    }
}

void add_unpolled_cqs(const Adapter& adapter, const Peek& peek, std::vector<Omission>& out) {
    std::map<CqHandle, const QpInfo*> users;
    for (const QpHandle handle : adapter.firmware().qps()) {
        const QpInfo& qp = *adapter.qp_table().find(handle);
        for (const CqHandle cq : {qp.send_cq, qp.receive_cq}) {
            if (!users.try_emplace(cq, &qp).second && qp.type == QpType::gsi) users[cq] = &qp;
        }
    }
    for (const auto& [cq, qp] : users) {
        const CqBlock::Attention state = adapter.completions().attention_to(cq, peek);
        if (state.entries.count == 0 || state.armed) continue;
        out.push_back({.kind = Omission::Kind::poll,
                       .block = &adapter.completions(),
                       .subject = fmt::format("CQ {}, of QP {}", raw(cq), raw(qp->number)),
                       .detail = fmt::format(
                           "it has {} beyond its consumer index, and {}", counted(state.entries.count, "completion"),
                           state.ever_armed ? "has not been armed since it last notified" : "has never been armed"),
                       .progress = state.entries.taken + state.doorbells,
                       .of_kernel = is_kernels(adapter, *qp, cq),
                       // Management datagrams come unasked, so nobody polls for them.
                       .expects_interrupts = state.ever_armed || (qp->type == QpType::gsi && cq == qp->receive_cq),
                       .cq = cq});
    }
}

} // namespace

std::vector<Omission> omissions_of(const Adapter& adapter, const Peek& peek) {
    if (!adapter.control_plane().serves_software()) return {};
    std::vector<Omission> all = adapter.control_plane().omissions(peek);
    const bool interrupt_held = std::ranges::count(all, Omission::Kind::interrupt, &Omission::kind) != 0;
    add_missing_doorbells(adapter, peek, all);
    if (!interrupt_held) add_unpolled_cqs(adapter, peek, all);
    std::ranges::stable_sort(all, {}, &Omission::kind);
    return all;
}

} // namespace rnicsim::adapter
