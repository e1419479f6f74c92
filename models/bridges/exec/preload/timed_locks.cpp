/// Waits for another thread that end at a deadline, which is on the program's simulated clock.
#include "clocks.hpp"
#include "hooks.hpp"
#include "session.hpp"

#include <algorithm>

#include <pthread.h>
#include <semaphore.h>
#include <threads.h>

namespace rnicsim::exec {
namespace {

/// Waits as long in real time as `deadline` is away in simulated time. `attempt` returns 0 or an errno.
template <typename Attempt>
int wait_for_lock(clockid_t clock, const timespec& deadline, const Attempt& attempt) {
    if (!is_simulated(clock)) return attempt(deadline);
    const Time instant = instant_of(clock, deadline);
    const int error = attempt(real_reading_after(clock, std::max(instant - thread_time(), Duration::zero())));
    if (error == ETIMEDOUT) thread.clock = std::max(thread.clock, instant);
    return error;
}

/// A condition variable does not tell which clock it uses, but the two are decades apart.
clockid_t likely_clock(const timespec& deadline) {
    constexpr time_t year_2000 = 946'684'800;
    return deadline.tv_sec < year_2000 ? CLOCK_MONOTONIC : CLOCK_REALTIME;
}

int c11_status(int error) { return error == 0 ? thrd_success : error == ETIMEDOUT ? thrd_timedout : thrd_error; }

} // namespace

HOOK(int, pthread_cond_clockwait, pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t clock,
     const timespec* deadline) {
    return wait_for_lock(clock, *deadline, [&](const timespec& real) {
        return NEXT(pthread_cond_clockwait)(condition, mutex, clock, &real);
    });
}

HOOK(int, pthread_cond_timedwait, pthread_cond_t* condition, pthread_mutex_t* mutex, const timespec* deadline) {
    const auto next = NEXT_VERSION(pthread_cond_timedwait, "GLIBC_2.3.2");
    return wait_for_lock(likely_clock(*deadline), *deadline,
                         [&](const timespec& real) { return next(condition, mutex, &real); });
}

HOOK(int, sem_clockwait, sem_t* semaphore, clockid_t clock, const timespec* deadline) {
    const int error = wait_for_lock(clock, *deadline, [&](const timespec& real) {
        for (;;) {
            thread.probed = false;
            if (NEXT(sem_clockwait)(semaphore, clock, &real) == 0) return 0;
            if (errno != EINTR || !thread.probed) return errno;
        }
    });
    return error == 0 ? 0 : fail_with(error);
}

HOOK(int, sem_timedwait, sem_t* semaphore, const timespec* deadline) {
    return hook_sem_clockwait(semaphore, CLOCK_REALTIME, deadline);
}

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type
#define TIMED_LOCK(Lock, on_clock, timed)                                                                              \
    HOOK(int, on_clock, Lock* lock, clockid_t clock, const timespec* deadline) {                                       \
        return wait_for_lock(clock, *deadline,                                                                         \
                             [&](const timespec& real) { return NEXT(on_clock)(lock, clock, &real); });                \
    }                                                                                                                  \
    HOOK(int, timed, Lock* lock, const timespec* deadline) { return hook_##on_clock(lock, CLOCK_REALTIME, deadline); }
// NOLINTEND(bugprone-macro-parentheses)

TIMED_LOCK(pthread_mutex_t, pthread_mutex_clocklock, pthread_mutex_timedlock)
TIMED_LOCK(pthread_rwlock_t, pthread_rwlock_clockrdlock, pthread_rwlock_timedrdlock)
TIMED_LOCK(pthread_rwlock_t, pthread_rwlock_clockwrlock, pthread_rwlock_timedwrlock)

HOOK(int, pthread_clockjoin_np, pthread_t other, void** result, clockid_t clock, const timespec* deadline) {
    if (deadline == nullptr) return pthread_join(other, result);
    return wait_for_lock(clock, *deadline,
                         [&](const timespec& real) { return NEXT(pthread_clockjoin_np)(other, result, clock, &real); });
}

HOOK(int, pthread_timedjoin_np, pthread_t other, void** result, const timespec* deadline) {
    return hook_pthread_clockjoin_np(other, result, CLOCK_REALTIME, deadline);
}

// C11's types are those of POSIX.
HOOK(int, cnd_timedwait, pthread_cond_t* condition, pthread_mutex_t* mutex, const timespec* deadline) {
    return c11_status(hook_pthread_cond_clockwait(condition, mutex, CLOCK_REALTIME, deadline));
}

HOOK(int, mtx_timedlock, pthread_mutex_t* mutex, const timespec* deadline) {
    return c11_status(hook_pthread_mutex_timedlock(mutex, deadline));
}

} // namespace rnicsim::exec
