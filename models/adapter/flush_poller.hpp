#pragma once

#include <rnicsim/adapter/descriptor_fetcher.hpp>

namespace rnicsim::adapter {

/// Polls the receive queues of failed QPs that have no doorbell, ever more rarely while they stay empty.
class FlushPoller {
public:
    /// With `brief`, it stops looking after a second.
    FlushPoller(const Module& engine, const WorkQueueTable& queues, DescriptorFetcher& fetcher, bool brief)
        : engine_(engine), queues_(queues), fetcher_(fetcher), brief_(brief) {}

    void watch(WorkQueue& queue);

private:
    struct Look {
        QueueReference queue;
        std::uint32_t watch = 0;
        Time start{};
        Duration gap{}; ///< since the last
    };

    void look(Look due);
    Duration next_gap(const Look& last) const;

    const Module& engine_;
    const WorkQueueTable& queues_;
    DescriptorFetcher& fetcher_;
    const bool brief_;
    TimedQueue<Look> looks_{StageOrder{2}, [this](const Look& due) { look(due); }};
};

} // namespace rnicsim::adapter
