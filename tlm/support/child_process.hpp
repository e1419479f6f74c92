/// The one launcher of processes.
#pragma once

#include <csignal>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <sys/types.h>

namespace rnicsim {

/// How a child differs from this process.
struct LaunchOptions {
    int parent_death_signal = SIGKILL; ///< 0 lets it outlive this process
    std::optional<sigset_t> signal_mask;
    bool own_process_group = false; ///< which keeps Ctrl-C from it
    std::string input;              ///< an existing file for its standard input
    std::string output;             ///< likewise for its standard output
    std::vector<int> inherited;     ///< descriptors that stay open across exec(), under their numbers
    /// Variables to set, or to remove if they have no value.
    std::vector<std::pair<std::string, std::optional<std::string>>> environment;

    std::string error_prefix = "rnicsim"; ///< of the message that a program cannot be run; empty for no message
    int cannot_execute_status = 127;      ///< for a program that exists; a missing one gives 127
};

/// Runs `work` in a copy of this process, which exits with its result, or with 1 and a message if it throws. The caller
/// reaps the child. Throws std::system_error if there is no process to be had.
pid_t start_process(const std::function<int()>& work, const LaunchOptions& options);
/// Likewise for a program, which is looked up in PATH.
pid_t start_program(const std::vector<std::string>& command, const LaunchOptions& options);
/// Runs a program to its end, and returns its exit status.
int run_program(const std::vector<std::string>& command, const LaunchOptions& options);

/// As a shell reports it: 128 plus the number of a fatal signal.
int exit_status_of(int wait_status);

/// A program that does not outlive this object, nor this process. It starts with no signal blocked.
class ChildProcess {
public:
    enum class Terminal : std::uint8_t { shared, detached };

    /// `inherited` stay open in it, under their numbers. A detached child gets no input, and no signal from the keys.
    ChildProcess(const std::vector<std::string>& command, const std::vector<int>& inherited, Terminal terminal);
    ChildProcess(const ChildProcess&) = delete;
    ChildProcess& operator=(const ChildProcess&) = delete;
    ~ChildProcess() { end(); }

    /// Returns the exit status.
    int wait();
    pid_t id() const { return id_; }
    /// Kills the process and waits. One that shares the terminal gets two seconds to restore it.
    int end();

private:
    bool reap(int options);

    Terminal terminal_;
    pid_t id_;
    int status_ = -1;
};

} // namespace rnicsim
