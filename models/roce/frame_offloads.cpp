#include <rnicsim/roce/frame_offloads.hpp>

#include <rnicsim/roce/wire.hpp>

namespace rnicsim::roce {
namespace {

namespace tcp_flags {
constexpr std::size_t at = 13;
constexpr std::uint8_t fin = 0x01;
constexpr std::uint8_t push = 0x08;
constexpr std::uint8_t ack = 0x10;
constexpr std::uint8_t window_reduced = 0x80;
} // namespace tcp_flags

std::uint16_t fold_carries(std::uint64_t sum) {
    while (sum > 0xffff) sum = (sum & 0xffff) + (sum >> 16);
    return static_cast<std::uint16_t>(sum);
}

/// The sum does not depend on byte order, so it is taken in that of memory (RFC 1071).
std::uint16_t ones_complement_sum(ConstBytes bytes) {
    std::uint64_t sum = 0;
    const std::size_t whole = bytes.size() / 4 * 4;
    for (std::size_t at = 0; at < whole; at += 4) sum += load<std::uint32_t>(&bytes[at]);
    std::array<std::uint8_t, 4> tail{};
    std::ranges::copy(bytes.subspan(whole), tail.begin());
    return big_endian(fold_carries(sum + load<std::uint32_t>(tail.data())));
}

void write_word(Bytes frame, std::size_t at, std::size_t value) {
    store(&frame[at], big_endian(static_cast<std::uint16_t>(value)));
}

std::uint16_t ipv4_header_sum(ConstBytes frame, const FrameHeaders& headers) {
    return ones_complement_sum(frame.subspan(headers.network_at, (frame[headers.network_at] & 0xfU) * std::size_t{4}));
}

bool has_whole_transport(ConstBytes frame, const FrameHeaders& headers) {
    return headers.has_ports() && !headers.is_fragment && headers.end >= headers.payload_at &&
           headers.end <= frame.size();
}

std::size_t transport_checksum_at(const FrameHeaders& headers) {
    return headers.transport_at + (headers.transport == FrameTransport::tcp ? 16 : 6);
}

/// With the pseudo-header.
std::uint16_t transport_sum(ConstBytes frame, const FrameHeaders& headers) {
    const std::size_t length = headers.end - headers.transport_at;
    return fold_carries(length + headers.protocol +
                        ones_complement_sum(frame.subspan(headers.source_at, headers.address_bytes())) +
                        ones_complement_sum(frame.subspan(headers.final_destination_at, headers.address_bytes())) +
                        ones_complement_sum(frame.subspan(headers.transport_at, length)));
}

bool transport_checks(ConstBytes frame, const FrameHeaders& headers) {
    if (!has_whole_transport(frame, headers)) return false;
    if (headers.transport == FrameTransport::udp) {
        if (wire::get<std::uint16_t>(&frame[headers.transport_at + 4]) != headers.end - headers.transport_at)
            return false;
        // Only over IPv4 may a datagram go without a checksum.
        if (load<std::uint16_t>(&frame[transport_checksum_at(headers)]) == 0)
            return headers.network == FrameNetwork::ipv4;
    }
    return transport_sum(frame, headers) == 0xffff;
}

} // namespace

void set_checksums(Bytes frame, const FrameHeaders& headers, std::uint8_t flags) {
    if ((flags & FrameOffloads::ip_checksum) != 0 && headers.network == FrameNetwork::ipv4) {
        write_word(frame, headers.network_at + 10, 0);
        write_word(frame, headers.network_at + 10, ipv4_header_sum(frame, headers) ^ 0xffffU);
    }
    if ((flags & FrameOffloads::transport_checksum) == 0 || !has_whole_transport(frame, headers)) return;
    write_word(frame, transport_checksum_at(headers), 0);
    const unsigned checksum = transport_sum(frame, headers) ^ 0xffffU;
    const bool would_mean_none = checksum == 0 && headers.transport == FrameTransport::udp;
    write_word(frame, transport_checksum_at(headers), would_mean_none ? 0xffff : checksum);
}

void number_segment(Bytes frame, FrameHeaders& headers, std::uint32_t index, std::uint32_t segment_size, bool last) {
    const std::size_t ip = headers.network_at;
    headers.end = frame.size();
    if (headers.network == FrameNetwork::ipv4) {
        write_word(frame, ip + 2, frame.size() - ip);
        write_word(frame, ip + 4, wire::get<std::uint16_t>(&frame[ip + 4]) + index);
    } else {
        write_word(frame, ip + 4, frame.size() - ip - grh_bytes);
    }
    const Bytes transport = frame.subspan(headers.transport_at);
    if (headers.transport == FrameTransport::udp) return write_word(transport, 4, transport.size());
    store(&transport[4], big_endian(wire::get<std::uint32_t>(&transport[4]) + index * segment_size));
    if (index != 0) transport[tcp_flags::at] &= ~tcp_flags::window_reduced;
    if (!last) transport[tcp_flags::at] &= ~(tcp_flags::fin | tcp_flags::push);
}

FrameReport inspect_frame(ConstBytes frame, const FrameHeaders& headers, std::size_t skipped) {
    FrameReport report{.sum = ones_complement_sum(frame.subspan(skipped)), .network = headers.network};
    if (headers.network == FrameNetwork::other) return report;
    report.network_ok = headers.end <= frame.size() &&
                        (headers.network == FrameNetwork::ipv6 || ipv4_header_sum(frame, headers) == 0xffff);
    if (headers.is_fragment) return report;
    report.transport = headers.transport;
    report.transport_ok = transport_checks(frame, headers);
    if (headers.transport != FrameTransport::tcp) return report;
    report.acknowledges = (frame[headers.transport_at + tcp_flags::at] & tcp_flags::ack) != 0;
    report.has_data = headers.end > headers.payload_at;
    return report;
}

} // namespace rnicsim::roce
