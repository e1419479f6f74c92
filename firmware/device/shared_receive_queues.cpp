#include <rnicsim/device/shared_receive_queues.hpp>

#include <rnicsim/device/command_checks.hpp>

namespace rnicsim::device {

Reply SharedReceiveQueues::run(const command::CreateSrq& command, std::vector<PageList>& pages) {
    const ContextHandle context = pds_.context_of(command.pd);
    require_at_most(command.attributes.requests, limits_.max_queue_requests, "the SRQ's size", "queue_requests");
    require_at_most(command.attributes.sges, limits_.max_sges, "the SRQ's SGE count", "sges");
    std::optional<PdHandle> xrc_domain;
    if (command.xrc_domain != PdHandle{}) {
        require_feature(limits_, features::xrc, "XRC");
        pds_.check(xrc_domain.emplace(command.xrc_domain));
        require(cqs_.context_of(command.cq) == context, "context-mismatch",
                "CQ {} belongs to another context than PD {}", raw(command.cq), raw(command.pd));
    }
    const SrqHandle srq = srqs_.next(limits_.max_srqs);
    require_done(
        transport_.create_srq({srq, command.pd, command.attributes.requests, command.attributes.sges, xrc_domain}));
    program_or_undo([&] { hardware_.open_srq(srq, context, command, std::move(pages.at(0))); },
                    [&] { transport_.destroy_srq(srq); });
    srqs_.add({command.pd, command.attributes, command.xrc_domain, command.cq});
    count_references(srqs_.at(srq), +1);
    return {.handle = raw(srq)};
}

Reply SharedReceiveQueues::run(const command::ModifySrq& command) {
    const Srq& srq = srqs_.at(command.srq);
    if ((command.changes & ~command::ModifySrq::change_limit) != 0) {
        refuse(Error::invalid, "feature-not-offered", "this adapter does not offer SRQ resizing");
    }
    if (command.changes == 0) return {};
    require(command.limit <= srq.attributes.requests, "command-field", "the limit of {} is above the SRQ's size, {}",
            command.limit, srq.attributes.requests);
    require_done(transport_.set_srq_limit(command.srq, command.limit));
    return {};
}

Reply SharedReceiveQueues::run(const command::QuerySrq& command) {
    Reply reply;
    reply.srq = srqs_.at(command.srq).attributes;
    reply.srq.limit = transport_.srq_limit(command.srq);
    return reply;
}

Reply SharedReceiveQueues::run(const command::DestroySrq& command) {
    const Srq& srq = srqs_.at(command.srq);
    require_unused(srq.users, "srq-in-use", "SRQ", raw(command.srq));
    hardware_.close_srq(command.srq);
    transport_.destroy_srq(command.srq);
    count_references(srq, -1);
    srqs_.remove(command.srq);
    return {};
}

void SharedReceiveQueues::clear() {
    for (const SrqHandle handle : srqs_.handles()) run(command::DestroySrq{handle});
}

void SharedReceiveQueues::count_references(const Srq& srq, int change) {
    pds_.count_user(srq.pd, change);
    if (srq.xrc_domain == PdHandle{}) return;
    pds_.count_user(srq.xrc_domain, change);
    cqs_.count_user(srq.cq, change);
}

} // namespace rnicsim::device
