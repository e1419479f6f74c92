/// What the checker keeps of a capture.
#pragma once

#include <rnicsim/check/capture_reader.hpp>
#include <rnicsim/check/management.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <tuple>

namespace rnicsim::check {

/// A PSN that does not wrap.
using Position = std::int64_t;

constexpr std::uint32_t psn_at(Position position) { return static_cast<std::uint32_t>(position) & roce::Psn::mask; }

/// The position of `psn` that is nearest to `anchor`.
constexpr Position position_near(Position anchor, std::uint32_t psn) {
    const std::uint32_t ahead = roce::Psn{psn}.since(roce::Psn{psn_at(anchor)});
    return anchor + ahead - (ahead >= roce::Psn::window ? Position{1} << 24 : 0);
}

inline constexpr std::uint32_t smallest_mtu = 256;
inline constexpr std::uint32_t largest_mtu = 4096;

constexpr bool is_path_mtu(std::size_t bytes) {
    return std::has_single_bit(bytes) && bytes >= smallest_mtu && bytes <= largest_mtu;
}
constexpr Position packets_in(std::uint32_t bytes, std::uint32_t mtu) {
    return bytes == 0 ? 1 : static_cast<Position>(divide_rounding_up(bytes, mtu));
}

/// One packet. Fields that its opcode lacks are 0.
struct Record {
    std::uint64_t frame = 0;
    std::chrono::nanoseconds time{};
    Position position = 0;
    std::uint64_t address = 0;
    std::uint64_t operand = 0; ///< an atomic's operands mixed, its result, or immediate data
    MemoryKey key{};
    std::uint32_t dma_length = 0;
    std::uint32_t message_number = 0;
    std::uint32_t payload_crc = 0; ///< 0 if truncated
    std::uint32_t icrc = 0;
    std::uint16_t payload_bytes = 0;
    std::uint16_t source_port = 0;
    std::uint16_t pkey = 0;
    roce::PacketOpcode opcode{};
    roce::Syndrome syndrome{};
    bool ack_requested = false;
    /// Under selective repeat: the capture's clock has gone back since its stream's previous packet.
    bool follows_clock_step = false;
    roce::SelectiveHeaders selective;

    const roce::OpcodeInfo& info() const { return info_of(opcode); }
    roce::PacketKind kind() const { return info().kind; }
    bool is_first() const { return info().has(roce::trait::first); }
    bool is_last() const { return info().has(roce::trait::last); }
    bool is_selective() const { return info().has(roce::trait::sreth); }
    /// Under selective repeat, like the next: a connection's stamps count from its first packet.
    bool opens_connection() const { return is_selective() && selective.stamp == 0 && !selective.repeated; }
    bool continues_read() const { return kind() == roce::PacketKind::read && selective.offset != 0; }
    /// Whether it is an ACK that counts no message, and so need answer no request.
    bool only_grants_credits() const {
        return kind() == roce::PacketKind::ack && is_ack(syndrome) && message_number == 0;
    }
    /// The kind of response that a request needs.
    roce::PacketKind answer() const {
        using enum roce::PacketKind;
        return kind() == read || info().has(roce::trait::placement) ? read_response
               : kind() == atomic                                   ? atomic_ack
                                                                    : ack;
    }
    /// What a retransmission must repeat.
    auto headers() const {
        return std::tie(opcode, payload_bytes, address, key, dma_length, operand, selective.offset, selective.number);
    }
};

/// With the smallest MTU.
inline Position furthest_reach_of(const Record& record) {
    return record.position +
           (record.kind() == roce::PacketKind::read ? packets_in(record.dma_length, smallest_mtu) : 0);
}

/// Whether the opcodes allow `request` the PSN after that of `previous`.
inline bool may_follow(const Record& previous, const Record& request) {
    return previous.is_last() ? request.is_first() : !request.is_first() && request.kind() == previous.kind();
}

/// Its position is its PSN.
Record record_of(const CapturedFrame& frame, const roce::Packet& packet);

/// Those from frame `first` to just before frame `end`.
inline std::span<const Record> in_frames(std::span<const Record> records, std::uint64_t first, std::uint64_t end) {
    return {std::ranges::lower_bound(records, first, {}, &Record::frame),
            std::ranges::lower_bound(records, end, {}, &Record::frame)};
}

struct StreamKey {
    Gid source{};
    Gid destination{};
    QpNumber destination_qp{};
    QpNumber source_qp{}; ///< datagrams only
    roce::Service service{};
    bool responses = false;

    auto fields() const { return std::tie(destination_qp, source_qp, responses, service, source, destination); }
    bool operator<(const StreamKey& other) const { return fields() < other.fields(); }
};

/// The requests, or the responses, that went to one QP number in a span of frames. In the order captured.
struct Stream {
    StreamKey key;
    std::uint64_t since = 0;          ///< the last frame of the previous stream with this key
    std::uint64_t until = UINT64_MAX; ///< the first of the next
    Position lowest = 0;
    Position highest = 0; ///< as far as a READ could reach
    std::vector<Record> records;
    std::optional<Agreement> agreed{}; ///< for the QP that it goes to
};

/// The longest that a requester's reaction to a NAK takes to pass the capture, where the user has stated it.
using RoundTrip = std::optional<std::chrono::nanoseconds>;

/// What the user knows, and the frames do not show.
struct Options {
    RoundTrip round_trip{};
    bool from_start = false;       ///< the capture began before the traffic
    bool no_reconnections = false; ///< but those that the connection manager's datagrams show

    /// Each connection then begins within the capture, and holds no packet of another.
    bool knows_all() const { return from_start && no_reconnections; }
};

class Findings {
public:
    template <typename... Values>
    void add(std::uint64_t frame, const Rule& rule, fmt::format_string<Values...> text, Values&&... values) {
        list.push_back({frame, &rule, fmt::format(text, std::forward<Values>(values)...)});
    }

    std::vector<Finding> list;
};

} // namespace rnicsim::check
