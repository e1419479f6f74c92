/// What the backend or the real device refuses is thrown as a device::Refusal.
#pragma once

#include <rnicsim/device/refusal.hpp>
#include <rnicsim/roce/violation.hpp>

#include <cerrno>

namespace rnicsim::verbs {

void require_sound(const roce::Verdict& verdict);
/// `what` completes "the verbs backend does not offer".
void require_offered(bool offered, std::string_view what);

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
