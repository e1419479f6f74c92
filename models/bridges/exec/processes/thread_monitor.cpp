#include <rnicsim/exec/processes/thread_monitor.hpp>

#include <rnicsim/abi/exec_protocol.hpp>

#include <csignal>
#include <sstream>

#include <sys/syscall.h>

namespace rnicsim::exec {
namespace {

using bridges::RealClock;

/// How often the adapter's writes make a silent thread hold time again for a moment.
constexpr unsigned most_extra_holds = 256;

// These set only how soon something is noticed, not what is simulated. Short timeouts are costly, so they are kept
// for threads that have lately blocked or spun.
constexpr unsigned calls_with_short_interval = 24;
constexpr RealClock::duration short_check_interval = 40us;
constexpr RealClock::duration usual_check_interval = 2ms;
constexpr RealClock::duration longest_check_interval = 50ms;

/// A thread stopped by a debugger holds time, so the simulation stands still at a breakpoint.
bool is_busy(char kernel_state) { return kernel_state == 'R' || kernel_state == 'D' || kernel_state == 't'; }

} // namespace

bool ThreadMonitor::attach(int process_id, int thread_id) {
    process_id_ = process_id;
    thread_id_ = thread_id;
    stat_ = {process_id, thread_id, "stat"};
    return static_cast<bool>(stat_);
}

bool ThreadMonitor::is_traced() const {
    return field_in(TaskFile(process_id_, thread_id_, "status").read(), "TracerPid") != 0;
}

void ThreadMonitor::set_state(State state) {
    state_ = state;
    on_change_();
}

void ThreadMonitor::note_signal(bool asleep) {
    signalled_ = asleep;
    on_change_();
}

void ThreadMonitor::restart() {
    set_state(State::running);
    signalled_ = false;
    extra_holds_ = 0;
    cpu_time_at_first_check_.reset();
    patience_ = {};
    calls_since_blocked_ = std::min(calls_since_blocked_ + 1, calls_with_short_interval);
    check_interval_ = calls_since_blocked_ < calls_with_short_interval ? short_check_interval : usual_check_interval;
    next_check_ = RealClock::now() + check_interval_;
}

bool ThreadMonitor::hold_again() {
    if (state_ == State::spinning) {
        restart();
    } else if (++extra_holds_ <= most_extra_holds) {
        set_state(State::running);
        next_check_ = RealClock::now() + 5 * short_check_interval;
    } else {
        return false;
    }
    return true;
}

std::optional<ThreadMonitor::RealTime> ThreadMonitor::hold_for_signal(RealTime real_now, bool interrupted) {
    signalled_ = signalled_ && state_ == State::calling && !interrupted && kernel_state() == 'R';
    return signalled_ ? std::optional{real_now + short_check_interval} : std::nullopt;
}

ThreadMonitor::Finding ThreadMonitor::check_running(RealTime real_now) {
    if (state_ != State::running || real_now < next_check_) return Finding::none;
    const TaskStatus task = status_in(stat_);
    check_interval_ = std::min(check_interval_ * 3 / 2, longest_check_interval);
    next_check_ = RealClock::now() + check_interval_;
    if (!is_busy(task.state)) {
        set_state(State::blocked);
        calls_since_blocked_ = 0;
        return Finding::blocked;
    }
    if (task.state != 'R' || !bridges::EventLoop::time_is_wanted()) return Finding::none;
    if (!cpu_time_at_first_check_) cpu_time_at_first_check_ = task.cpu_time;
    cpu_used_ = {task.cpu_time.total - cpu_time_at_first_check_->total,
                 task.cpu_time.in_kernel - cpu_time_at_first_check_->in_kernel};
    return Finding::holds_up_time;
}

void ThreadMonitor::probe() {
    ++probes_;
    patience_.note_probe();
    tgkill(process_id_, thread_id_, probe_signal);
}

bool ThreadMonitor::fall_silent() {
    set_state(State::silent);
    has_been_silent_ = true;
    return extra_holds_ == 0;
}

bool ThreadMonitor::reads_device() const {
    if (state_ != State::blocked) return false;
    std::istringstream text(TaskFile(process_id_, thread_id_, "syscall").read());
    long call = -1;
    unsigned descriptor = 0;
    struct stat status {};
    return text >> call >> std::hex >> descriptor && call == SYS_read &&
           stat(fmt::format("/proc/{}/fd/{}", process_id_, descriptor).c_str(), &status) == 0 &&
           status.st_mode == (S_IFIFO | device_file_mode);
}

void ThreadMonitor::review() {
    if (state_ != State::blocked && state_ != State::silent && state_ != State::spinning) return;
    if (!is_busy(kernel_state())) {
        set_state(State::blocked);
    } else if (state_ == State::blocked) {
        restart();
    }
}

} // namespace rnicsim::exec
