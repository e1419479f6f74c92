/// The connection manager's management datagrams (InfiniBand Architecture, volume 1, chapters 12 and 13, annex A11).
#pragma once

#include <rnicsim/abi/bit_fields.hpp>

#include <array>

namespace rnicsim::mad {

using bit_fields::Field;

inline constexpr std::size_t size = 256;
inline constexpr std::size_t header_size = 24;

inline constexpr std::uint8_t base_version = 1;
inline constexpr std::uint8_t cm_class = 7;
inline constexpr std::uint8_t cm_version = 2;
inline constexpr std::uint8_t send_method = 3;

enum class Attribute : std::uint16_t { req = 0x10, mra, rej, rep, rtu, dreq, drep, sidr_req, sidr_rep, lap, apr };

/// Empty for one that is not the connection manager's.
constexpr std::string_view name_of(Attribute attribute) {
    constexpr auto names = std::to_array<std::string_view>(
        {"REQ", "MRA", "REJ", "REP", "RTU", "DREQ", "DREP", "SIDR_REQ", "SIDR_REP", "LAP", "APR"});
    const std::size_t index = raw(attribute) - raw(Attribute::req);
    return index < names.size() ? names[index] : std::string_view{};
}

/// Private data fills each message to its end.
constexpr std::size_t private_data_size(Attribute attribute) {
    constexpr std::array<std::uint8_t, 11> sizes{92, 222, 148, 196, 224, 220, 224, 216, 136, 168, 148};
    return sizes.at(raw(attribute) - raw(Attribute::req));
}

/// Which message an MRA or a REJ answers.
enum class Subject : std::uint8_t { req, rep, other };
enum class Transport : std::uint8_t { rc, uc, rd, extended };
inline constexpr std::uint8_t extended_transport_xrc = 1;

enum class Reason : std::uint16_t {
    timeout = 4,
    invalid_service_id = 8,
    stale_connection = 10,
    invalid_gid = 12,
    invalid_mtu = 26,
    consumer = 28,
    vendor_option = 35,
};
enum class SidrStatus : std::uint8_t { success, unsupported, rejected };

namespace header {
inline constexpr Field base_version{0, 8};
inline constexpr Field management_class{8, 8};
inline constexpr Field class_version{16, 8};
inline constexpr Field method{24, 8};
inline constexpr Field transaction{64, 64};
inline constexpr Field attribute{128, 16};
inline constexpr Field modifier{160, 32};
} // namespace header

/// As the specification's tables give it: by its byte behind the header, and its first bit in that.
constexpr Field field(std::uint32_t byte, std::uint32_t bit, std::uint32_t width) {
    return {static_cast<std::uint32_t>(header_size + byte) * 8 + bit, width};
}

/// Communication IDs, as the sender sees them. SIDR has only the first, which is the client's in both directions.
inline constexpr Field local_id = field(0, 0, 32);
inline constexpr Field remote_id = field(4, 0, 32); ///< not in a REQ

namespace req {
inline constexpr Field vendor_id = field(5, 0, 24);
inline constexpr Field service_id = field(8, 0, 64);
inline constexpr Field guid = field(16, 0, 64);
inline constexpr Field qp = field(32, 0, 24);
inline constexpr Field responder_resources = field(35, 0, 8);
inline constexpr Field initiator_depth = field(39, 0, 8);
inline constexpr Field remote_response_timeout = field(43, 0, 5);
inline constexpr Field transport = field(43, 5, 2);
inline constexpr Field flow_control = field(43, 7, 1);
inline constexpr Field psn = field(44, 0, 24);
inline constexpr Field local_response_timeout = field(47, 0, 5);
inline constexpr Field retry_count = field(47, 5, 3);
inline constexpr Field pkey = field(48, 0, 16);
inline constexpr Field mtu = field(50, 0, 4);
inline constexpr Field rnr_retry_count = field(50, 5, 3);
inline constexpr Field max_retries = field(51, 0, 4);
inline constexpr Field srq = field(51, 4, 1);
inline constexpr Field extended_transport = field(51, 5, 3);
inline constexpr Field lids = field(52, 0, 32);
inline constexpr std::size_t local_gid = header_size + 56; ///< in bytes, like the next
inline constexpr std::size_t remote_gid = header_size + 72;
inline constexpr Field flow_label = field(88, 0, 20);
inline constexpr Field traffic_class = field(92, 0, 8);
inline constexpr Field hop_limit = field(93, 0, 8);
inline constexpr Field ack_timeout = field(95, 0, 5);
} // namespace req

namespace mra {
inline constexpr Field subject = field(8, 0, 2);
inline constexpr Field service_timeout = field(9, 0, 5);
} // namespace mra

namespace rej {
inline constexpr Field subject = field(8, 0, 2);
inline constexpr Field information_size = field(9, 0, 7);
inline constexpr Field reason = field(10, 0, 16);
inline constexpr Field guid = field(12, 0, 64); ///< the additional information of a timeout
} // namespace rej

namespace rep {
inline constexpr Field qp = field(12, 0, 24);
inline constexpr Field vendor_id_high = field(15, 0, 8);
inline constexpr Field xrc_qp = field(16, 0, 24); ///< in the place of the end-to-end context
inline constexpr Field vendor_id_middle = field(19, 0, 8);
inline constexpr Field psn = field(20, 0, 24);
inline constexpr Field vendor_id_low = field(23, 0, 8);
inline constexpr Field responder_resources = field(24, 0, 8);
inline constexpr Field initiator_depth = field(25, 0, 8);
inline constexpr Field ack_delay = field(26, 0, 5);
inline constexpr Field flow_control = field(26, 7, 1);
inline constexpr Field rnr_retry_count = field(27, 0, 3);
inline constexpr Field srq = field(27, 3, 1);
inline constexpr Field guid = field(28, 0, 64);
} // namespace rep

namespace dreq {
inline constexpr Field qp = field(8, 0, 24); ///< the receiver's
} // namespace dreq

namespace sidr_req {
inline constexpr Field pkey = field(4, 0, 16);
inline constexpr Field service_id = field(8, 0, 64);
} // namespace sidr_req

namespace sidr_rep {
inline constexpr Field status = field(4, 0, 8);
inline constexpr Field qp = field(8, 0, 24);
inline constexpr Field service_id = field(12, 0, 64);
inline constexpr Field qkey = field(20, 0, 32);
} // namespace sidr_rep

/// With IP addresses, the private data of a REQ or SIDR_REQ starts with this.
struct IpHeader {
    std::uint8_t version = 0;
    std::uint8_t ip_version = 0;         ///< in the upper four bits
    std::uint16_t source_port = 0;       ///< big-endian
    std::array<std::uint8_t, 16> source; ///< IPv4 takes the last four bytes, as in the next
    std::array<std::uint8_t, 16> destination;
};
static_assert(sizeof(IpHeader) == 36);

constexpr std::uint64_t service_id_of(std::uint16_t port_space, std::uint16_t port) {
    return std::uint64_t{port_space} << 16 | port;
}

} // namespace rnicsim::mad
