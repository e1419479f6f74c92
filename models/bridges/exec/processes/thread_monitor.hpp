#pragma once

#include <rnicsim/bridges/event_loop.hpp>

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
        silent,   ///< computing, or spinning in a way that we cannot follow
        gone,
    };

    /// The counters are of the signals sent to find a spin, and of the times that the thread fell silent.
    ThreadMonitor(Counter& probes, Counter& silences) : probes_(probes), silences_(silences) {}

    /// False, with errno set, if there is no such thread.
    bool attach(int process_id, int thread_id);
    int thread_id() const { return thread_id_; }

    State state() const { return state_; }
    /// As /proc has it now: 'S' if asleep, 'T' or 't' if stopped.
    char kernel_state() const { return read_status().state; }
    /// For what the thread's requests tell.
    void set_state(State state) { state_ = state; }
    /// The thread is running again, with a fresh allowance of CPU time.
    void restart();
    /// Lets a spinning or silent thread hold time while it takes in a change. False if it has had too many such holds.
    bool hold_again();

    /// A thread that is signalled in its sleep holds time until it has interrupted that call.
    void note_signal(bool asleep) { signalled_ = asleep; }
    std::optional<RealTime> hold_for_signal(RealTime real_now, bool interrupted);

    /// Checks a running thread, if that is due. True if it has just been found blocked.
    bool check_running(RealTime real_now);
    /// Checks whether a thread that holds no time has blocked or woken.
    void review();
    /// If the thread holds time, when to check it next.
    std::optional<RealTime> hold() const {
        return state_ == State::running ? std::optional{next_check_} : std::nullopt;
    }

private:
    struct TaskStatus {
        char state = 'X';
        std::chrono::milliseconds cpu_time{};
    };

    TaskStatus read_status() const;
    bool is_traced() const;

    Counter& probes_;
    Counter& silences_;
    int process_id_ = 0;
    int thread_id_ = 0;
    FileDescriptor status_; ///< its /proc/.../stat
    State state_ = State::blocked;
    RealTime next_check_{};
    bridges::RealClock::duration check_interval_{};
    std::optional<std::chrono::milliseconds> cpu_time_at_first_check_;
    unsigned calls_since_blocked_ = 0;
    unsigned extra_holds_ = 0; ///< since it fell silent
    bool signalled_ = false;
};

} // namespace rnicsim::exec
