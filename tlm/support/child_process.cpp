#include <rnicsim/support/child_process.hpp>

#include <rnicsim/support/file_descriptor.hpp>

#include <cstdio>
#include <cstring>

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

namespace rnicsim {
namespace {

void redirect_in_child(int descriptor, const std::string& path, int flags) {
    if (path.empty()) return;
    const int file = open(path.c_str(), flags);
    if (file < 0 || dup2(file, descriptor) < 0) _exit(127);
    if (file != descriptor) close(file);
}

void apply_in_child(const LaunchOptions& options, pid_t parent) {
    if (options.parent_death_signal != 0) {
        prctl(PR_SET_PDEATHSIG, options.parent_death_signal);
        if (getppid() != parent) _exit(1); // it died before we asked to be told
    }
    if (options.own_process_group) setpgid(0, 0);
    if (options.signal_mask) sigprocmask(SIG_SETMASK, &*options.signal_mask, nullptr);
    redirect_in_child(STDIN_FILENO, options.input, O_RDONLY);
    redirect_in_child(STDOUT_FILENO, options.output, O_WRONLY);
    for (const int descriptor : options.inherited) fcntl(descriptor, F_SETFD, 0);
    for (const auto& [name, value] : options.environment) {
        if (value) {
            setenv(name.c_str(), value->c_str(), 1);
        } else {
            unsetenv(name.c_str());
        }
    }
}

/// While SIGCHLD is ignored, Linux discards exit statuses. This keeps them for as long as it exists.
class KeptExitStatuses {
public:
    KeptExitStatuses() {
        sigaction(SIGCHLD, nullptr, &before_);
        if (before_.sa_handler == SIG_IGN) std::signal(SIGCHLD, SIG_DFL);
    }
    KeptExitStatuses(const KeptExitStatuses&) = delete;
    KeptExitStatuses& operator=(const KeptExitStatuses&) = delete;
    ~KeptExitStatuses() {
        if (before_.sa_handler == SIG_IGN) sigaction(SIGCHLD, &before_, nullptr);
    }

private:
    struct sigaction before_ {};
};

} // namespace

pid_t start_process(const std::function<int()>& work, const LaunchOptions& options) {
    const pid_t parent = getpid();
    const pid_t child = checked(fork(), "start a process");
    if (child != 0) return child;
    apply_in_child(options, parent);
    try {
        _exit(work());
    } catch (const std::exception& error) {
        std::fprintf(stderr, "rnicsim: %s\n", error.what());
        _exit(1);
    }
}

pid_t start_program(const std::vector<std::string>& command, const LaunchOptions& options) {
    std::vector<char*> words(command.size() + 1);
    for (std::size_t i = 0; i < command.size(); ++i) words[i] = const_cast<char*>(command[i].c_str());
    const auto execute = [&] {
        execvp(words[0], words.data());
        const int error = errno;
        if (!options.error_prefix.empty()) {
            dprintf(STDERR_FILENO, "%s: cannot run %s: %s\n", options.error_prefix.c_str(), words[0],
                    std::strerror(error));
        }
        return error == ENOENT ? 127 : options.cannot_execute_status;
    };
    return start_process(execute, options);
}

int run_program(const std::vector<std::string>& command, const LaunchOptions& options) {
    const KeptExitStatuses kept;
    const pid_t child = start_program(command, options);
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    return exit_status_of(status);
}

int exit_status_of(int wait_status) {
    return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

ChildProcess::ChildProcess(const std::vector<std::string>& command, const std::vector<int>& inherited,
                           Terminal terminal)
    : terminal_(terminal) {
    const bool detached = terminal == Terminal::detached;
    sigset_t none;
    sigemptyset(&none);
    std::signal(SIGCHLD, SIG_DFL);
    id_ = start_program(command, {.signal_mask = none,
                                  .own_process_group = detached,
                                  .input = detached ? "/dev/null" : "",
                                  .inherited = inherited});
}

bool ChildProcess::reap(int options) {
    int status = 0;
    if (status_ < 0 && TEMP_FAILURE_RETRY(waitpid(id_, &status, options)) != 0) status_ = exit_status_of(status);
    return status_ >= 0;
}

int ChildProcess::wait() {
    reap(0);
    return status_;
}

int ChildProcess::end() {
    if (!reap(WNOHANG)) kill(id_, terminal_ == Terminal::shared ? SIGTERM : SIGKILL);
    for (int attempt = 0; attempt < 200 && !reap(WNOHANG); ++attempt) usleep(10'000);
    if (status_ < 0) kill(id_, SIGKILL);
    return wait();
}

} // namespace rnicsim
