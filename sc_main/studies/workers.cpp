#include <rnicsim/studies/workers.hpp>

#include <rnicsim/support/child_process.hpp>

#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <map>
#include <stdexcept>

namespace rnicsim {
namespace {

/// While it exists, the signals that matter wait to be taken by next(), so none can come between a test and a wait.
class HeldSignals {
public:
    HeldSignals() {
        sigemptyset(&held_);
        for (const int number : {SIGINT, SIGTERM, SIGCHLD}) sigaddset(&held_, number);
        struct sigaction hang_up {};
        sigaction(SIGHUP, nullptr, &hang_up);
        if (hang_up.sa_handler != SIG_IGN) sigaddset(&held_, SIGHUP); // nohup ignores it
        sigprocmask(SIG_BLOCK, &held_, &before_);
    }
    HeldSignals(const HeldSignals&) = delete;
    HeldSignals& operator=(const HeldSignals&) = delete;
    ~HeldSignals() { sigprocmask(SIG_SETMASK, &before_, nullptr); }

    const sigset_t& mask_before() const { return before_; }
    bool next_asks_to_stop() const {
        const int number = sigwaitinfo(&held_, nullptr);
        return number == SIGINT || number == SIGTERM || number == SIGHUP;
    }
    static bool stop_is_pending() {
        sigset_t pending;
        sigpending(&pending);
        return sigismember(&pending, SIGINT) != 0 || sigismember(&pending, SIGTERM) != 0 ||
               sigismember(&pending, SIGHUP) != 0;
    }

private:
    sigset_t held_{};
    sigset_t before_{};
};

/// The index of each child that is running. Those that are left at the end are stopped.
struct RunningChildren : std::map<pid_t, std::size_t> {
    ~RunningChildren() {
        for (const auto& [child, index] : *this) kill(child, SIGTERM);
        for (const auto& [child, index] : *this) waitpid(child, nullptr, 0);
    }
};

} // namespace

unsigned usable_cores() {
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

void run_in_children(std::size_t count, unsigned at_once, const std::function<int(std::size_t)>& work,
                     const std::function<void(std::size_t, int)>& done) {
    const HeldSignals signals;
    const LaunchOptions options{.parent_death_signal = SIGTERM, .signal_mask = signals.mask_before()};
    RunningChildren running;
    std::fflush(nullptr);
    for (std::size_t next = 0; next < count || !running.empty();) {
        for (; next < count && running.size() < at_once; ++next) {
            running[start_process([&] { return work(next); }, options)] = next;
        }
        if (signals.next_asks_to_stop()) throw std::runtime_error("interrupted");
        // A child that Ctrl-C has ended has not failed.
        for (auto child = running.begin(); child != running.end() && !HeldSignals::stop_is_pending();) {
            int status = 0;
            if (waitpid(child->first, &status, WNOHANG) == 0) {
                ++child;
                continue;
            }
            const std::size_t index = child->second;
            child = running.erase(child);
            done(index, status);
        }
    }
}

} // namespace rnicsim
