#include "computing.hpp"

#include "hooks.hpp"
#include "idling.hpp"
#include "session.hpp"

#include <utility>

#include <sys/syscall.h>
#include <unistd.h>

namespace rnicsim::exec {
namespace {

/// A shorter stretch cannot be told from the cost of a trap, and the parameters of `cpu` stand for it.
constexpr Duration shortest_stretch = 50us;

/// Zero until the thread has called the simulator.
constinit thread_local Duration charged_until{};

} // namespace

Duration cpu_time() {
    timespec used{};
    syscall(SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID, &used);
    return std::chrono::seconds{used.tv_sec} + std::chrono::nanoseconds{used.tv_nsec};
}

void charge_computing() {
    const Duration since = std::exchange(charged_until, cpu_time());
    const Duration stretch = charged_until - since;
    if (since == Duration::zero() || stretch < shortest_stretch) return;
    const auto cost = std::chrono::duration_cast<Duration>(stretch * process.welcome.cpu_scale);
    thread.clock += cost;
    thread.worked += cost;
}

void skip_computing() {
    if (process.welcome.cpu_scale != 0) charged_until = cpu_time();
}

void skip_computing(Duration length) {
    if (charged_until != Duration::zero()) charged_until += length;
}

HOOK(void, rnicsim_exec_compute, std::uint64_t nanoseconds) {
    if (run_directory() == nullptr) return;
    join();
    charge(std::chrono::nanoseconds{std::min<std::uint64_t>(nanoseconds, std::chrono::nanoseconds{24h}.count())});
    note_progress();
    catch_up();
}

} // namespace rnicsim::exec
