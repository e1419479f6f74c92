#pragma once

#include <rnicsim/check/stream.hpp>

namespace rnicsim::check {

/// Applies the rules that one packet can break by itself.
void check_packet(std::uint64_t frame, const roce::Packet& packet, Findings& findings);
/// For a RoCE frame that did not parse. Says whether the network may have damaged it.
bool check_faulty_frame(std::uint64_t frame, const roce::Packet& packet, roce::FrameFault fault, Findings& findings);
/// `source` says how the MTU is known: "frame 3 shows".
void check_mtu(const Record& packet, std::uint32_t mtu, std::string_view source, Findings& findings);

} // namespace rnicsim::check
