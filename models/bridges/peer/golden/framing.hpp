/// Between Ethernet frames and what a design without a network stack sends and takes.
#pragma once

#include <rnicsim/golden/cable.hpp>
#include <rnicsim/golden/settings.hpp>

namespace rnicsim::golden {

/// The frame in which the design's stack would have sent `bytes`, which are whole words and hold a header.
Frame to_ethernet(ConstBytes bytes, const Settings& settings);
/// What that stack would pass on of a frame: nothing, if it checks the ICRC and that is wrong.
ConstBytes from_ethernet(ConstBytes frame, const Settings& settings);
/// The way of the peer's frames, or of the design's.
roce::Route route_of(const Settings& settings, bool from_design);
/// Gives a sound frame of the peer's the UDP port that such a design must assume for its ICRC.
void fix_source_port(Bytes frame, const Settings& settings);

} // namespace rnicsim::golden
