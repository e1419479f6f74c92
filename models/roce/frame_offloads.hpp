/// The stateless offloads, as functions of a frame's bytes.
#pragma once

#include <rnicsim/roce/frame_headers.hpp>

namespace rnicsim::roce {

/// Sets the checksums that `flags` ask for, whatever their fields held. One whose header is absent is left out.
void set_checksums(Bytes frame, const FrameHeaders& headers, std::uint8_t flags);

/// Corrects the lengths, IPv4 identification, sequence number and TCP flags that a large send's segment has copied.
void number_segment(Bytes frame, FrameHeaders& headers, std::uint32_t index, std::uint32_t segment_size, bool last);

/// All but the hash and the tag. The sum leaves out the first `skipped` bytes, of which there are an even number.
FrameReport inspect_frame(ConstBytes frame, const FrameHeaders& headers, std::size_t skipped);

} // namespace rnicsim::roce
