#include <rnicsim/qemu/child.hpp>

#include <csignal>
#include <cstdio>
#include <cstring>

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

namespace rnicsim::qemu {

Child::Child(const std::vector<std::string>& command, const std::vector<int>& inherited, Terminal terminal)
    : terminal_(terminal) {
    std::vector<char*> words(command.size() + 1);
    for (std::size_t i = 0; i < command.size(); ++i) words[i] = const_cast<char*>(command[i].c_str());
    const int parent = getpid();
    std::signal(SIGCHLD, SIG_DFL);
    id_ = checked(fork(), "start a process");
    if (id_ != 0) return;

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) _exit(1);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
    if (terminal == Terminal::detached) {
        setpgid(0, 0);
        dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    }
    for (const int descriptor : inherited) fcntl(descriptor, F_SETFD, 0);
    execvp(words[0], words.data());
    dprintf(STDERR_FILENO, "rnicsim: cannot run %s: %s\n", words[0], std::strerror(errno));
    _exit(127);
}

bool Child::reap(int options) {
    int status = 0;
    if (status_ < 0 && TEMP_FAILURE_RETRY(waitpid(id_, &status, options)) != 0) {
        status_ = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    }
    return status_ >= 0;
}

int Child::wait() {
    reap(0);
    return status_;
}

int Child::end() {
    if (!reap(WNOHANG)) kill(id_, terminal_ == Terminal::shared ? SIGTERM : SIGKILL);
    for (int look = 0; look < 200 && !reap(WNOHANG); ++look) usleep(10'000);
    if (status_ < 0) kill(id_, SIGKILL);
    return wait();
}

} // namespace rnicsim::qemu
