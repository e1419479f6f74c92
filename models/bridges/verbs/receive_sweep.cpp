#include <rnicsim/verbs/receive_sweep.hpp>

namespace rnicsim::verbs {
namespace {

constexpr Duration step_interval = 500ns;
/// Software that keeps posting would never let a sweep end.
constexpr Duration longest_sweep = 1ms;

} // namespace

ReceiveSweep::Ticket ReceiveSweep::request() {
    if (begun_ == finished_) stepper_.wake_now();
    return wanted_ = begun_ + 1;
}

void ReceiveSweep::step() {
    if (begun_ == finished_) {
        ++begun_;
        give_up_at_ = stepper_.now() + longest_sweep;
        fetching_ = list_queues();
        std::erase_if(fetching_, [this](adapter::QueueId id) { return !search_->find_receives(id, {}); });
    } else {
        std::erase_if(fetching_, [this](adapter::QueueId id) { return !search_->is_fetching(id); });
    }
    if (!fetching_.empty() && stepper_.now() < give_up_at_) return stepper_.wake_at(stepper_.now() + step_interval);
    finished_ = begun_;
    if (wanted_ > begun_) stepper_.wake_now();
    on_finished();
}

} // namespace rnicsim::verbs
