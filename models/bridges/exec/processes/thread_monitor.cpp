#include <rnicsim/exec/processes/thread_monitor.hpp>

#include <rnicsim/abi/exec_protocol.hpp>

#include <csignal>
#include <cstdio>

#include <fcntl.h>

namespace rnicsim::exec {
namespace {

using bridges::RealClock;

/// CPU time, so a loaded machine changes nothing, after which a thread that makes no call stops holding time.
constexpr std::chrono::milliseconds longest_computation = 50ms;
/// How often the adapter's writes make a silent thread hold time again for a moment.
constexpr unsigned most_extra_holds = 256;

// These set only how soon something is noticed, not what is simulated. Short timeouts are costly, so they are kept
// for threads that have lately blocked or spun.
constexpr unsigned calls_with_short_interval = 24;
constexpr RealClock::duration short_check_interval = 40us;
constexpr RealClock::duration usual_check_interval = 2ms;
constexpr RealClock::duration longest_check_interval = 10ms;

/// A thread stopped by a debugger holds time, so the simulation stands still at a breakpoint.
bool is_busy(char kernel_state) { return kernel_state == 'R' || kernel_state == 'D' || kernel_state == 't'; }

template <std::size_t size>
std::string_view read_text(int descriptor, std::array<char, size>& room) {
    const ssize_t length = std::max<ssize_t>(pread(descriptor, room.data(), size - 1, 0), 0);
    room[length] = 0;
    return {room.data(), static_cast<std::size_t>(length)};
}

} // namespace

bool ThreadMonitor::attach(int process_id, int thread_id) {
    process_id_ = process_id;
    thread_id_ = thread_id;
    const std::string path = fmt::format("/proc/{}/task/{}/stat", process_id, thread_id);
    status_ = FileDescriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    return static_cast<bool>(status_);
}

ThreadMonitor::TaskStatus ThreadMonitor::read_status() const {
    std::array<char, 512> room;
    const std::string_view text = read_text(status_.get(), room);
    const std::size_t name_end = text.rfind(')');
    TaskStatus task;
    long user_ticks = 0;
    long system_ticks = 0;
    if (name_end != std::string_view::npos) {
        sscanf(&text[name_end], ") %c %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %ld %ld", &task.state, &user_ticks,
               &system_ticks);
    }
    task.cpu_time = 1000ms * (user_ticks + system_ticks) / sysconf(_SC_CLK_TCK);
    return task;
}

bool ThreadMonitor::is_traced() const {
    const std::string path = fmt::format("/proc/{}/task/{}/status", process_id_, thread_id_);
    const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    std::array<char, 512> room;
    return read_text(file.get(), room).find("TracerPid:\t0\n") == std::string_view::npos;
}

void ThreadMonitor::restart() {
    state_ = State::running;
    signalled_ = false;
    extra_holds_ = 0;
    cpu_time_at_first_check_.reset();
    calls_since_blocked_ = std::min(calls_since_blocked_ + 1, calls_with_short_interval);
    check_interval_ = calls_since_blocked_ < calls_with_short_interval ? short_check_interval : usual_check_interval;
    next_check_ = RealClock::now() + check_interval_;
}

bool ThreadMonitor::hold_again() {
    if (state_ == State::spinning) {
        restart();
    } else if (++extra_holds_ <= most_extra_holds) {
        state_ = State::running;
        next_check_ = RealClock::now() + 5 * short_check_interval;
    } else {
        return false;
    }
    return true;
}

std::optional<ThreadMonitor::RealTime> ThreadMonitor::hold_for_signal(RealTime real_now, bool interrupted) {
    signalled_ = signalled_ && state_ == State::calling && !interrupted && read_status().state == 'R';
    return signalled_ ? std::optional{real_now + short_check_interval} : std::nullopt;
}

bool ThreadMonitor::check_running(RealTime real_now) {
    if (state_ != State::running || real_now < next_check_) return false;
    const TaskStatus task = read_status();
    check_interval_ = std::min(check_interval_ * 3 / 2, longest_check_interval);
    next_check_ = RealClock::now() + check_interval_;
    if (!is_busy(task.state)) {
        state_ = State::blocked;
        calls_since_blocked_ = 0;
        return true;
    }
    if (task.state != 'R' || !bridges::EventLoop::time_is_wanted()) return false;
    if (!cpu_time_at_first_check_) cpu_time_at_first_check_ = task.cpu_time;
    if (task.cpu_time - *cpu_time_at_first_check_ > longest_computation) {
        if (extra_holds_ == 0) ++silences_;
        state_ = State::silent;
    } else if (!is_traced()) {
        ++probes_;
        tgkill(process_id_, thread_id_, probe_signal);
    }
    return false;
}

void ThreadMonitor::review() {
    if (state_ != State::blocked && state_ != State::silent && state_ != State::spinning) return;
    if (!is_busy(read_status().state)) {
        state_ = State::blocked;
    } else if (state_ == State::blocked) {
        restart();
    }
}

} // namespace rnicsim::exec
