/// Providers hold a spin lock while they ring a doorbell. A thread that wants such a lock cannot get it until simulated
/// time has passed, and says so at once, where a probe would take milliseconds to find that out.
#pragma once

namespace rnicsim::exec {

/// Lasts as long as a call to the simulator, and tells other threads of the spin lock that the caller took last.
class SpinLockInCall {
public:
    SpinLockInCall();
    SpinLockInCall(const SpinLockInCall&) = delete;
    SpinLockInCall& operator=(const SpinLockInCall&) = delete;
    ~SpinLockInCall();

private:
    const volatile void* lock_;
};

} // namespace rnicsim::exec
