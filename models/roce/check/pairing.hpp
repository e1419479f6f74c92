#pragma once

#include <rnicsim/check/stream.hpp>

namespace rnicsim::check {

/// A connected packet names only its destination QP, so which responses answer which requests is taken from the
/// connection manager, or else worked out from their PSNs and UDP ports. Returns for each stream of responses its
/// stream of requests; null where that is in doubt.
std::vector<const Stream*> pair_streams(const std::vector<Stream>& streams, const Options& options);

} // namespace rnicsim::check
