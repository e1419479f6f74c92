#pragma once

#include <rnicsim/fabric/fabric.hpp>
#include <rnicsim/system/split/lockstep.hpp>

#include <queue>
#include <tuple>

namespace rnicsim {

/// What one host's program tells another's, outside the fabric.
struct Notice {
    enum class Kind : std::uint32_t {
        prerequisite, ///< one more of the task's is met
        failure,      ///< the flow will not arrive
        offer,        ///< the other end of the connection is open
        close,        ///< the connection's requester is done with it
        began,        ///< for all hosts: the flow's first message is posted
        open,         ///< for all hosts: the flow is waiting for its connection
    };

    Kind kind{};
    std::uint32_t host = 0;   ///< that it is for
    std::uint32_t number = 0; ///< of the task or the connection

    bool operator<(const Notice& other) const {
        return std::tie(kind, host, number) < std::tie(other.kind, other.host, other.number);
    }
};

/// Hands out the item of the earliest time first, and the least of those.
template <typename Item>
using EarliestFirst = std::priority_queue<std::pair<Time, Item>, std::vector<std::pair<Time, Item>>, std::greater<>>;

/// Carries notices, and finds when no host has anything left to do. Both take a fixed time, and no host runs further
/// ahead of another than that. So they come in time, and at the same time, however a run is split.
class SideChannel {
public:
    /// Both are called from a stage, on every rank.
    std::function<void(const Notice&)> on_notice;
    std::function<void()> on_all_done;

    /// Each of `hosts` starts with one piece of work. If flows `wait_for_notices`, one takes as long as the slowest
    /// link takes for the shortest frame, or 1 us if that is less. Else they tell only of failures, and take the
    /// longest lead.
    SideChannel(const Fabric& fabric, std::size_t hosts, bool wait_for_notices, split::Lockstep* lockstep);

    Duration delay() const { return delay_; }
    void send(const Notice& notice, Time at) const { notices_.tell({at + delay_, notice}); }
    /// Work that causes more must count that first, or in the same call.
    void count_work(std::int64_t change, Time at) const {
        if (change != 0) changes_.tell({at, change});
    }

private:
    struct Dispatch {
        Time due;
        Notice notice;
    };
    struct Change {
        Time at;
        std::int64_t work;
    };

    void deliver();

    Duration delay_{};
    std::int64_t work_;
    Time last_change_{};
    EarliestFirst<Notice> under_way_;
    Timer delivery_{[this] { deliver(); }};
    Timer all_done_{[this] { on_all_done(); }};
    split::Broadcast<Dispatch> notices_;
    split::Broadcast<Change> changes_;
};

} // namespace rnicsim
