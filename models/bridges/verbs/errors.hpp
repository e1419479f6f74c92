/// What the real device refuses is thrown as a device::Refusal, whose rule is backend-refused.
#pragma once

#include <rnicsim/device/refusal.hpp>

#include <cerrno>

namespace rnicsim::verbs {

/// `action` completes "the real device cannot", and `code` is an errno.
[[noreturn]] void refuse_action(std::string_view action, int code);

inline void require_success(int code, std::string_view action) {
    if (code != 0) refuse_action(action, code);
}

/// Passes on what libibverbs has made, unless it is null.
template <typename T>
T* require_made(T* object, std::string_view action) {
    if (object == nullptr) refuse_action(action, errno != 0 ? errno : EIO);
    return object;
}

} // namespace rnicsim::verbs
