#pragma once

#include <rnicsim/check/stream.hpp>

namespace rnicsim::check {

/// A QP that is reset, or destroyed and made again, leaves no mark on the wire but that its PSNs may jump and its
/// responder counts messages from 0 again. Returns the frames at which such new connections begin: only where the
/// packets cannot all be of one connection, and those from that frame on fit a new one.
///
/// Both lists are in the order captured. The responses' positions are changed to count as the requests' do.
std::vector<std::uint64_t> find_reconnections(std::span<const Record> requests, std::vector<Record>& responses);

} // namespace rnicsim::check
