#pragma once

#include <rnicsim/check/stream.hpp>

namespace rnicsim::check {

/// Changes the responses' positions to count as the requests' do. Both lists are in the order captured, here and below.
void align_positions(std::span<const Record> requests, std::span<Record> responses);

/// A QP that is reset, or destroyed and made again, leaves no mark on the wire but that its PSNs may jump and its
/// responder counts messages from 0 again. Returns the frames at which such new connections begin: only where the
/// packets cannot all be of one connection, and those from that frame on fit a new one.
std::vector<std::uint64_t> find_reconnections(std::span<const Record> requests, std::span<const Record> responses);

/// The frames at which a new connection would explain frame `suspect`, and then those for the first packet that one
/// connection cannot have, though nothing may confirm them. The latest of each come first.
std::vector<std::uint64_t> find_possible_reconnections(std::span<const Record> requests,
                                                       std::span<const Record> responses, std::uint64_t suspect);

} // namespace rnicsim::check
