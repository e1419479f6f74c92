#pragma once

#include <rnicsim/roce/frame_headers.hpp>

namespace rnicsim::interfaces::hca::ethernet {

/// How a TIR spreads frames over its RQs (receive-side scaling).
struct ReceiveHash {
    enum class Function : std::uint8_t { none, inverted_xor, toeplitz };
    static constexpr std::uint32_t source = 1U << 0;
    static constexpr std::uint32_t destination = 1U << 1;
    static constexpr std::uint32_t source_port = 1U << 2;
    static constexpr std::uint32_t destination_port = 1U << 3;
    static constexpr std::uint32_t spi = 1U << 4;
    static constexpr std::uint32_t all_fields = (1U << 5) - 1;

    /// Fields that the frame lacks are left out, and so are the ports of a fragment.
    FrameHash of(ConstBytes frame, const roce::FrameHeaders& headers) const;

    Function function = Function::none;
    bool symmetric = false; ///< each pair of fields is replaced by their OR and their XOR
    FrameNetwork network = FrameNetwork::ipv4;
    FrameTransport transport = FrameTransport::tcp;
    std::uint32_t fields = 0;
    std::array<std::uint8_t, 40> key{};
};

} // namespace rnicsim::interfaces::hca::ethernet
