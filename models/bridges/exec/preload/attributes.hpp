/// Keeps the files of sysfs whose values change up to date, by whatever path they were opened.
#pragma once

namespace rnicsim::exec {

/// Each has the simulator write the present value into the descriptor's file, if that is such an attribute. The
/// second does so only before a read from its start.
void refresh_after_opening(int descriptor);
void refresh_before_reading(int descriptor);

} // namespace rnicsim::exec
