#include <rnicsim/interfaces/mlx5/ethernet/receive_hash.hpp>

#include <rnicsim/roce/steering.hpp>

namespace rnicsim::interfaces::hca::ethernet {
namespace {

std::uint32_t inverted_xor_of(ConstBytes input) {
    std::uint32_t folded = 0;
    for (const std::uint8_t byte : input) folded ^= byte;
    std::uint32_t mirrored = 0;
    for (unsigned bit = 0; bit < 8; ++bit) mirrored |= (folded >> bit & 1) << (7 - bit);
    return mirrored;
}

} // namespace

FrameHash ReceiveHash::of(ConstBytes frame, const roce::FrameHeaders& headers) const {
    FrameHash hash;
    if (function == Function::none) return hash;
    std::array<std::uint8_t, 36> input{};
    std::size_t size = 0;
    const auto add_pair = [&](std::uint32_t first_bit, std::size_t at, std::size_t bytes) {
        const ConstBytes first = frame.subspan(at, bytes);
        const ConstBytes second = frame.subspan(at + bytes, bytes);
        for (std::size_t i = 0; i < bytes && (fields & first_bit) != 0; ++i)
            input[size++] = symmetric ? first[i] | second[i] : first[i];
        for (std::size_t i = 0; i < bytes && (fields & first_bit << 1) != 0; ++i)
            input[size++] = symmetric ? first[i] ^ second[i] : second[i];
    };
    if (headers.network == network && (fields & (source | destination)) != 0) {
        add_pair(source, headers.source_at, headers.address_bytes());
        hash.addresses = network;
    }
    const FrameTransport carried = headers.is_fragment ? FrameTransport::other : headers.transport;
    if (carried == transport && (fields & (source_port | destination_port)) != 0) {
        add_pair(source_port, headers.transport_at, sizeof(std::uint16_t));
        hash.ports = carried;
    } else if (carried == FrameTransport::ipsec && (fields & spi) != 0) {
        for (const std::uint8_t byte : frame.subspan(headers.transport_at, sizeof(std::uint32_t))) input[size++] = byte;
        hash.ports = carried;
    }
    const ConstBytes used(input.data(), size);
    hash.value = function == Function::toeplitz ? roce::toeplitz_hash(key, used) : inverted_xor_of(used);
    return hash;
}

} // namespace rnicsim::interfaces::hca::ethernet
