/// The commands for CQs, SRQs, QPs and multicast groups.
#include <rnicsim/device/firmware.hpp>

#include <rnicsim/abi/addresses.hpp>
#include <rnicsim/abi/names.hpp>
#include <rnicsim/device/qp_rules.hpp>

namespace rnicsim::device {
namespace {

/// Runs `program`, and `undo` if that is refused, so that a failed creation leaves nothing in the transport.
void program_or_undo(const auto& program, const auto& undo) {
    try {
        program();
    } catch (const Refusal&) {
        undo();
        throw;
    }
}

} // namespace

void Firmware::run(const command::CreateCq& command) {
    check_context(command.context);
    require_at_most(command.ring.slots, limits_.max_cq_entries, "the CQ's size");
    const CqHandle cq = cqs_.next(limits_.max_cqs);
    require_done(transport_.create_cq(cq, command.ring.slots));
    program_or_undo([&] { hardware_.open_cq(cq, command.context, command.ring, std::move(pages_.at(0))); },
                    [&] { transport_.destroy_cq(cq); });
    cqs_.add({command.context});
    count_context_user(command.context, +1);
    reply_.handle = raw(cq);
}

void Firmware::run(const command::ResizeCq& command) {
    require_feature(features::cq_resize, "CQ resizing");
    cqs_.at(command.cq);
    require_at_most(command.ring.slots, limits_.max_cq_entries, "the CQ's size");
    hardware_.resize_cq(command.cq, command.ring, std::move(pages_.at(0)));
}

void Firmware::run(const command::DestroyCq& command) {
    const Cq& cq = cqs_.at(command.cq);
    require_unused(cq.users, "cq-in-use", "CQ", raw(command.cq));
    hardware_.close_cq(command.cq);
    transport_.destroy_cq(command.cq);
    count_context_user(cq.context, -1);
    cqs_.remove(command.cq);
}

void Firmware::run(const command::CreateSrq& command) {
    Pd& pd = pds_.at(command.pd);
    require_at_most(command.attributes.requests, limits_.max_queue_requests, "the SRQ's size");
    require_at_most(command.attributes.sges, limits_.max_sges, "the SRQ's SGE count");
    std::optional<PdHandle> xrc_domain;
    if (command.xrc_domain != PdHandle{}) {
        require_feature(features::xrc, "XRC");
        pds_.at(xrc_domain.emplace(command.xrc_domain));
        require(cqs_.at(command.cq).context == pd.context, "context-mismatch",
                "CQ {} belongs to another context than PD {}", raw(command.cq), raw(command.pd));
    }
    const SrqHandle srq = srqs_.next(limits_.max_srqs);
    require_done(
        transport_.create_srq({srq, command.pd, command.attributes.requests, command.attributes.sges, xrc_domain}));
    program_or_undo([&] { hardware_.open_srq(srq, pd.context, command, std::move(pages_.at(0))); },
                    [&] { transport_.destroy_srq(srq); });
    srqs_.add({command.pd, command.attributes, command.xrc_domain, command.cq});
    count_srq_users(srqs_.at(srq), +1);
    reply_.handle = raw(srq);
}

void Firmware::count_srq_users(const Srq& srq, int change) {
    pds_.at(srq.pd).users += change;
    if (srq.xrc_domain == PdHandle{}) return;
    pds_.at(srq.xrc_domain).users += change;
    cqs_.at(srq.cq).users += change;
}

void Firmware::run(const command::ModifySrq& command) {
    const Srq& srq = srqs_.at(command.srq);
    if ((command.changes & ~command::ModifySrq::change_limit) != 0) {
        refuse(Error::invalid, "feature-not-offered", "this adapter does not offer SRQ resizing");
    }
    if (command.changes == 0) return;
    require(command.limit <= srq.attributes.requests, "command-field", "the limit of {} is above the SRQ's size, {}",
            command.limit, srq.attributes.requests);
    require_done(transport_.set_srq_limit(command.srq, command.limit));
}

void Firmware::run(const command::QuerySrq& command) {
    reply_.srq = srqs_.at(command.srq).attributes;
    reply_.srq.limit = transport_.srq_limit(command.srq);
}

void Firmware::run(const command::DestroySrq& command) {
    const Srq& srq = srqs_.at(command.srq);
    require_unused(srq.users, "srq-in-use", "SRQ", raw(command.srq));
    hardware_.close_srq(command.srq);
    transport_.destroy_srq(command.srq);
    count_srq_users(srq, -1);
    srqs_.remove(command.srq);
}

void Firmware::check_qp_type(const command::CreateQp& command) {
    const QpType type = command.type;
    require((type >= QpType::gsi && type <= QpType::ud) || is_xrc(type) || type == QpType::raw_packet, "command-field",
            "QP type {} is unknown", raw(type));
    if (type == QpType::uc) require_feature(features::unreliable_connected, "UC QPs");
    if (type == QpType::raw_packet) require_feature(features::raw_packet, "raw packet QPs");
    if (!is_xrc(type)) return;
    require_feature(features::xrc, "XRC");
    require(command.srq == no_srq && command.receive_ring.slots == 0 &&
                (type == QpType::xrc_send || command.send_ring.slots == 0),
            "command-field", "an XRC QP has no receive queue, and only an XRC send QP has a send queue");
}

void Firmware::check_qp(const command::CreateQp& command) {
    check_qp_type(command);
    const ContextHandle context = pds_.at(command.pd).context;
    for (const CqHandle cq : {command.send_cq, command.receive_cq}) {
        require(command.type == QpType::xrc_receive || cqs_.at(cq).context == context, "context-mismatch",
                "CQ {} belongs to another context than PD {}", raw(cq), raw(command.pd));
    }
    require(command.srq == no_srq || pds_.at(srqs_.at(command.srq).pd).context == context, "context-mismatch",
            "SRQ {} belongs to another context than PD {}", raw(command.srq), raw(command.pd));

    require(command.srq == no_srq || srqs_.at(command.srq).xrc_domain == PdHandle{}, "command-field",
            "SRQ {} is for XRC", raw(command.srq));
    if (command.type == QpType::gsi && (has_gsi_qp_ || context != kernel_context)) {
        refuse(Error::not_permitted, "privileged-command", "there is one general-services QP, and it is the kernel's");
    }

    const QpCapacity& capacity = command.capacity;
    require_at_most(capacity.send_requests, limits_.max_queue_requests, "the send queue's size");
    require_at_most(capacity.send_sges, limits_.max_sges, "the send queue's SGE count");
    require_at_most(capacity.inline_bytes, limits_.max_inline_bytes, "the inline size");
    if (command.srq != no_srq) return;
    require_at_most(capacity.receive_requests, limits_.max_queue_requests, "the receive queue's size");
    require_at_most(capacity.receive_sges, limits_.max_sges, "the receive queue's SGE count");
}

void Firmware::count_qp_users(const Qp& qp, int change) {
    pds_.at(qp.pd).users += change;
    if (qp.info.type == QpType::xrc_receive) return; // its completions go to the CQs of its domain's SRQs
    cqs_.at(qp.info.send_cq).users += change;
    cqs_.at(qp.info.receive_cq).users += change;
    if (qp.info.srq != no_srq) srqs_.at(qp.info.srq).users += change;
    if (qp.info.type == QpType::gsi) has_gsi_qp_ = change > 0;
}

void Firmware::run(const command::CreateQp& command) {
    check_qp(command);
    const QpHandle handle = qps_.next(limits_.max_qps);
    const ContextHandle context = pds_.at(command.pd).context;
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
                 command.user_index, command.type},
                command.pd};
    program_or_undo([&] { hardware_.open_qp(qp.info, command, std::move(pages_.at(0)), std::move(pages_.at(1))); },
                    [&] { transport_.destroy_qp(handle); });
    count_qp_users(qp, +1);
    qps_.add(qp);
    reply_.handle = raw(handle);
    reply_.qp_number = number;
    reply_.capacity = command.capacity;
}

void Firmware::run(const command::ModifyQp& command) {
    const Qp& qp = qps_.at(command.qp);
    const QpAttributes& attributes = command.attributes;
    const QpState from = transport_.query_qp(command.qp).state;
    const QpState to = (command.mask & qp_mask::state) != 0 ? attributes.state : from;
    require((command.mask & qp_mask::current_state) == 0 || attributes.current_state == from, "qp-transition",
            "the command takes the QP to be in {}, but it is in {}", name_of(attributes.current_state), name_of(from));
    check_transition(qp.info.type, from, to, command.mask);
    check_attributes(command.mask, attributes, limits_, transport_.query_port());
    if ((command.mask & qp_mask::address) != 0) {
        const unsigned index = attributes.address.source_gid_index;
        const std::optional<GidEntry> source = index < gids_.size() ? gids_[index] : std::nullopt;
        if (!source)
            refuse(Error::invalid, "gid-unbound", "the address vector's source is GID index {}, at which none is bound",
                   index);
        require(source->type == GidType::roce_v1 || is_ipv4(source->gid) == is_ipv4(attributes.address.destination),
                "gid-family", "the address vector's source, GID index {}, and its destination differ in IP version",
                index);
    }
    require_done(transport_.modify_qp(command.qp, command.mask, attributes));
    hardware_.qp_moved(command.qp, to);
}

void Firmware::run(const command::QueryQp& command) {
    const Qp& qp = qps_.at(command.qp);
    reply_.qp = transport_.query_qp(command.qp);
    reply_.qp.current_state = reply_.qp.state;
    reply_.qp_number = qp.info.number;
    reply_.capacity = qp.info.capacity;
}

void Firmware::run(const command::DestroyQp& command) {
    const Qp& qp = qps_.at(command.qp);
    if (!qp.groups.empty()) {
        refuse(Error::busy, "qp-in-use", "QP {} is still attached to a multicast group", raw(command.qp));
    }
    require_unused(qp.flows, "qp-in-use", "QP", raw(command.qp));
    hardware_.close_qp(command.qp);
    transport_.destroy_qp(command.qp);
    count_qp_users(qp, -1);
    qps_.remove(command.qp);
}

void Firmware::run(const command::AttachMulticast& command) {
    require_feature(features::multicast, "multicast");
    Qp& qp = qps_.at(command.qp);
    require(qp.info.type == QpType::ud && is_multicast(command.group), "multicast-group",
            "only a UD QP can be attached, and only to a multicast GID");
    if (std::ranges::find(qp.groups, command.group) != qp.groups.end()) return;
    const auto group = group_sizes_.find(command.group);
    if (group == group_sizes_.end() ? group_sizes_.size() >= limits_.max_multicast_groups
                                    : group->second >= limits_.max_group_members) {
        refuse(Error::no_resources, "resource-limit", "there can be {} multicast groups, each of {} QPs",
               limits_.max_multicast_groups, limits_.max_group_members);
    }
    require_done(transport_.attach_multicast(command.qp, command.group));
    qp.groups.push_back(command.group);
    ++group_sizes_[command.group];
}

void Firmware::run(const command::DetachMulticast& command) {
    require_feature(features::multicast, "multicast");
    const std::size_t removed = std::erase(qps_.at(command.qp).groups, command.group);
    require(removed != 0, "multicast-group", "QP {} is not attached to this group", raw(command.qp));
    transport_.detach_multicast(command.qp, command.group);
    if (--group_sizes_[command.group] == 0) group_sizes_.erase(command.group);
}

void Firmware::run(const command::CreateFlow& command) {
    constexpr std::uint32_t most_flows = 4096;
    require_feature(features::raw_packet, "flow steering");
    const FlowTargets& targets = command.rule.targets;
    require(targets.count >= 1 && targets.count <= FlowTargets::most_qps && (targets.hashed & ~hash_fields::all) == 0,
            "command-field", "a rule cannot spread frames over {} QPs by the fields {:#x}", targets.count,
            targets.hashed);
    for (const QpHandle qp : targets.used()) {
        require(qps_.at(qp).info.type == QpType::raw_packet, "command-field", "QP {} is no raw packet QP", raw(qp));
    }
    const FlowHandle flow = flows_.next(most_flows);
    require_done(transport_.create_flow(flow, command.rule));
    for (const QpHandle qp : targets.used()) ++qps_.at(qp).flows;
    flows_.add(targets);
    reply_.handle = raw(flow);
}

void Firmware::run(const command::DestroyFlow& command) {
    for (const QpHandle qp : flows_.at(command.flow).used()) --qps_.at(qp).flows;
    transport_.destroy_flow(command.flow);
    flows_.remove(command.flow);
}

bool Firmware::fail_qp(QpHandle qp) {
    if (qps_.find(qp) == nullptr) return false;
    const QpState state = transport_.query_qp(qp).state;
    if (state == QpState::reset || state == QpState::error) return false;
    return transport_.modify_qp(qp, qp_mask::state, {.state = QpState::error}) == Error::none;
}

std::vector<QpHandle> Firmware::users_of(CqHandle cq) {
    std::vector<QpHandle> users = qps_.handles();
    std::erase_if(users,
                  [&](QpHandle qp) { return qps_.at(qp).info.send_cq != cq && qps_.at(qp).info.receive_cq != cq; });
    return users;
}

std::vector<QpHandle> Firmware::users_of(SrqHandle srq) {
    std::vector<QpHandle> users = qps_.handles();
    std::erase_if(users, [&](QpHandle qp) { return qps_.at(qp).info.srq != srq; });
    return users;
}

} // namespace rnicsim::device
