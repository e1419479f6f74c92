#include <rnicsim/device/completion_queues.hpp>

#include <rnicsim/device/command_checks.hpp>

namespace rnicsim::device {

Reply CompletionQueues::run(const command::CreateCq& command, std::vector<PageList>& pages) {
    contexts_.check(command.context);
    require_at_most(command.ring.slots, limits_.max_cq_entries, "the CQ's size", "cq_entries");
    const CqHandle cq = cqs_.next(limits_.max_cqs);
    require_done(transport_.create_cq(cq, command.ring.slots));
    program_or_undo([&] { hardware_.open_cq(cq, command.context, command.ring, std::move(pages.at(0))); },
                    [&] { transport_.destroy_cq(cq); });
    cqs_.add({command.context});
    contexts_.count_user(command.context, +1);
    return {.handle = raw(cq)};
}

Reply CompletionQueues::run(const command::ResizeCq& command, std::vector<PageList>& pages) {
    require_feature(limits_, features::cq_resize, "CQ resizing");
    cqs_.at(command.cq);
    require_at_most(command.ring.slots, limits_.max_cq_entries, "the CQ's size", "cq_entries");
    hardware_.resize_cq(command.cq, command.ring, std::move(pages.at(0)));
    return {};
}

Reply CompletionQueues::run(const command::DestroyCq& command) {
    const Cq& cq = cqs_.at(command.cq);
    require_unused(cq.users, "cq-in-use", "CQ", raw(command.cq));
    hardware_.close_cq(command.cq);
    transport_.destroy_cq(command.cq);
    contexts_.count_user(cq.context, -1);
    cqs_.remove(command.cq);
    return {};
}

void CompletionQueues::clear() {
    for (const CqHandle handle : cqs_.handles()) run(command::DestroyCq{handle});
}

} // namespace rnicsim::device
