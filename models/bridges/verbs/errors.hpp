#pragma once

#include <rnicsim/abi/verbs.hpp>

#include <cerrno>

namespace rnicsim::verbs {

/// The adapter's error for an errno value of libibverbs.
inline Error error_from(int code) {
    switch (code) {
    case 0: return Error::none;
    case EPERM:
    case ENOMEM:
    case EFAULT:
    case EBUSY:
    case EINVAL:
    case EOPNOTSUPP:
    case ETIMEDOUT: return static_cast<Error>(code);
    default: return Error::io;
    }
}

inline Error last_error() { return error_from(errno != 0 ? errno : EIO); }

} // namespace rnicsim::verbs
