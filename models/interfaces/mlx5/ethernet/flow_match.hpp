/// What the entries of flow tables compare.
#pragma once

#include <rnicsim/interfaces/mlx5/control/message.hpp>
#include <rnicsim/roce/frame_headers.hpp>

namespace rnicsim::interfaces::hca::ethernet {

/// The outer headers and the miscellaneous parameters, laid out as in the commands.
using FlowKey = std::array<std::uint8_t, 128>;
/// Of a whole set of match parameters.
inline constexpr std::size_t match_parameter_bytes = 512;

FlowKey flow_key_of(ConstBytes frame, const roce::FrameHeaders& headers);
/// The bits that a group compares: those of `criteria` in the `enabled` parts. Refuses any that no key has.
FlowKey flow_mask_of(ConstBytes criteria, std::uint32_t enabled);
/// Sets the bits of the fields that can be compared, in a structure of the capabilities.
void publish_flow_fields(Bytes page, std::uint32_t offset);

class FlowMatch {
public:
    FlowMatch(const FlowKey& mask, ConstBytes values);
    bool matches(const FlowKey& key) const;

private:
    FlowKey mask_;
    FlowKey value_;
};

} // namespace rnicsim::interfaces::hca::ethernet
