#include <rnicsim/bridges/event_loop.hpp>

#include <sys/epoll.h>

namespace rnicsim::bridges {
namespace {

/// How much may be simulated between two polls of the descriptors.
constexpr Duration poll_interval = 10us;
constexpr Duration shortest_paced_gap = 100us;
constexpr RealClock::time_point at_once = RealClock::time_point::min();

Time next_activity() {
    if (sc_core::sc_pending_activity_at_current_time()) return now();
    const Time stage = SimulationContext::outermost().scheduler.next_due();
    if (!sc_core::sc_pending_activity()) return stage;
    return std::min(stage, kernel_time() + from_sc_time(sc_core::sc_time_to_pending_activity()));
}

int wait_for_events(int epoll, std::span<epoll_event> events, RealClock::time_point limit) {
    const auto count = static_cast<int>(events.size());
    if (limit == at_once) return epoll_wait(epoll, events.data(), count, 0);
    if (limit == RealClock::time_point::max()) return epoll_wait(epoll, events.data(), count, -1);
    const auto left = std::clamp<std::chrono::nanoseconds>(limit - RealClock::now(), 0ns, 1h);
    const timespec precise{left / 1s, (left % 1s).count()};
    const int ready = epoll_pwait2(epoll, events.data(), count, &precise, nullptr);
    if (ready >= 0 || errno == EINTR) return ready;
    // Linux before 5.11 counts in milliseconds only.
    return epoll_wait(epoll, events.data(), count, std::chrono::ceil<std::chrono::milliseconds>(left).count());
}

} // namespace

EventLoop::EventLoop(const sc_core::sc_module_name& name)
    : Module(name), epoll_(checked(epoll_create1(EPOLL_CLOEXEC), "create an epoll set")) {
    context().scheduler.expect_foreign_work();
}

void EventLoop::watch(int descriptor, std::function<void()> ready) {
    epoll_event event{.events = EPOLLIN, .data = {.fd = descriptor}};
    checked(epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, descriptor, &event), "watch a descriptor");
    watchers_[descriptor] = std::move(ready);
}

void EventLoop::unwatch(int descriptor) {
    if (watchers_.erase(descriptor) != 0) epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, descriptor, nullptr);
}

bool EventLoop::time_is_wanted() {
    return SimulationContext::outermost().scheduler.next_due() != never ||
           sc_core::sc_pending_activity_at_current_time();
}

Time EventLoop::arrival() {
    if (!idle_since_) return now();
    const Duration waited = std::min<RealClock::duration>(RealClock::now() - *idle_since_, 1h);
    const Time instant = std::max(now(), std::min(now() + waited, next_activity()));
    hurry_to(instant);
    return instant;
}

void EventLoop::stop() {
    stopped_ = true;
    context().scheduler.yield();
    sc_core::sc_pause();
}

bool EventLoop::serve(RealClock::time_point limit) {
    // One at a time: a watcher may close descriptors, and open others under the same numbers.
    epoll_event event{};
    if (wait_for_events(epoll_.get(), {&event, 1}, limit) <= 0) return false;
    const std::function<void()> ready = watchers_.at(event.data.fd);
    ready();
    return true;
}

void EventLoop::wait_for_parties() {
    while (!stopped_) {
        std::optional<RealClock::time_point> limit;
        for (Party* party : parties_) {
            if (const auto held = party->hold()) limit = std::min(*held, limit.value_or(*held));
        }
        // A party that looked idle may have been waiting for an answer from us.
        if (!serve(limit.value_or(at_once)) && !limit) return;
    }
}

void EventLoop::settle() {
    turn_.cancel();
    wait_for_parties();
    turn_.wake_at(now() + poll_interval);
}

std::optional<RealClock::time_point> EventLoop::paced_until(Time due) {
    if (due == never) return RealClock::time_point::max();
    const Duration gap = due - std::max(now(), unpaced_until_);
    if (gap < shortest_paced_gap) return std::nullopt;
    // The gap may be cut into pieces by requests, and its end must not recede each time.
    paced_gaps_.erase(paced_gaps_.begin(), paced_gaps_.upper_bound(now()));
    const RealClock::time_point real_now = RealClock::now();
    const auto end = paced_gaps_.try_emplace(due, real_now + std::chrono::ceil<RealClock::duration>(gap)).first->second;
    return end > real_now ? std::optional{end} : std::nullopt;
}

void EventLoop::take_turn() {
    for (wait_for_parties(); !stopped_; wait_for_parties()) {
        const Time due = next_activity();
        const auto limit = paced_until(due);
        if (!limit) {
            idle_since_.reset();
            return turn_.wake_at(std::max(due, now() + poll_interval));
        }
        if (!idle_since_) idle_since_ = RealClock::now();
        serve(*limit);
    }
}

} // namespace rnicsim::bridges
