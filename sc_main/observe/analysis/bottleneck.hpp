#pragma once

#include <rnicsim/observe/analysis/explainer.hpp>

namespace rnicsim {

/// Names what, if relieved, would improve the figure. `utilisation` is not folded, and has the busiest first.
Bottleneck find_bottleneck(const Explanation& explanation, const std::vector<Utilisation>& utilisation, Journey journey,
                           std::uint64_t message_bytes, const Remedies& remedies);

} // namespace rnicsim
