#pragma once

#include <rnicsim/device/user_contexts.hpp>
#include <rnicsim/roce/control.hpp>

namespace rnicsim::device {

/// The CQs, each with its context and a count of the queues that report to it.
class CompletionQueues {
public:
    CompletionQueues(const Capabilities& limits, Hardware& hardware, roce::Control& transport, UserContexts& contexts)
        : limits_(limits), hardware_(hardware), transport_(transport), contexts_(contexts) {}

    Reply run(const command::CreateCq& command, std::vector<PageList>& pages);
    Reply run(const command::ResizeCq& command, std::vector<PageList>& pages);
    Reply run(const command::DestroyCq& command);
    void clear();

    /// Refuses a CQ that does not exist.
    ContextHandle context_of(CqHandle cq) { return cqs_.at(cq).context; }
    void count_user(CqHandle cq, int change) { cqs_.at(cq).users += change; }
    std::size_t size() const { return cqs_.size(); }

private:
    struct Cq {
        ContextHandle context{};
        std::uint32_t users = 0;
    };

    const Capabilities& limits_;
    Hardware& hardware_;
    roce::Control& transport_;
    UserContexts& contexts_;
    HandleTable<CqHandle, Cq> cqs_{"CQ", "cqs"};
};

} // namespace rnicsim::device
