#include <rnicsim/exec/cm/event_channel.hpp>

namespace rnicsim::exec {

void EventChannel::push(const Event& event) {
    events_.push_back(event);
    update_readiness();
}

void EventChannel::pop() {
    events_.pop_front();
    update_readiness();
}

std::vector<EventChannel::Event> EventChannel::extract(const std::function<bool(const Event&)>& matches) {
    std::vector<Event> extracted;
    std::ranges::copy_if(events_, std::back_inserter(extracted), matches);
    std::erase_if(events_, matches);
    update_readiness();
    return extracted;
}

void EventChannel::update_readiness() {
    if (std::exchange(readable_, !events_.empty()) == !events_.empty()) return;
    if (readable_) {
        queue(bytes_of(readable_));
    } else {
        unqueue();
    }
}

} // namespace rnicsim::exec
