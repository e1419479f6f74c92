#pragma once

#include <rnicsim/check/selective_sorter.hpp>

namespace rnicsim::check {

/// Whether some connection was already under way when the capture began. `partners` is what pair_streams() gives.
bool shows_late_start(const std::vector<Stream>& streams, const std::vector<const Stream*>& partners,
                      const SelectiveSorter& selective);

} // namespace rnicsim::check
