#pragma once

#include <rnicsim/bridges/event_loop.hpp>
#include <rnicsim/exec/processes/thread_mailbox.hpp>

namespace rnicsim::exec {

/// Decides who spins on a mailbox and who sleeps on a socket. That sets only how fast a run is, not what is simulated.
/// Spinning saves two wake-ups for each call while a few threads take turns on idle cores. On a busy machine it loses
/// whole time slices, so the lookout keeps an account of both, and rests when it is in debt.
class Lookout {
public:
    using RealTime = bridges::RealClock::time_point;

    Lookout();

    /// The thread is about to be answered, and collect() must be called before anybody waits for its socket.
    void note_turn(ThreadMailbox& mailbox);
    /// Looks briefly, until `limit` at most, for that thread's next request. False if that will take the socket.
    bool collect(RealTime real_now, RealTime limit);
    void forget(ThreadMailbox& mailbox);

private:
    using RealDuration = bridges::RealClock::duration;

    /// Returns whether the thread is among the last few that had a turn.
    bool seat(ThreadMailbox& mailbox);
    void look(ThreadMailbox& mailbox, RealTime until) const;
    void leave_own_core(const ThreadMailbox& mailbox, RealTime real_now);
    void charge(RealDuration loss, RealTime real_now);

    std::size_t seats_ = 0;              ///< for threads that may spin at once
    std::vector<ThreadMailbox*> seated_; ///< the latest last
    ThreadMailbox* expected_ = nullptr;
    unsigned turns_among_seated_ = 0; ///< in a row
    int own_core_ = 0;
    RealDuration balance_{};
    RealDuration next_rest_{};
    std::optional<RealTime> rests_until_;
    RealTime next_move_{};
};

} // namespace rnicsim::exec
