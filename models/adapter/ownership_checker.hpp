#pragma once

#include <rnicsim/adapter/blocks.hpp>
#include <rnicsim/adapter/descriptor_watch.hpp>

#include <map>

namespace rnicsim::adapter {

/// Keeps a DescriptorWatch for each work queue, from the blocks' trace points.
class OwnershipChecker {
public:
    /// It peeks at host memory through the debug transport of `memory`.
    OwnershipChecker(DoorbellBlock& doorbells, WorkQueueBlock& work_queues, AnyInitiator& memory);
    OwnershipChecker(const OwnershipChecker&) = delete;
    OwnershipChecker& operator=(const OwnershipChecker&) = delete;

private:
    struct Watched {
        std::uint32_t number;
        DescriptorWatch watch;
    };
    using Step = std::optional<Diagnosis> (DescriptorWatch::*)(std::uint32_t slots);

    void check(QueueId id, std::uint32_t slots, Step step);

    const Module& engine_;
    Peek peek_;
    std::map<std::pair<Doorbell::Kind, std::uint32_t>, Watched> queues_;
    std::vector<Subscription> subscriptions_;
};

} // namespace rnicsim::adapter
