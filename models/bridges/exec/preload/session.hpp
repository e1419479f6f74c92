/// A process's link to the simulator. Until the process joins, by looking for an RDMA device, every hook but those
/// for paths passes straight through.
#pragma once

#include "computing.hpp"

#include <rnicsim/abi/exec_protocol.hpp>
#include <rnicsim/support/bytes.hpp>

#include <span>

#include <poll.h>

namespace rnicsim::exec {

inline constexpr std::uintptr_t page_bytes = 4096;

struct ProcessState {
    bool joined = false;
    bool simulated_clocks = false;
    int id = 0;
    Welcome welcome;
    SharedPage* shared = nullptr;
};

struct ThreadState {
    int socket = -1;
    std::uint64_t calls = 0; ///< on this socket
    Time clock{};
    Duration worked{}; ///< since the last call
    Time last_completion{};
    bool polling = false;         ///< in a provider's poll, whose doorbell can share a call with the wait that follows
    bool post_is_charged = false; ///< the next doorbell is of requests that went through the provider
    bool uses_device = false;
    unsigned calls_since_wait = 0;   ///< readings of a clock and the like, counted while it uses no device
    bool serves_descriptors = false; ///< it has waited in poll() or the like
    bool has_signalled = false;      ///< a condition variable, since it last unlocked a mutex
    Store held_store;
    std::uint64_t held_file = 0;
    Time held_at{};
    bool waiting = false; ///< the reply to a wait() has not been read
    bool probed = false;  ///< a probe has arrived, and may have interrupted a system call
};

inline constinit ProcessState process;
inline constinit thread_local ThreadState thread;

/// The run's directory, or null outside `rnicsim exec`.
const char* run_directory();
/// The host to which the process is confined, or any_host.
std::uint32_t confined_host();

/// Connects the calling thread, unless it is connected. Ends the process if the simulator has gone.
void join();

/// /proc/self/mem, or -1.
int own_memory();
bool is_traced();

struct Answer : ReplyHeader {
    int descriptor = -1;
};

/// Waits for the reply, whose payload goes to `result`, with signals held back.
Answer call(Call what, ConstBytes payload = {}, std::uint64_t file = 0, Bytes result = {}, int attached = -1);

/// Like call(), but a thread that has not joined stays so, and nothing is allocated.
void tell(Call what, ConstBytes payload);

/// Like call(), but a signal handler cuts the wait short, and it then returns false.
bool wait(Call what, ConstBytes payload);

/// Waits until `deadline` in simulated time, with the signal mask `mask` if that is given, and returns like poll().
/// The last of `descriptors` is left to the simulator.
int block(std::span<pollfd> descriptors, Time deadline, const sigset_t* mask);

/// Sends the held store, if there is one, and then waits as `idle` says.
void call_idle(Idle idle);

/// The calling thread's simulated time.
inline Time thread_time() {
    const Time simulation{process.shared->now.load(std::memory_order_relaxed)};
    if (thread.clock < simulation) thread.clock = simulation;
    if (process.welcome.cpu_scale != 0) charge_computing();
    return thread.clock;
}

inline void charge(Duration cost) {
    thread.clock = thread_time() + cost;
    thread.worked += cost;
}

/// How far the calling thread is ahead of the simulation.
inline Duration lead() { return thread_time() - Time{process.shared->now.load(std::memory_order_relaxed)}; }

inline void catch_up() {
    if (lead() > Duration::zero()) call(Call::catch_up);
}

} // namespace rnicsim::exec
