#include "signals.hpp"

#include "direct_queues.hpp"
#include "go_runtime.hpp"
#include "hooks.hpp"
#include "overruns.hpp"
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

/// A bit for each of the shared signals that the program believes to be blocked in this thread.
constinit thread_local unsigned seemingly_blocked = 0;
/// The program's own probe signal has come meanwhile.
constinit thread_local bool has_held_signal = false;
constinit thread_local bool are_held_by_handler = false;

constexpr unsigned probe_bit = 1U << (shared_signals.size() - 1);

unsigned shared_among(const sigset_t& set) {
    unsigned bits = 0;
    for (std::size_t i = 0; i < shared_signals.size(); ++i)
        bits |= sigismember(&set, shared_signals[i]) == 1 ? 1U << i : 0;
    return bits;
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
    if (number == probe_signal && (seemingly_blocked & probe_bit) != 0) {
        has_held_signal = true;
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
    if (number == SIGSEGV ? info.si_code > 0 && emulate_fault(info, context)
                          : number == SIGTRAP && info.si_code == TRAP_TRACE && finish_cq_step(context)) {
        skip_computing();
        return true;
    }
    if (number != probe_signal) return number == SIGTRAP && info.si_code == TRAP_TRACE && continue_probe(context);
    if (!is_probe_request(info)) return false;
    thread.probed = true;
    begin_probe(context);
    return true;
}

void on_shared_signal(int number, siginfo_t* info, void* interrupted) {
    auto& context = *static_cast<ucontext_t*>(interrupted);
    // Go preempts with the same signal, which merges with a pending probe, and sends no other until that one has come.
    // It ignores those that it has not asked for.
    if (number == probe_signal && has_met_go_scheduler() && is_probe_request(*info))
        pass_to_program(number, info, context);
    if (!is_ours(number, *info, context)) pass_to_program(number, info, context);
}

template <typename Function>
int mask_without_traps(Function next, int how, const sigset_t* set, sigset_t* previous) {
    if (!handlers_installed) return next(how, set, previous);
    const unsigned before = seemingly_blocked;
    const unsigned named = set != nullptr ? shared_among(*set) : 0;
    sigset_t allowed{};
    if (set != nullptr) {
        allowed = how == SIG_UNBLOCK ? *set : without_traps(*set);
        if (how != SIG_UNBLOCK) sigdelset(&allowed, probe_signal);
    }
    const int result = next(how, set != nullptr ? &allowed : nullptr, previous);
    if (result != 0) return result;
    if (set != nullptr)
        seemingly_blocked = how == SIG_BLOCK ? before | named : how == SIG_UNBLOCK ? before & ~named : named;
    for (std::size_t i = 0; previous != nullptr && i < shared_signals.size(); ++i) {
        if ((before >> i & 1) != 0) sigaddset(previous, shared_signals[i]);
    }
    if ((seemingly_blocked & probe_bit) == 0 && std::exchange(has_held_signal, false)) raise(probe_signal);
    return 0;
}

} // namespace

sigset_t without_traps(sigset_t set) {
    sigdelset(&set, SIGSEGV);
    sigdelset(&set, SIGTRAP);
    return set;
}

bool is_shared_signal(int number) { return program_action(number) != nullptr; }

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
    ours.sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK; // the stacks of Go's routines have no room for a handler
    for (std::size_t i = 0; i < shared_signals.size(); ++i)
        NEXT(sigaction)(shared_signals[i], &ours, &program_actions[i]);
    handlers_installed = true;
}

void accept_traps() {
    sigset_t ours;
    sigemptyset(&ours);
    for (const int number : shared_signals) sigaddset(&ours, number);
    sigset_t previous{};
    change_mask(SIG_UNBLOCK, &ours, &previous);
    seemingly_blocked |= shared_among(previous);
    are_held_by_handler = false;
}

SignalsHeld::ByHandler::ByHandler() { are_held_by_handler = true; }

SignalsHeld::ByHandler::~ByHandler() { are_held_by_handler = false; }

SignalsHeld::SignalsHeld() : were_held_(are_held_by_handler) {
    if (were_held_) return;
    sigset_t all;
    sigfillset(&all);
    all = without_traps(all);
    change_mask(SIG_BLOCK, &all, &previous_);
}

SignalsHeld::~SignalsHeld() {
    if (!were_held_) change_mask(SIG_SETMASK, &previous_, nullptr);
}

int hook_sigaction(int number, const struct sigaction* action, struct sigaction* previous) {
    if (!handlers_installed) return NEXT(sigaction)(number, action, previous);
    struct sigaction wanted {};
    if (action != nullptr) {
        wanted = *action;
        wanted.sa_mask = without_traps(wanted.sa_mask);
    }
    struct sigaction* stored = program_action(number);
    if (stored == nullptr)
        return set_action_with_overruns(number, action != nullptr ? &wanted : nullptr, previous, NEXT(sigaction));
    if (previous != nullptr) *previous = *stored;
    if (action != nullptr) *stored = wanted;
    return 0;
}

HOOK(int, sigprocmask, int how, const sigset_t* set, sigset_t* previous) {
    return mask_without_traps(NEXT(sigprocmask), how, set, previous);
}

HOOK(int, pthread_sigmask, int how, const sigset_t* set, sigset_t* previous) {
    return mask_without_traps(NEXT(pthread_sigmask), how, set, previous);
}

} // namespace rnicsim::exec
