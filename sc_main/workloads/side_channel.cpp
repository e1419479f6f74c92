#include <rnicsim/workloads/side_channel.hpp>

#include <rnicsim/system/split/lookahead.hpp>

namespace rnicsim {

SideChannel::SideChannel(const Fabric& fabric, std::size_t hosts, bool wait_for_notices, split::Lockstep* lockstep)
    : work_(static_cast<std::int64_t>(hosts)), notices_(lockstep,
                                                        [this](const Dispatch& dispatch) {
                                                            under_way_.emplace(dispatch.due, dispatch.notice);
                                                            delivery_.wake_at(dispatch.due);
                                                        }),
      changes_(lockstep, [this](const Change& change) {
          last_change_ = std::max(last_change_, change.at);
          if ((work_ += change.work) == 0) all_done_.wake_at(last_change_ + delay_);
      }) {
    for (const Fabric::Hop& hop : fabric.hops()) delay_ = std::max(delay_, split::shortest_passage_of(hop));
    delay_ = wait_for_notices ? std::min<Duration>(delay_, 1us) : longest_lead;
}

void SideChannel::deliver() {
    while (!under_way_.empty() && under_way_.top().first <= delivery_.now()) {
        const Notice notice = under_way_.top().second;
        under_way_.pop();
        on_notice(notice);
    }
    if (!under_way_.empty()) delivery_.wake_at(under_way_.top().first);
}

} // namespace rnicsim
