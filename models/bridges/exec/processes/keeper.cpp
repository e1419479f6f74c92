#include <rnicsim/exec/processes/keeper.hpp>

#include <rnicsim/exec/processes/task_status.hpp>

#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

namespace rnicsim::exec {
namespace {

std::vector<int> own_children() {
    std::vector<int> children = numbers_in("/proc");
    std::erase_if(children, [](int id) {
        siginfo_t unused{};
        return waitid(P_PID, id, &unused, WEXITED | WNOHANG | WNOWAIT) != 0;
    });
    return children;
}

/// Returns the command's status, or nothing if the simulator has gone first.
std::optional<int> await_command(pid_t command, pid_t simulator, const sigset_t& signals) {
    while (getppid() == simulator) {
        int status = 0;
        for (int ended = 0; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
            if (ended == command) return exit_status_of(status);
        }
        siginfo_t signal{};
        if (sigwaitinfo(&signals, &signal) < 0 || signal.si_code != SI_USER || signal.si_signo == SIGCHLD) continue;
        // To the command, this process stands for the simulator.
        if (signal.si_pid == simulator) kill(command, signal.si_signo);
        if (signal.si_pid == command) kill(simulator, signal.si_signo);
    }
    return std::nullopt;
}

} // namespace

pid_t start_kept(const std::vector<std::string>& command, const LaunchOptions& options,
                 const std::filesystem::path& directory) {
    const pid_t simulator = getpid();
    sigset_t signals;
    sigemptyset(&signals);
    for (const int number : {SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE}) sigaddset(&signals, number);
    const auto keep = [&] {
        prctl(PR_SET_NAME, "exec-keeper"); // so that it outlives "pkill -9 rnicsim"
        prctl(PR_SET_CHILD_SUBREAPER, 1);
        // Where a buffer lies decides which of the adapter's translations it shares, and so when they miss.
        personality(personality(0xffffffff) | ADDR_NO_RANDOMIZE);
        const pid_t child = start_program(command, options);
        syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, 0);
        const std::optional<int> status = await_command(child, simulator, signals);
        kill_descendants();
        std::error_code ignored;
        if (!status) remove_all(directory, ignored);
        return status.value_or(1);
    };
    return start_process(keep, {.parent_death_signal = SIGCHLD, .signal_mask = signals});
}

void kill_descendants() {
    // Orphans become our children, one generation at a time.
    while (waitpid(-1, nullptr, WNOHANG) >= 0) {
        for (const int child : own_children()) {
            // One that has changed its user is beyond our reach.
            if (kill(child, SIGKILL) != 0) return;
            waitpid(child, nullptr, 0);
        }
    }
}

} // namespace rnicsim::exec
