#include "signals.hpp"

#include "hooks.hpp"
#include "session.hpp"
#include "spin_probe.hpp"
#include "traps.hpp"

#include <sys/syscall.h>
#include <unistd.h>

namespace rnicsim::exec {

HOOK(int, sigaction, int number, const struct sigaction* action, struct sigaction* previous);

namespace {

constexpr std::array shared_signals{SIGSEGV, SIGTRAP, probe_signal};
std::array<struct sigaction, shared_signals.size()> program_actions;
bool handlers_installed = false;

struct sigaction* program_action(int number) {
    for (std::size_t i = 0; handlers_installed && i < shared_signals.size(); ++i) {
        if (shared_signals[i] == number) return &program_actions[i];
    }
    return nullptr;
}

void change_mask(int how, const sigset_t* set, sigset_t* previous) {
    syscall(SYS_rt_sigprocmask, how, set, previous, _NSIG / 8);
}

/// A trap while its signal is blocked would kill the process.
sigset_t without_traps(sigset_t set) {
    sigdelset(&set, SIGSEGV);
    sigdelset(&set, SIGTRAP);
    return set;
}

void pass_to_program(int number, siginfo_t* info, ucontext_t& context) {
    struct sigaction& stored = *program_action(number);
    const struct sigaction action = stored;
    const bool sent = info->si_code <= 0;
    if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
        if (number == probe_signal || (sent && action.sa_handler == SIG_IGN)) return;
        const struct sigaction fatal {};
        NEXT(sigaction)(number, &fatal, nullptr);
        // A faulting instruction runs again, and so the core file shows it.
        if (sent || number != SIGSEGV) raise(number);
        return;
    }
    if ((action.sa_flags & SA_RESETHAND) != 0) stored = {};
    sigset_t mask;
    sigorset(&mask, &context.uc_sigmask, &action.sa_mask);
    change_mask(SIG_SETMASK, &mask, nullptr);
    if ((action.sa_flags & SA_SIGINFO) != 0) {
        action.sa_sigaction(number, info, &context);
    } else {
        action.sa_handler(number);
    }
}

bool is_ours(int number, const siginfo_t& info, ucontext_t& context) {
    const KeepErrno keep;
    if (number == SIGSEGV) return info.si_code > 0 && emulate_fault(info, context);
    if (number == SIGTRAP) return info.si_code == TRAP_TRACE && continue_probe(context);
    const bool from_simulator = info.si_code == SI_TKILL && info.si_pid == process.welcome.simulator_id;
    if (!from_simulator && !is_from_probe_timer(info)) return false;
    thread.probed = true;
    begin_probe(context);
    return true;
}

void on_shared_signal(int number, siginfo_t* info, void* interrupted) {
    auto& context = *static_cast<ucontext_t*>(interrupted);
    if (!is_ours(number, *info, context)) pass_to_program(number, info, context);
}

template <typename Function>
int mask_without_traps(Function next, int how, const sigset_t* set, sigset_t* previous) {
    if (!handlers_installed || set == nullptr || how == SIG_UNBLOCK) return next(how, set, previous);
    const sigset_t allowed = without_traps(*set);
    return next(how, &allowed, previous);
}

} // namespace

void install_signal_handlers() {
    for (int number = 1; number < NSIG; ++number) {
        struct sigaction action {};
        if (NEXT(sigaction)(number, nullptr, &action) != 0 || sigismember(&action.sa_mask, SIGSEGV) != 1) continue;
        action.sa_mask = without_traps(action.sa_mask);
        NEXT(sigaction)(number, &action, nullptr);
    }
    struct sigaction ours {};
    ours.sa_sigaction = on_shared_signal;
    sigfillset(&ours.sa_mask);
    for (std::size_t i = 0; i < shared_signals.size(); ++i) {
        ours.sa_flags = SA_SIGINFO | SA_RESTART | (shared_signals[i] == SIGSEGV ? SA_ONSTACK : 0);
        NEXT(sigaction)(shared_signals[i], &ours, &program_actions[i]);
    }
    handlers_installed = true;
}

void accept_traps() {
    sigset_t ours;
    sigemptyset(&ours);
    for (const int number : shared_signals) sigaddset(&ours, number);
    change_mask(SIG_UNBLOCK, &ours, nullptr);
}

SignalsHeld::SignalsHeld() {
    sigset_t all;
    sigfillset(&all);
    all = without_traps(all);
    change_mask(SIG_BLOCK, &all, &previous_);
}

SignalsHeld::~SignalsHeld() { change_mask(SIG_SETMASK, &previous_, nullptr); }

int hook_sigaction(int number, const struct sigaction* action, struct sigaction* previous) {
    if (!handlers_installed) return NEXT(sigaction)(number, action, previous);
    struct sigaction wanted {};
    if (action != nullptr) {
        wanted = *action;
        wanted.sa_mask = without_traps(wanted.sa_mask);
    }
    struct sigaction* stored = program_action(number);
    if (stored == nullptr) return NEXT(sigaction)(number, action != nullptr ? &wanted : nullptr, previous);
    if (previous != nullptr) *previous = *stored;
    if (action != nullptr) *stored = wanted;
    return 0;
}

HOOK(sighandler_t, signal, int number, sighandler_t handler) {
    struct sigaction* stored = program_action(number);
    if (stored == nullptr) return NEXT(signal)(number, handler);
    const sighandler_t previous = stored->sa_handler;
    *stored = {};
    stored->sa_handler = handler;
    return previous;
}

HOOK(int, sigprocmask, int how, const sigset_t* set, sigset_t* previous) {
    return mask_without_traps(NEXT(sigprocmask), how, set, previous);
}

HOOK(int, pthread_sigmask, int how, const sigset_t* set, sigset_t* previous) {
    return mask_without_traps(NEXT(pthread_sigmask), how, set, previous);
}

} // namespace rnicsim::exec
