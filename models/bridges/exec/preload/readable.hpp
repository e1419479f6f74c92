#pragma once

#include "hooks.hpp"

#include <sys/syscall.h>
#include <unistd.h>

namespace rnicsim::exec {

/// Whether the thread could read 8 bytes there. The kernel reads the set before it finds the operation invalid.
inline bool is_readable(const void* word) {
    const KeepErrno keep;
    return word != nullptr && syscall(SYS_rt_sigprocmask, -1, word, nullptr, sizeof word) != 0 && errno == EINVAL;
}

} // namespace rnicsim::exec
