#include <rnicsim/fabric/pfc_watch.hpp>

#include <algorithm>

namespace rnicsim {
namespace {

constexpr Duration look_interval = 1ms;
constexpr Duration time_to_hear = longest_lead; ///< from the other ranks of a run

Time look_after(Time time) { return (time / look_interval + 1) * look_interval; }

} // namespace

PfcWatch::PfcWatch(const Topology& topology, std::deque<net::Switch>& switches)
    : on_deadlock([](const std::string& text) { report_diagnosis("pfc-deadlock", text); }), topology_(topology),
      switches_(switches) {
    for (net::Switch& each : switches) {
        subscriptions_.push_back(
            each.pauses_switch.subscribe([this] { next_look_.wake_at(look_after(next_look_.now() + longest_lead)); }));
    }
}

void PfcWatch::look() {
    for (Topology::Device device = topology_.hosts(); device < topology_.devices(); ++device) {
        const net::Switch& each = switches_[device - topology_.hosts()];
        if (!each.is_pausing_a_switch()) continue;
        next_look_.wake_at(look_after(next_look_.now()));
        const auto ports = topology_.ports_of(device);
        for (const auto& [input, output, priority] : each.blockages()) {
            const Wait wait{{ports[input].cable, ports[input].peer, priority},
                            {ports[output].cable, device, priority},
                            next_look_.now()};
            note(wait, true);
            if (tell_others) tell_others(wait);
        }
    }
}

void PfcWatch::note(const Wait& wait, bool here) {
    Waits& known = waits_[wait.waiting];
    known.awaited.push_back(wait.awaited);
    known.seen_here = here;
    seen_ = wait.seen;
    all_heard_.wake_at(seen_ + time_to_hear);
}

void PfcWatch::conclude() {
    // A queue that waits for one which may yet move, may move too.
    const auto may_move = [this](const auto& entry) {
        return !std::ranges::all_of(entry.second.awaited,
                                    [this](const Queue& queue) { return waits_.contains(queue); });
    };
    while (std::erase_if(waits_, may_move) != 0) {
    }
    for (const auto& [queue, waits] : waits_) report_cycle_behind(queue);
    waits_.clear();
}

void PfcWatch::report_cycle_behind(Queue queue) {
    std::vector<Queue> way;
    for (; std::ranges::count(way, queue) == 0; queue = waits_.at(queue).awaited[0]) way.push_back(queue);
    way.erase(way.begin(), std::ranges::find(way, queue));
    std::rotate(way.begin(), std::ranges::min_element(way, {}, &Queue::sender), way.end());
    // Of the ranks, only the one that saw the first queue speaks.
    if (!reported_.insert(way[0]).second || !waits_.at(way[0]).seen_here) return;
    std::string cycle;
    for (const Queue& each : way) cycle += topology_.name_of(each.sender) + " -> ";
    on_deadlock(fmt::format("PFC deadlock at priority {}, seen at {:.0f} us: the queues {}{} each wait for the next",
                            way[0].priority, to_microseconds(seen_), cycle, topology_.name_of(way[0].sender)));
}

} // namespace rnicsim
