#pragma once

#include <functional>

namespace rnicsim::adapter {

/// When set, hears that a request has failed for want of retries. That breaks no rule, so no diagnosis tells of it.
inline std::function<void()> on_retries_exhausted;

} // namespace rnicsim::adapter
