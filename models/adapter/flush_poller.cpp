#include <rnicsim/adapter/flush_poller.hpp>

namespace rnicsim::adapter {

void FlushPoller::watch(WorkQueue& queue) {
    constexpr Duration first_gap = 1us;
    looks_.push(engine_.now() + first_gap, {queue.reference(), ++queue.flush_watch, engine_.now(), first_gap});
}

void FlushPoller::look(Look due) {
    WorkQueue* queue = queues_.find(due.queue);
    if (queue == nullptr || queue->flush_watch != due.watch) return;
    fetcher_.read_producer_index(*queue);
    due.gap = next_gap(due);
    if (due.gap != never) looks_.push(engine_.now() + due.gap, due);
}

// The gaps double up to a millisecond. They then grow with the wait and with the number of failed QPs, so that polling
// stays cheap; and they end, so that a simulation with nothing else to do can.
Duration FlushPoller::next_gap(const Look& last) const {
    const Duration doubled = 2 * last.gap;
    if (brief_) return doubled < 1s ? doubled : never;
    const Duration waited = engine_.now() - last.start;
    const Duration round = 50us * static_cast<std::int64_t>(looks_.size());
    return waited < 1h ? std::min(doubled, std::max<Duration>({1ms, waited / 1000, round})) : never;
}

} // namespace rnicsim::adapter
