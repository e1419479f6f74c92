/// The user-level data path of the mlx5 family, as rdma-core's provider drives it. docs/drivers/mlx5.md describes it.
#pragma once

#include <rnicsim/abi/commands.hpp>

#include <algorithm>

namespace rnicsim::mlx5 {

inline constexpr std::uint16_t vendor_id = 0x15b3;
inline constexpr std::uint16_t device_id = 0x1017; ///< ConnectX-5

/// An integer kept in network byte order.
template <typename Integer>
class Big {
public:
    constexpr Big() = default;
    constexpr Big(Integer value) : stored_(big_endian(value)) {}       // NOLINT(google-explicit-constructor)
    constexpr operator Integer() const { return big_endian(stored_); } // NOLINT(google-explicit-constructor)

private:
    Integer stored_ = 0;
};
using Big16 = Big<std::uint16_t>;
using Big32 = Big<std::uint32_t>;
using Big64 = Big<std::uint64_t>;

inline constexpr std::uint32_t number_mask = 0xffffff; ///< QP and CQ numbers, user indices and a CQ's consumer index
inline constexpr std::uint64_t work_index_modulus = 1U << 16;
inline constexpr std::uint32_t max_ring_slots = 1U << 15;
inline constexpr std::uint32_t segment_size = 16;
inline constexpr std::uint32_t block_size = 64;
inline constexpr std::uint32_t max_send_size = 1024;
inline constexpr std::uint32_t max_receive_size = 512;
inline constexpr std::uint32_t max_sges = 30;
inline constexpr std::uint32_t max_inline_bytes = 956;
/// The core clock, which completions are stamped with, counts these since the simulation began.
inline constexpr Duration clock_period = 1ns;

/// A doorbell page. Each BlueFlame register is two buffers that software uses in turn.
namespace uar {
inline constexpr std::uint32_t core_clock = 0x10; ///< 64 bits, to be read
inline constexpr std::uint32_t cq_doorbell = 0x20;
inline constexpr std::uint32_t first_register = 0x800;
inline constexpr std::uint32_t register_size = 512;
inline constexpr std::uint32_t buffer_size = register_size / 2;
} // namespace uar

/// The upper byte of CreateQp::user_index.
namespace qp_options {
inline constexpr std::uint32_t scatter_receives = 1U << 24;  ///< a short message is delivered in its completion
inline constexpr std::uint32_t scatter_responses = 1U << 25; ///< likewise the result of a READ or an atomic
} // namespace qp_options
/// RingSpec::options of a receive queue: each descriptor starts with a signature segment.
inline constexpr std::uint32_t signed_receives = 1;
/// Likewise: the highest bit of a buffer's length only allows padding before it, which the adapter never writes.
inline constexpr std::uint32_t flagged_lengths = 2;
/// RingSpec::options of a send queue under the firmware control plane.
namespace send_options {
inline constexpr std::uint32_t registers_keys = 1;  ///< its UMRs may change the keys of its PD
inline constexpr std::uint32_t umr_only = 2;        ///< it does nothing else, and may change those of any
inline constexpr std::uint32_t offloads_frames = 4; ///< it takes checksum flags, VLAN tags and large sends
} // namespace send_options

/// RingSpec::options of a CQ: the adapter writes on whatever software has consumed.
inline constexpr std::uint32_t ignores_overrun = 1;

/// A QP's doorbell record. An SRQ's, and a CQ's consumer index, are the first word of theirs.
struct QpRecord {
    Big32 receive_index;
    Big32 send_index;
};

struct CqDoorbell {
    static constexpr std::uint32_t solicited_only = 1U << 24;
    Big32 command_and_index;
    Big32 cq;
};

namespace send_opcode {
inline constexpr std::uint8_t large_send = 0x0e;
inline constexpr std::uint8_t umr = 0x25; ///< changes a key: a window bind or a local invalidation
} // namespace send_opcode

inline constexpr auto send_opcodes = std::to_array<std::pair<Opcode, std::uint8_t>>({
    {Opcode::write, 0x08},
    {Opcode::send, 0x0a},
    {Opcode::read, 0x10},
    {Opcode::write_with_immediate, 0x09},
    {Opcode::send_with_immediate, 0x0b},
    {Opcode::compare_swap, 0x11},
    {Opcode::fetch_add, 0x12},
    {Opcode::send_with_invalidate, 0x01},
    {Opcode::no_operation, 0x00},
    {Opcode::bind_window, send_opcode::umr},
    {Opcode::local_invalidate, send_opcode::umr},
});

/// 0xff, which the adapter refuses, for an operation that the family lacks.
constexpr std::uint8_t code_of(Opcode opcode) {
    const auto* entry = std::ranges::find(send_opcodes, opcode, &std::pair<Opcode, std::uint8_t>::first);
    return entry != send_opcodes.end() ? entry->second : 0xff;
}

constexpr bool is_atomic(Opcode opcode) { return opcode == Opcode::compare_swap || opcode == Opcode::fetch_add; }
constexpr bool names_remote_memory(Opcode opcode) {
    return opcode <= Opcode::write_with_immediate || opcode == Opcode::read || is_atomic(opcode);
}

/// The first 8 bytes of a send descriptor, which are also its doorbell.
struct SendDoorbell {
    Big32 index_and_opcode; ///< a modifier, 16 bits of the first block's index, and the opcode
    Big32 qp_and_segments;

    std::uint8_t opcode() const { return index_and_opcode & 0xffU; }
    std::uint16_t index() const { return index_and_opcode >> 8U & 0xffffU; }
    QpNumber qp() const { return QpNumber{qp_and_segments >> 8U}; }
    std::uint32_t size() const { return (qp_and_segments & 0xffU) * segment_size; }
    std::uint32_t blocks() const { return divide_rounding_up(size(), block_size); }
};

struct ControlSegment {
    static constexpr std::uint8_t solicited = 0x02;
    static constexpr std::uint8_t signalled = 0x08;
    static constexpr std::uint8_t fence = 0x80;
    static constexpr std::uint8_t kernel_fence = 0x40;
    SendDoorbell head;
    std::array<std::uint8_t, 3> signature_and_stream{};
    std::uint8_t flags = 0;
    Big32 immediate; ///< or the key to invalidate or change
};

/// Follows the control segment on an XRC send QP.
struct XrcSegment {
    Big32 srq;
    std::array<std::uint8_t, 12> reserved{};
};

/// Follows the control segment on a raw packet QP. The frame's first `header_size` bytes start at `header`.
struct EthernetSegment {
    static constexpr std::uint8_t ip_checksum = 0x40;
    static constexpr std::uint8_t transport_checksum = 0x80;
    static constexpr std::uint16_t insert_vlan = 0x8000; ///< as `header_size`: `header` is then the tag
    static constexpr std::uint16_t service_vlan = 0x0001;
    Big32 reserved;
    std::uint8_t checksum_flags = 0;
    std::uint8_t reserved2 = 0;
    Big16 segment_size;
    Big32 reserved3;
    Big16 header_size;
    std::array<std::uint8_t, 2> header{};
};

struct RemoteSegment {
    Big64 address;
    Big32 key;
    Big32 reserved;
};

struct AtomicSegment {
    Big64 swap_or_add;
    Big64 compare;
};

/// What the four bits of a datagram's static rate stand for.
inline constexpr std::array static_rates{
    StaticRate::port,     StaticRate::gbps_56, StaticRate::gbps_25,  StaticRate::gbps_100,
    StaticRate::gbps_200, StaticRate::gbps_50, StaticRate::gbps_400, StaticRate::gbps_2_5,
    StaticRate::gbps_10,  StaticRate::gbps_30, StaticRate::gbps_5,   StaticRate::gbps_20,
    StaticRate::gbps_40,  StaticRate::gbps_60, StaticRate::gbps_80,  StaticRate::gbps_120};

/// The fastest of those that does not exceed a defined rate.
constexpr std::uint8_t code_of(StaticRate rate) {
    const auto speed = [](StaticRate of) { return of == StaticRate::port ? 0 : bit_rate_of(of).bits_per_second; };
    std::uint8_t best = 0;
    for (std::size_t code = 1; code < static_rates.size(); ++code) {
        if (speed(static_rates[code]) <= speed(rate) && speed(static_rates[code]) > speed(static_rates[best]))
            best = static_cast<std::uint8_t>(code);
    }
    return best;
}

struct DatagramSegment {
    static constexpr std::uint32_t extended = 1U << 31;
    Big32 qkey;
    Big32 reserved;
    Big32 qp;
    std::uint8_t rate_and_level = 0; ///< the static rate is bits 7:4, the Ethernet priority bits 3:1
    std::uint8_t source_lid = 0;
    Big16 source_port;
    Big32 reserved2;
    MacAddress mac{};
    std::uint8_t traffic_class = 0;
    std::uint8_t hop_limit = 0;
    Big32 gid_index_and_flow; ///< bits 27:20 and 19:0
    Gid gid{};
};

/// With `is_inline` in its length, the data follows the length instead, padded to whole segments.
struct DataSegment {
    static constexpr std::uint32_t is_inline = 1U << 31;
    static constexpr std::uint32_t end_of_list = 0x100; ///< as the key of an empty segment
    Big32 length;
    Big32 key;
    Big64 address;
};

/// A UMR descriptor is this and a KeyContext; for a bind, a block that starts with the region's DataSegment follows.
struct UmrSegment {
    static constexpr std::uint8_t check_qp = 0x08;
    static constexpr std::uint8_t translation_offset = 0x10;
    static constexpr std::uint8_t must_be_free = 0x20;
    static constexpr std::uint8_t must_be_valid = 0x40;
    static constexpr std::uint8_t is_inline = 0x80;
    static constexpr std::uint64_t invalidation_mask = 0x20006000;
    static constexpr std::uint64_t bind_mask = 0x203c6041;
    std::uint8_t flags = 0;
    std::array<std::uint8_t, 3> reserved{};
    Big16 list_segments;
    Big16 offset;
    Big64 mask; ///< the fields of the KeyContext that count
    Big32 offset_high;
    std::array<std::uint8_t, 28> reserved2{};
};

struct KeyContext {
    static constexpr std::uint8_t is_free = 0x40;
    std::uint8_t state = 0;
    std::uint8_t reserved = 0;
    std::uint8_t access = 0;
    std::uint8_t reserved2 = 0;
    Big32 qp_and_key; ///< the key's new lowest byte
    Big64 reserved3;
    Big64 address;
    Big64 length;
    std::array<std::uint8_t, 32> reserved4{};
};

/// The low bits of an entry in a key's page list are flags.
constexpr BusAddress page_of(std::uint64_t entry) { return BusAddress{entry & ~(page_size - 1)}; }

/// Each right, and its bit in KeyContext::access.
inline constexpr auto key_rights = std::to_array<std::pair<std::uint32_t, std::uint8_t>>(
    {{rights::remote_read, 0x10}, {rights::remote_write, 0x20}, {rights::remote_atomic, 0x40}});

/// Starts an SRQ's descriptor: an SRQ is a linked list, because its requests complete in any order.
struct LinkSegment {
    Big16 reserved;
    Big16 next;
    std::array<std::uint8_t, 12> reserved2{};
};

enum class EntryKind : std::uint8_t {
    request,
    write_with_immediate,
    send,
    send_with_immediate,
    send_with_invalidate,
    resize,
    request_error = 13,
    receive_error,
    invalid,
};

/// 0 on the first pass through a CQ, then 1, and so on.
constexpr std::uint8_t owner_bit(std::uint64_t index, std::uint32_t slots) { return (index & slots) != 0 ? 1 : 0; }

/// The last 64 bytes of a CQ's slot. Scattered data takes the place of the first 32, or of the 64 before them.
struct CompletionEntry {
    static constexpr std::uint8_t solicited = 0x02;
    static constexpr std::uint8_t scattered_32 = 0x04;
    static constexpr std::uint8_t scattered_64 = 0x08;
    static constexpr std::uint32_t has_grh = 1U << 28;
    static constexpr std::uint8_t has_vlan = 1;

    std::array<std::uint8_t, 12> reserved{};
    Big32 hash;
    std::uint8_t hashed = 0; ///< bits 3:2 say whose addresses, and bits 7:6 whose ports
    std::array<std::uint8_t, 3> reserved3{};
    Big16 sum; ///< of a frame, from its 15th byte on
    Big16 reserved4;
    Big32 flags_and_source_qp;      ///< bits 25:24 are 0 for RoCEv1, 1 for IPv6 and 2 for IPv4
    std::uint8_t checks_passed = 0; ///< a bit for each of the layers 2, 3 and 4
    std::uint8_t headers = 0;       ///< bits 3:2 are the network's type, and bits 6:4 the transport's
    Big16 vlan_tag;
    Big32 user_index;
    Big32 immediate; ///< or the invalidated key, or the P_Key index
    Big32 reserved2;
    Big32 length;
    Big64 timestamp;     ///< of an error, the lowest byte is the syndrome
    Big32 opcode_and_qp; ///< a received frame has its flow tag in place of the QP
    Big16 index;         ///< of the request's descriptor
    std::uint8_t signature = 0;
    std::uint8_t kind_and_owner = raw(EntryKind::invalid) << 4;

    EntryKind kind() const { return static_cast<EntryKind>(kind_and_owner >> 4); }
    bool belongs_to_software(std::uint64_t position, std::uint32_t slots) const {
        return kind() != EntryKind::invalid && (kind_and_owner & 1) == owner_bit(position, slots);
    }
};

inline constexpr std::array packet_types{NetworkType::roce_v1, NetworkType::ipv6, NetworkType::ipv4};

inline constexpr auto syndromes = std::to_array<std::pair<Status, std::uint8_t>>({
    {Status::local_length_error, 0x01},
    {Status::local_qp_operation_error, 0x02},
    {Status::local_protection_error, 0x04},
    {Status::flushed, 0x05},
    {Status::window_bind_error, 0x06},
    {Status::bad_response, 0x10},
    {Status::local_access_error, 0x11},
    {Status::remote_invalid_request, 0x12},
    {Status::remote_access_error, 0x13},
    {Status::remote_operation_error, 0x14},
    {Status::retry_exceeded, 0x15},
    {Status::rnr_retry_exceeded, 0x16},
    {Status::remote_aborted, 0x22},
});

static_assert(sizeof(ControlSegment) == 16 && sizeof(DatagramSegment) == 48 && sizeof(UmrSegment) == 48);
static_assert(sizeof(KeyContext) == 64 && sizeof(CompletionEntry) == 64);

} // namespace rnicsim::mlx5
