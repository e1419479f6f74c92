#include <rnicsim/verbs/receive_sweep.hpp>

namespace rnicsim::verbs {
namespace {

constexpr Duration step_interval = 500ns;
/// A queue whose reads are never answered must not stop the sends of the others.
constexpr Duration longest_sweep = 1s;

} // namespace

ReceiveSweep::Ticket ReceiveSweep::request() {
    if (begun_ == finished_) stepper_.wake_now();
    return wanted_ = begun_ + 1;
}

// Software that keeps posting would never let a sweep end. But no more than a queue's room was posted before it.
void ReceiveSweep::note_fetched(adapter::QueueId queue) {
    const auto found = fetching_.find(queue);
    if (found != fetching_.end() && --found->second == 0) fetching_.erase(found);
}

void ReceiveSweep::step() {
    if (begun_ == finished_) {
        ++begun_;
        give_up_at_ = stepper_.now() + longest_sweep;
        fetching_ = list_queues();
        std::erase_if(fetching_, [this](const auto& queue) { return !search_->find_receives(queue.first, {}); });
    } else {
        std::erase_if(fetching_, [this](const auto& queue) { return !search_->is_fetching(queue.first); });
    }
    if (!fetching_.empty() && stepper_.now() < give_up_at_) return stepper_.wake_at(stepper_.now() + step_interval);
    finished_ = begun_;
    if (wanted_ > begun_) stepper_.wake_now();
    on_finished();
    for (; !waiting_.empty() && has_finished(waiting_.front().first); waiting_.pop_front()) waiting_.front().second();
}

} // namespace rnicsim::verbs
