#include "spin_locks.hpp"

#include "hooks.hpp"
#include "session.hpp"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace rnicsim::exec {
namespace {

constinit thread_local const volatile void* latest_spin_lock = nullptr;

/// A lock that loses its place to another is left to the probes.
std::array<std::atomic<const volatile void*>, 1021> spin_locks_in_calls;

std::atomic<const volatile void*>& place_of(const volatile void* lock) {
    return spin_locks_in_calls[reinterpret_cast<std::uintptr_t>(lock) % spin_locks_in_calls.size()];
}

/// Returns whether it has taken the lock, which it waits for only while the holder is in a call.
bool take_from_caller(pthread_spinlock_t* lock) {
    const KeepErrno keep;
    while (place_of(lock) == lock) {
        Spin spin{.count = 1, .addresses = {reinterpret_cast<std::uintptr_t>(lock)}};
        if (syscall(SYS_pread64, own_memory(), spin.values.data(), sizeof spin.values[0], lock) <= 0) return false;
        // It may have been released before its value was read.
        if (pthread_spin_trylock(lock) == 0) return true;
        if (wait(Call::spin, bytes_of(spin))) charge(process.welcome.costs.poll_call);
    }
    return false;
}

} // namespace

SpinLockInCall::SpinLockInCall() : lock_(latest_spin_lock) {
    if (lock_ != nullptr) place_of(lock_).store(lock_, std::memory_order_release);
}

SpinLockInCall::~SpinLockInCall() {
    if (const volatile void* expected = lock_) place_of(lock_).compare_exchange_strong(expected, nullptr);
}

HOOK(int, pthread_spin_lock, pthread_spinlock_t* lock) {
    const bool is_taken = place_of(lock) == lock && thread.socket >= 0 && take_from_caller(lock);
    const int error = is_taken ? 0 : NEXT(pthread_spin_lock)(lock);
    latest_spin_lock = lock;
    return error;
}

HOOK(int, pthread_spin_unlock, pthread_spinlock_t* lock) {
    if (latest_spin_lock == lock) latest_spin_lock = nullptr;
    return NEXT(pthread_spin_unlock)(lock);
}

} // namespace rnicsim::exec
