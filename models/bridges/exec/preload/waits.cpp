#include "waits.hpp"

#include "clocks.hpp"
#include "hooks.hpp"
#include "idling.hpp"
#include "session.hpp"

#include <algorithm>

#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/select.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace rnicsim::exec {
namespace {

template <typename Attempt>
int despite_probes(const Attempt& attempt, Duration timeout) {
    for (;;) {
        thread.probed = false;
        const int ready = attempt(timeout);
        if (ready >= 0 || errno != EINTR || !thread.probed) return ready;
    }
}

/// `attempt` waits for at most the given time, or `never`, and returns like poll(). `awaited` are descriptors of which
/// one is ready when it would succeed, with room for one more.
template <typename Attempt>
int wait_for_descriptors(Duration timeout, const sigset_t* mask, std::span<pollfd> awaited, const Attempt& attempt) {
    if (thread.socket >= 0) catch_up();
    const Time began = thread_time();
    const bool is_real = !process.simulated_clocks || awaited.empty() || getpid() != process.id;
    int ready = despite_probes(attempt, is_real ? timeout : Duration::zero());
    if (ready == 0 && timeout == Duration::zero()) {
        if (is_housekeeping()) return 0;
        charge(process.welcome.costs.poll_call);
        if (thread.socket >= 0) note_nothing_found(nullptr, began);
        return 0;
    }
    for (bool is_over = is_real; ready == 0 && !is_over;) {
        const int woken = block(awaited, timeout == never ? never : began + timeout, mask);
        if (woken < 0) return -1;
        is_over = woken == 0;
        ready = despite_probes(attempt, Duration::zero());
        // poll() always reports a hang-up, and select() may not have asked for it.
        for (pollfd& each : awaited) {
            if ((each.revents & (POLLHUP | POLLERR)) != 0) each.fd = -1;
        }
    }
    note_progress();
    return ready;
}

/// Room for descriptors, which is on the stack unless they are many. It is empty if there is none to be had.
class Awaited {
public:
    explicit Awaited(std::size_t count) : count_(count + 1) {
        if (count_ <= few_.size()) return;
        const long room = syscall(SYS_mmap, nullptr, count_ * sizeof(pollfd), PROT_READ | PROT_WRITE,
                                  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0L);
        if (room == -1) count_ = 0;
        if (room != -1) first_ = reinterpret_cast<pollfd*>(room);
    }
    Awaited(const Awaited&) = delete;
    Awaited& operator=(const Awaited&) = delete;
    ~Awaited() {
        if (first_ != few_.data()) syscall(SYS_munmap, first_, count_ * sizeof(pollfd));
    }
    std::span<pollfd> all() const { return {first_, count_}; }

private:
    std::array<pollfd, 64> few_{};
    pollfd* first_ = few_.data();
    std::size_t count_;
};

template <typename Attempt>
int wait_for_epoll(int set, Duration timeout, const sigset_t* mask, const Attempt& attempt) {
    std::array<pollfd, 2> awaited{pollfd{set, POLLIN, 0}};
    return wait_for_descriptors(timeout, mask, awaited, attempt);
}

Duration timeout_of(int milliseconds) { return milliseconds < 0 ? never : std::chrono::milliseconds{milliseconds}; }
Duration timeout_of(const timespec* length) { return length == nullptr ? never : to_duration(*length); }

class Limit {
public:
    explicit Limit(Duration timeout)
        : endless_(timeout == never), length_(endless_ ? timespec{} : to_timespec(timeout)) {}
    const timespec* get() const { return endless_ ? nullptr : &length_; }

private:
    bool endless_;
    timespec length_;
};

/// select() clears its sets when it times out, and the next attempt needs them.
class SavedSet {
public:
    SavedSet(fd_set* set, int count) : set_(set), size_(set == nullptr ? 0 : divide_rounding_up(count, 64) * 8) {
        if (size_ > 0) std::memcpy(&copy_, set, size_);
    }
    fd_set* restored() const {
        if (size_ > 0) std::memcpy(set_, &copy_, size_);
        return set_;
    }

private:
    fd_set* set_;
    std::size_t size_;
    fd_set copy_{};
};

} // namespace

HOOK(int, ppoll, pollfd* descriptors, nfds_t count, const timespec* timeout, const sigset_t* mask) {
    if (!process.joined) return NEXT(ppoll)(descriptors, count, timeout, mask);
    const Awaited awaited(count);
    if (!awaited.all().empty()) std::copy_n(descriptors, count, awaited.all().begin());
    return wait_for_descriptors(timeout_of(timeout), mask, awaited.all(), [&](Duration limit) {
        return NEXT(ppoll)(descriptors, count, Limit(limit).get(), mask);
    });
}

int poll_for_real(std::span<pollfd> descriptors, const sigset_t& mask) {
    return NEXT(ppoll)(descriptors.data(), descriptors.size(), nullptr, &mask);
}

HOOK(int, poll, pollfd* descriptors, nfds_t count, int milliseconds) {
    if (!process.joined) return NEXT(poll)(descriptors, count, milliseconds);
    return hook_ppoll(descriptors, count, Limit(timeout_of(milliseconds)).get(), nullptr);
}

HOOK(int, __poll_chk, pollfd* descriptors, nfds_t count, int milliseconds, size_t room) {
    if (room / sizeof(pollfd) < count) return NEXT(__poll_chk)(descriptors, count, milliseconds, room);
    return hook_poll(descriptors, count, milliseconds);
}

HOOK(int, epoll_pwait, int set, epoll_event* events, int count, int milliseconds, const sigset_t* mask) {
    if (!process.joined) return NEXT(epoll_pwait)(set, events, count, milliseconds, mask);
    return wait_for_epoll(set, timeout_of(milliseconds), mask, [&](Duration limit) {
        return NEXT(epoll_pwait)(set, events, count, limit == Duration::zero() ? 0 : milliseconds, mask);
    });
}

HOOK(int, epoll_pwait2, int set, epoll_event* events, int count, const timespec* timeout, const sigset_t* mask) {
    if (!process.joined) return NEXT(epoll_pwait2)(set, events, count, timeout, mask);
    return wait_for_epoll(set, timeout_of(timeout), mask, [&](Duration limit) {
        return NEXT(epoll_pwait2)(set, events, count, Limit(limit).get(), mask);
    });
}

HOOK(int, epoll_wait, int set, epoll_event* events, int count, int milliseconds) {
    return hook_epoll_pwait(set, events, count, milliseconds, nullptr);
}

HOOK(int, pselect, int count, fd_set* reads, fd_set* writes, fd_set* errors, const timespec* timeout,
     const sigset_t* mask) {
    if (!process.joined || count < 0 || count > FD_SETSIZE) {
        return NEXT(pselect)(count, reads, writes, errors, timeout, mask);
    }
    const std::array sets{SavedSet(reads, count), SavedSet(writes, count), SavedSet(errors, count)};
    const Awaited awaited(count);
    for (int i = 0; i < count && !awaited.all().empty(); ++i) {
        const auto wanted = [i](const fd_set* set, int event) {
            return set != nullptr && FD_ISSET(i, set) ? event : 0;
        };
        const auto events =
            static_cast<short>(wanted(reads, POLLIN) | wanted(writes, POLLOUT) | wanted(errors, POLLPRI));
        awaited.all()[i] = {events != 0 ? i : -1, events, 0};
    }
    return wait_for_descriptors(timeout_of(timeout), mask, awaited.all(), [&](Duration limit) {
        return NEXT(pselect)(count, sets[0].restored(), sets[1].restored(), sets[2].restored(), Limit(limit).get(),
                             mask);
    });
}

HOOK(int, select, int count, fd_set* reads, fd_set* writes, fd_set* errors, timeval* timeout) {
    if (!process.simulated_clocks) return NEXT(select)(count, reads, writes, errors, timeout);
    if (timeout == nullptr) return hook_pselect(count, reads, writes, errors, nullptr, nullptr);
    const timespec length{timeout->tv_sec, timeout->tv_usec * 1000};
    const Time deadline = thread_time() + to_duration(length);
    const int ready = hook_pselect(count, reads, writes, errors, &length, nullptr);
    const timespec left = to_timespec(std::max(deadline - thread_time(), Duration::zero()));
    *timeout = {left.tv_sec, left.tv_nsec / 1000};
    return ready;
}

HOOK(int, sched_yield) {
    if (thread.socket >= 0) {
        static constexpr char other_threads = 0;
        poll_in_vain(&other_threads);
    }
    return NEXT(sched_yield)();
}

HOOK(pid_t, waitpid, pid_t child, int* status, int options) {
    const pid_t ended = NEXT(waitpid)(child, status, options);
    if (ended == 0 && thread.socket >= 0 && getpid() == process.id) {
        poll_in_vain(nullptr);
    }
    return ended;
}

} // namespace rnicsim::exec
