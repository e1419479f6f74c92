#include <rnicsim/device/queue_pairs.hpp>

#include <rnicsim/abi/names.hpp>
#include <rnicsim/device/command_checks.hpp>
#include <rnicsim/device/qp_rules.hpp>
#include <rnicsim/roce/queue_pair_table.hpp>

namespace rnicsim::device {

void QueuePairs::check_type(const command::CreateQp& command) const {
    const QpType type = command.type;
    require((type >= QpType::gsi && type <= QpType::ud) || is_xrc(type) || type == QpType::raw_packet, "command-field",
            "QP type {} is unknown", raw(type));
    if (type == QpType::uc) require_feature(limits_, features::unreliable_connected, "UC QPs");
    if (type == QpType::raw_packet) require_feature(limits_, features::raw_packet, "raw packet QPs");
    if (!is_xrc(type)) return;
    require_feature(limits_, features::xrc, "XRC");
    require(command.srq == no_srq && command.receive_ring.slots == 0 &&
                (type == QpType::xrc_send || command.send_ring.slots == 0),
            "command-field", "an XRC QP has no receive queue, and only an XRC send QP has a send queue");
}

void QueuePairs::check_creation(const command::CreateQp& command) {
    check_type(command);
    const ContextHandle context = pds_.context_of(command.pd);
    for (const CqHandle cq : {command.send_cq, command.receive_cq}) {
        require(command.type == QpType::xrc_receive || cqs_.context_of(cq) == context, "context-mismatch",
                "CQ {} belongs to another context than PD {}", raw(cq), raw(command.pd));
    }
    require(command.srq == no_srq || srqs_.context_of(command.srq) == context, "context-mismatch",
            "SRQ {} belongs to another context than PD {}", raw(command.srq), raw(command.pd));

    require(command.srq == no_srq || !srqs_.is_xrc(command.srq), "command-field", "SRQ {} is for XRC",
            raw(command.srq));
    if (command.type == QpType::gsi && (has_gsi_qp_ || context != kernel_context)) {
        refuse(Error::not_permitted, "privileged-command", "there is one general-services QP, and it is the kernel's");
    }

    const QpCapacity& capacity = command.capacity;
    require_at_most(capacity.send_requests, limits_.max_queue_requests, "the send queue's size", "queue_requests");
    require_at_most(capacity.send_sges, limits_.max_sges, "the send queue's SGE count", "sges");
    require_at_most(capacity.inline_bytes, limits_.max_inline_bytes, "the inline size", "inline_bytes");
    if (command.srq != no_srq) return;
    require_at_most(capacity.receive_requests, limits_.max_queue_requests, "the receive queue's size",
                    "queue_requests");
    require_at_most(capacity.receive_sges, limits_.max_sges, "the receive queue's SGE count", "sges");
}

// Where software indexes a table by the number, one that a real device has chosen may lie beyond it.
void QueuePairs::check_number(QpNumber number) const {
    const std::uint32_t end = limits_.max_qps + roce::QueuePairTable::first_qp_number;
    if (!hardware_.needs_short_qp_numbers() || raw(number) < end) return;
    refuse(Error::no_resources, "backend-refused",
           "the backend has chosen QP number {}, and this host interface has room only for those below {}", raw(number),
           end);
}

void QueuePairs::count_references(const Qp& qp, int change) {
    pds_.count_user(qp.info.pd, change);
    if (qp.info.type == QpType::xrc_receive) return; // its completions go to the CQs of its domain's SRQs
    cqs_.count_user(qp.info.send_cq, change);
    cqs_.count_user(qp.info.receive_cq, change);
    if (qp.info.srq != no_srq) srqs_.count_user(qp.info.srq, change);
    if (qp.info.type == QpType::gsi) has_gsi_qp_ = change > 0;
}

Reply QueuePairs::run(const command::CreateQp& command, std::vector<PageList>& pages) {
    check_creation(command);
    const QpHandle handle = qps_.next(limits_.max_qps);
    const ContextHandle context = pds_.context_of(command.pd);
    const auto [error, number] = transport_.create_qp({.handle = handle,
                                                       .type = command.type,
                                                       .pd = command.pd,
                                                       .srq = command.srq,
                                                       .send_cq = command.send_cq,
                                                       .receive_cq = command.receive_cq,
                                                       .capacity = command.capacity,
                                                       .signal_all = command.signal_all != 0,
                                                       .privileged = context == kernel_context,
                                                       .short_number = hardware_.needs_short_qp_numbers()});
    require_done(error);
    const Qp qp{{handle, number, context, command.send_cq, command.receive_cq, command.srq, command.capacity,
                 command.user_index, command.type, command.pd}};
    program_or_undo(
        [&] {
            check_number(qp.info.number);
            hardware_.open_qp(qp.info, command, std::move(pages.at(0)), std::move(pages.at(1)));
        },
        [&] { transport_.destroy_qp(handle); });
    count_references(qp, +1);
    qps_.add(qp);
    return {.handle = raw(handle), .qp_number = number, .capacity = command.capacity};
}

Reply QueuePairs::run(const command::ModifyQp& command) {
    const Qp& qp = qps_.at(command.qp);
    const QpAttributes& attributes = command.attributes;
    const QpState from = transport_.query_qp(command.qp).state;
    const QpState to = (command.mask & qp_mask::state) != 0 ? attributes.state : from;
    require((command.mask & qp_mask::current_state) == 0 || attributes.current_state == from, "qp-transition",
            "the command takes the QP to be in {}, but it is in {}", name_of(attributes.current_state), name_of(from));
    check_transition(qp.info.type, from, to, command.mask);
    check_attributes(command.mask, attributes, limits_, transport_.query_port());
    if ((command.mask & qp_mask::address) != 0) port_.check_source(attributes.address);
    require_done(transport_.modify_qp(command.qp, command.mask, attributes));
    hardware_.qp_moved(command.qp, to);
    return {};
}

Reply QueuePairs::run(const command::QueryQp& command) {
    Reply reply;
    const Qp& qp = qps_.at(command.qp);
    reply.qp = transport_.query_qp(command.qp);
    reply.qp.current_state = reply.qp.state;
    reply.qp_number = qp.info.number;
    reply.capacity = qp.info.capacity;
    return reply;
}

Reply QueuePairs::run(const command::DestroyQp& command) {
    const Qp& qp = qps_.at(command.qp);
    if (qp.groups != 0) {
        refuse(Error::busy, "qp-in-use", "QP {} is still attached to a multicast group", raw(command.qp));
    }
    require_unused(qp.flows, "qp-in-use", "QP", raw(command.qp));
    hardware_.close_qp(command.qp);
    transport_.destroy_qp(command.qp);
    count_references(qp, -1);
    qps_.remove(command.qp);
    return {};
}

void QueuePairs::clear() {
    for (const QpHandle handle : qps_.handles()) run(command::DestroyQp{handle});
}

bool QueuePairs::fail(QpHandle qp) {
    if (qps_.find(qp) == nullptr) return false;
    const QpState state = transport_.query_qp(qp).state;
    if (state == QpState::reset || state == QpState::error) return false;
    return transport_.modify_qp(qp, qp_mask::state, {.state = QpState::error}) == Error::none;
}

std::vector<QpHandle> QueuePairs::users_of(CqHandle cq) {
    std::vector<QpHandle> users = qps_.handles();
    std::erase_if(users,
                  [&](QpHandle qp) { return qps_.at(qp).info.send_cq != cq && qps_.at(qp).info.receive_cq != cq; });
    return users;
}

std::vector<QpHandle> QueuePairs::users_of(SrqHandle srq) {
    std::vector<QpHandle> users = qps_.handles();
    std::erase_if(users, [&](QpHandle qp) { return qps_.at(qp).info.srq != srq; });
    return users;
}

} // namespace rnicsim::device
