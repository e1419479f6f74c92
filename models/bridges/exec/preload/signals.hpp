/// Shares SIGSEGV, SIGTRAP and the probe signal with the program, whose own handlers get whatever is not ours.
#pragma once

#include <signal.h>
#include <ucontext.h>

namespace rnicsim::exec {

void install_signal_handlers();
/// False for all until the process has joined.
bool is_shared_signal(int number);
/// A trap while its signal is blocked would kill the process.
sigset_t without_traps(sigset_t set);

/// Unblocks our signals in the calling thread.
void accept_traps();

/// Holds back every signal that can wait.
class SignalsHeld {
public:
    /// Says that the kernel holds them already, for a handler that neither waits nor runs the program's code.
    class ByHandler {
    public:
        ByHandler();
        ByHandler(const ByHandler&) = delete;
        ByHandler& operator=(const ByHandler&) = delete;
        ~ByHandler();
    };

    SignalsHeld();
    SignalsHeld(const SignalsHeld&) = delete;
    SignalsHeld& operator=(const SignalsHeld&) = delete;
    ~SignalsHeld();

    const sigset_t& previous() const { return previous_; }

private:
    bool were_held_;
    sigset_t previous_{};
};

} // namespace rnicsim::exec
