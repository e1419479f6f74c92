#include "own_descriptors.hpp"

#include "hooks.hpp"
#include "timers.hpp"

#include <algorithm>
#include <array>
#include <atomic>

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace rnicsim::exec {
namespace {

constexpr int lowest_kept = 512;

std::array<std::atomic<bool>, 1 << 16> kept;
std::atomic<unsigned> kept_end;

bool is_kept(unsigned descriptor) { return descriptor < kept.size() && kept[descriptor]; }

/// Calls `close_some` with each stretch of the range that has none of ours.
int close_around(unsigned first, unsigned last, const auto& close_some) {
    for (unsigned next = first; next <= last && next < kept_end; ++next) {
        if (!is_kept(next)) continue;
        if (next > first && close_some(first, next - 1) != 0) return -1;
        first = next + 1;
    }
    return first <= last ? close_some(first, last) : 0;
}

} // namespace

int keep_descriptor(long descriptor) {
    const long high = syscall(SYS_fcntl, descriptor, F_DUPFD_CLOEXEC, lowest_kept);
    if (high >= 0) syscall(SYS_close, descriptor);
    const auto number = static_cast<unsigned>(high >= 0 ? high : descriptor);
    if (number < kept.size()) {
        kept[number] = true;
        for (unsigned end = kept_end; end <= number && !kept_end.compare_exchange_weak(end, number + 1);) {
        }
    }
    return static_cast<int>(number);
}

void close_kept(int descriptor) {
    if (is_kept(descriptor)) kept[descriptor] = false;
    if (descriptor >= 0) syscall(SYS_close, descriptor);
}

HOOK(int, close, int descriptor) {
    if (is_kept(descriptor)) return fail_with(EBADF);
    release_timerfd(descriptor);
    return NEXT(close)(descriptor);
}

HOOK(int, close_range, unsigned first, unsigned last, int flags) {
    const auto close_some = [flags](unsigned from, unsigned to) {
        return static_cast<int>(syscall(SYS_close_range, from, to, flags));
    };
    return first <= last ? close_around(first, last, close_some) : fail_with(EINVAL);
}

HOOK(void, closefrom, int lowest) {
    close_around(std::max(lowest, 0), ~0U, [](unsigned from, unsigned to) {
        if (to == ~0U) NEXT(closefrom)(static_cast<int>(from));
        for (unsigned next = from; to != ~0U && next <= to; ++next) syscall(SYS_close, next);
        return 0;
    });
}

} // namespace rnicsim::exec
