#pragma once

#include <rnicsim/check/stream.hpp>

namespace rnicsim::check {

/// Applies the rules that one packet can break by itself.
void check_packet(std::uint64_t frame, const roce::Packet& packet, Findings& findings);

} // namespace rnicsim::check
