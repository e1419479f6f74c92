#pragma once

#include <rnicsim/studies/fit.hpp>

namespace rnicsim {

/// The latencies of up to 64 KiB that have a 99th or a 99.9th percentile.
std::vector<Measurement> with_tails(const std::vector<Measurement>& measurements);

/// Finds the length of memory's stalls from the 99th percentiles, and that of a core's from the 99.9th: so that half
/// of them lie further above the typical latency than was measured. Parameters that are `fixed` stay.
std::vector<FittedParameter> fit_noise(Scenario scenario, const std::vector<Measurement>& tails,
                                       const std::set<std::string>& fixed, const std::function<void()>& progress);

} // namespace rnicsim
