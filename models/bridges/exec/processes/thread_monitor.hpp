#pragma once

#include <rnicsim/bridges/event_loop.hpp>
#include <rnicsim/exec/processes/patience.hpp>
#include <rnicsim/exec/processes/task_status.hpp>

namespace rnicsim::exec {

/// Decides whether a real thread holds time still. While it makes no request, /proc tells whether it is computing.
class ThreadMonitor {
public:
    using RealTime = bridges::RealClock::time_point;

    enum class State : std::uint8_t {
        running,  ///< its own code, while time stands still
        calling,  ///< the proxy has its request
        blocked,  ///< in the real kernel
        spinning, ///< on memory that the adapter may write
        silent,   ///< spinning in a way that we cannot follow, or computing for too long
        gone,
    };

    /// `probes` counts the signals sent to find a spin. `on_change` follows each change of state, and each signal.
    ThreadMonitor(Counter& probes, std::function<void()> on_change)
        : probes_(probes), on_change_(std::move(on_change)) {}

    /// False, with errno set, if there is no such thread.
    bool attach(int process_id, int thread_id);
    int thread_id() const { return thread_id_; }

    State state() const { return state_; }
    /// As /proc has it now: 'S' if asleep, 'T' or 't' if stopped.
    char kernel_state() const { return state_in(stat_); }
    /// For what the thread's requests tell.
    void set_state(State state);
    bool may_hold() const { return state_ == State::running || signalled_; }
    /// The thread is running again, with a fresh allowance of CPU time.
    void restart();
    /// Lets a spinning or silent thread hold time while it takes in a change. False if it has had too many such holds.
    bool hold_again();

    /// A thread that is woken in its sleep, by a signal or a descriptor, holds time until it has interrupted that call.
    void note_signal(bool asleep);
    std::optional<RealTime> hold_for_signal(RealTime real_now, bool interrupted);

    enum class Finding : std::uint8_t { none, blocked, holds_up_time };
    /// Checks a running thread, if that is due.
    Finding check_running(RealTime real_now);
    /// From the first check after its last call to the latest.
    const CpuTime& cpu_used() const { return cpu_used_; }
    Patience& patience() { return patience_; }
    /// Asks the thread what it is doing.
    void probe();
    /// Lets time go on without the thread. False if it has only come back from hold_again().
    bool fall_silent();
    bool has_been_silent() const { return has_been_silent_; }
    /// Whether it is blocked in reading a device's file, such as a completion channel.
    bool reads_device() const;
    bool is_traced() const;
    /// Checks whether a thread that holds no time has blocked or woken.
    void review();
    /// If the thread holds time, when to check it next.
    std::optional<RealTime> hold() const {
        return state_ == State::running ? std::optional{next_check_} : std::nullopt;
    }

private:
    Counter& probes_;
    std::function<void()> on_change_;
    int process_id_ = 0;
    int thread_id_ = 0;
    TaskFile stat_;
    State state_ = State::blocked;
    RealTime next_check_{};
    bridges::RealClock::duration check_interval_{};
    std::optional<CpuTime> cpu_time_at_first_check_;
    CpuTime cpu_used_;
    Patience patience_;
    unsigned calls_since_blocked_ = 0;
    unsigned extra_holds_ = 0; ///< since it fell silent
    bool has_been_silent_ = false;
    bool signalled_ = false;
};

} // namespace rnicsim::exec
