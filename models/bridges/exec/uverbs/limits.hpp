/// The limits that a kernel enforces before its adapter is asked.
#pragma once

#include <rnicsim/exec/uverbs/verbs_device.hpp>

namespace rnicsim::exec {

/// Applications open more contexts and register more memory than the adapter's own defaults allow.
inline void raise_default_limits(Capabilities& limits) {
    limits.max_contexts = 8192;      // an mlx5 context takes 12 pages
    limits.max_cq_entries = 1 << 22; // as ConnectX has; libfabric asks for 2^19
    limits.max_mr_size = 1024 * GiB;
}

/// Refuses with EINVAL and a diagnosis. `parameter` is the name below adapter.limits that sets the limit.
void require_within_limit(const VerbsDevice& device, std::uint64_t value, std::uint64_t limit, std::string_view what,
                          std::string_view parameter);

/// Refuses with ENOMEM and a diagnosis, for want of that many doorbell pages.
[[noreturn]] void refuse_context(const VerbsDevice& device, std::uint32_t pages);

} // namespace rnicsim::exec
