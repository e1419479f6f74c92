/// The vocabulary that the driver, the adapter and the transport share. Enumerators have the values of the Linux
/// kernel's verbs unless a comment says otherwise.
#pragma once

#include <rnicsim/abi/static_rate.hpp>
#include <rnicsim/support/bytes.hpp>
#include <rnicsim/support/time.hpp>

#include <array>
#include <cstdint>
#include <optional>
#include <span>

namespace rnicsim {

// Handles name an object to its own adapter. Only QP numbers and keys go on the wire.
enum class ContextHandle : std::uint32_t {};
enum class PdHandle : std::uint32_t {};
enum class MrHandle : std::uint32_t {};
enum class MwHandle : std::uint32_t {};
enum class CqHandle : std::uint32_t {};
enum class QpHandle : std::uint32_t {};
enum class SrqHandle : std::uint32_t {};
enum class QpNumber : std::uint32_t {};
/// The upper 24 bits index a table; software may change the lowest 8 in a fast registration or a window bind.
enum class MemoryKey : std::uint32_t {};
enum class BusAddress : std::uint64_t {};

constexpr BusAddress operator+(BusAddress base, std::uint64_t offset) { return BusAddress{raw(base) + offset}; }

inline constexpr ContextHandle kernel_context{0};
inline constexpr SrqHandle no_srq{0xffffffff};
inline constexpr QpNumber gsi_qp_number{1};
inline constexpr QpNumber multicast_qp_number{0xffffff};
inline constexpr std::uint16_t no_vlan = 0xffff;
inline constexpr std::uint64_t page_size = 4096;

using MacAddress = std::array<std::uint8_t, 6>;
/// An IPv6 address, or an IPv4 address mapped into one.
using Gid = std::array<std::uint8_t, 16>;

enum class GidType : std::uint8_t { roce_v1, roce_v2 };

struct GidEntry {
    Gid gid{};
    std::uint16_t vlan = no_vlan;
    GidType type = GidType::roce_v2;
    std::uint8_t reserved = 0;
};

/// Where packets go and how they are marked.
struct AddressVector {
    Gid destination{};
    std::uint32_t flow_label = 0;
    MacAddress destination_mac{};
    std::uint8_t source_gid_index = 0;
    std::uint8_t hop_limit = 64;
    std::uint8_t traffic_class = 0;
    std::uint8_t service_level = 0; ///< the priority in a VLAN tag
    StaticRate static_rate = StaticRate::port;
    std::uint8_t reserved = 0;
};

namespace rights {
inline constexpr std::uint32_t local_write = 1U << 0;
inline constexpr std::uint32_t remote_write = 1U << 1;
inline constexpr std::uint32_t remote_read = 1U << 2;
inline constexpr std::uint32_t remote_atomic = 1U << 3;
inline constexpr std::uint32_t window_bind = 1U << 4;
inline constexpr std::uint32_t zero_based = 1U << 5;
inline constexpr std::uint32_t remote = remote_write | remote_read | remote_atomic;
inline constexpr std::uint32_t all = local_write | remote | window_bind;
} // namespace rights

constexpr bool is_zero_based(std::uint32_t access) { return (access & rights::zero_based) != 0; }

enum class QpType : std::uint8_t { gsi = 1, rc, uc, ud, raw_packet = 8, xrc_send, xrc_receive };
constexpr bool is_xrc(QpType type) { return type == QpType::xrc_send || type == QpType::xrc_receive; }
enum class QpState : std::uint8_t { reset, init, rtr, rts, sqd, sqe, error };
enum class MigrationState : std::uint8_t { migrated, rearm, armed };
enum class WindowType : std::uint8_t { type1 = 1, type2 };

/// Says which fields of QpAttributes a modification sets.
namespace qp_mask {
inline constexpr std::uint32_t state = 1U << 0;
inline constexpr std::uint32_t current_state = 1U << 1;
inline constexpr std::uint32_t notify_when_drained = 1U << 2;
inline constexpr std::uint32_t access = 1U << 3;
inline constexpr std::uint32_t pkey_index = 1U << 4;
inline constexpr std::uint32_t port = 1U << 5;
inline constexpr std::uint32_t qkey = 1U << 6;
inline constexpr std::uint32_t address = 1U << 7;
inline constexpr std::uint32_t path_mtu = 1U << 8;
inline constexpr std::uint32_t timeout = 1U << 9;
inline constexpr std::uint32_t retry_count = 1U << 10;
inline constexpr std::uint32_t rnr_retry = 1U << 11;
inline constexpr std::uint32_t receive_psn = 1U << 12;
inline constexpr std::uint32_t max_reads_outgoing = 1U << 13;
inline constexpr std::uint32_t alternate_path = 1U << 14;
inline constexpr std::uint32_t min_rnr_timer = 1U << 15;
inline constexpr std::uint32_t send_psn = 1U << 16;
inline constexpr std::uint32_t max_reads_incoming = 1U << 17;
inline constexpr std::uint32_t migration_state = 1U << 18;
inline constexpr std::uint32_t capacity = 1U << 19;
inline constexpr std::uint32_t destination_qp = 1U << 20;
} // namespace qp_mask

struct QpAttributes {
    AddressVector address;
    std::uint32_t access = 0;
    std::uint32_t qkey = 0;
    std::uint32_t receive_psn = 0;
    std::uint32_t send_psn = 0;
    QpNumber destination_qp{};
    std::uint16_t path_mtu = 1024; ///< bytes
    std::uint16_t pkey_index = 0;
    QpState state = QpState::reset;
    QpState current_state = QpState::reset;
    std::uint8_t port = 1;
    std::uint8_t timeout = 14; ///< 4.096 us times 2 to this power; 0 waits for ever
    std::uint8_t retry_count = 7;
    std::uint8_t rnr_retry = 7; ///< 7 retries for ever
    std::uint8_t min_rnr_timer = 12;
    std::uint8_t max_reads_outgoing = 1; ///< READs and atomics
    std::uint8_t max_reads_incoming = 1;
    std::uint8_t notify_when_drained = 0;
    std::uint8_t draining = 0; ///< set by a query
    MigrationState migration_state = MigrationState::migrated;
};

struct QpCapacity {
    std::uint32_t send_requests = 128;
    std::uint32_t receive_requests = 128;
    std::uint32_t send_sges = 1;
    std::uint32_t receive_sges = 1;
    std::uint32_t inline_bytes = 0;
};

struct Sge {
    std::uint64_t address = 0;
    std::uint32_t length = 0;
    MemoryKey key{};
};

/// Values above fetch_add are our own.
enum class Opcode : std::uint8_t {
    write,
    write_with_immediate,
    send,
    send_with_immediate,
    read,
    compare_swap,
    fetch_add,
    send_with_invalidate,
    local_invalidate,
    fast_register,
    bind_window,
    no_operation,
    receive, ///< in completions only, like the next
    receive_write_with_immediate,
};

namespace send_flags {
inline constexpr std::uint8_t fence = 1U << 0;
inline constexpr std::uint8_t signalled = 1U << 1;
inline constexpr std::uint8_t solicited = 1U << 2;
inline constexpr std::uint8_t inline_data = 1U << 3;
inline constexpr std::uint8_t inline_prefix = 1U << 4; ///< the message is the inline data, then the SGEs
} // namespace send_flags

enum class Status : std::uint8_t {
    success = 0,
    local_length_error = 1,
    local_qp_operation_error = 2,
    local_protection_error = 4,
    flushed = 5,
    window_bind_error = 6,
    bad_response = 7,
    local_access_error = 8,
    remote_invalid_request = 9,
    remote_access_error = 10,
    remote_operation_error = 11,
    retry_exceeded = 12,
    rnr_retry_exceeded = 13,
    remote_aborted = 16,
    fatal_error = 19,
    general_error = 21,
};

/// A list of pages behind two levels: the directory holds addresses of tables, each table 512 addresses of pages.
struct PageDirectory {
    BusAddress address{};
    std::uint32_t pages = 0;
    std::uint32_t reserved = 0;
};
inline constexpr std::uint32_t pages_per_table = 512;

/// What a fast registration or a window bind makes a key stand for.
struct KeyBinding {
    MemoryKey key{};        ///< the region's or window's key from now on
    MemoryKey region_key{}; ///< bind_window: the region underneath
    std::uint64_t address = 0;
    std::uint64_t length = 0;
    std::uint32_t access = 0;
    std::uint8_t page_shift = 12; ///< fast_register, like the next
    PageDirectory directory;
};

/// A change to a programmable key, as mlx5's UMR makes one. An empty field stays as it is.
struct KeyUpdate {
    MemoryKey key{};                 ///< its lowest byte does not count
    std::optional<bool> was_valid{}; ///< if set, the key must be so beforehand
    bool any_pd = false;             ///< the key may be of another PD than the QP
    std::optional<bool> valid{};
    std::optional<std::uint8_t> lowest_byte{};
    std::optional<PdHandle> pd{};
    std::uint32_t changed_rights = 0;
    std::uint32_t access = 0;
    std::optional<bool> remote_invalidation{};
    std::optional<std::uint64_t> address{};
    std::optional<std::uint64_t> length{};
    std::optional<std::uint8_t> page_shift{};
    std::uint64_t first_page = 0; ///< where in the key's list the new pages go
};

struct Datagram {
    AddressVector address;
    QpNumber destination_qp{};
    std::uint32_t qkey = 0;
};

/// What the adapter does to the frame of a raw packet QP's request.
struct FrameOffloads {
    static constexpr std::uint8_t ip_checksum = 1U << 0;
    static constexpr std::uint8_t transport_checksum = 1U << 1; ///< TCP's or UDP's
    static constexpr std::uint8_t insert_vlan = 1U << 2;
    static constexpr std::uint8_t service_vlan = 1U << 3; ///< the inserted tag is of 802.1ad
    static constexpr std::uint8_t pad = 1U << 4;          ///< with zeros, to Ethernet's shortest frame
    /// A large send: the inline data is the headers, which go before each segment of the SGEs' bytes.
    static constexpr std::uint8_t segmentation = 1U << 5;

    std::uint8_t flags = 0;
    std::uint16_t segment_size = 0;
    std::uint16_t vlan_tag = 0;

    constexpr bool has(std::uint8_t flag) const { return (flags & flag) != 0; }
};

/// The spans need to stay valid only during the call that takes the request.
struct SendRequest {
    std::uint64_t id = 0;
    Opcode opcode = Opcode::send;
    std::uint8_t flags = send_flags::signalled;
    std::span<const Sge> sges;
    ConstBytes inline_data; ///< replaces `sges` under send_flags::inline_data
    std::uint64_t remote_address = 0;
    MemoryKey remote_key{};
    std::uint32_t immediate = 0; ///< in host byte order
    MemoryKey invalidate_key{};
    SrqHandle remote_srq{}; ///< XRC
    std::uint64_t compare = 0;
    std::uint64_t swap_or_add = 0;
    Datagram datagram;
    KeyBinding binding;
    const KeyUpdate* update = nullptr; ///< makes a fast registration this change instead
    FrameOffloads offloads{};
};

struct ReceiveRequest {
    std::uint64_t id = 0;
    std::span<const Sge> sges;
};

namespace completion_flags {
inline constexpr std::uint8_t has_grh = 1U << 0;
inline constexpr std::uint8_t has_immediate = 1U << 1;
inline constexpr std::uint8_t has_invalidated_key = 1U << 2;
inline constexpr std::uint8_t solicited = 1U << 3;
inline constexpr std::uint8_t has_vlan = 1U << 4;
// The next bit is frame_report.hpp's.
} // namespace completion_flags

enum class NetworkType : std::uint8_t { roce_v1, ipv4, ipv6 };

struct Completion {
    std::uint64_t id = 0;
    Time timestamp{}; ///< when the adapter made the entry; zero where the interface has no room for it
    QpHandle qp{};
    std::uint32_t length = 0;
    std::uint32_t immediate = 0; ///< in host byte order, or the invalidated key
    QpNumber source_qp{};        ///< or the SRQ that an XRC message went to
    std::uint16_t pkey_index = 0;
    std::uint16_t vlan = 0;
    MacAddress source_mac{};
    Opcode opcode = Opcode::send; ///< valid in failed completions too
    Status status = Status::success;
    std::uint8_t flags = 0;
    NetworkType network = NetworkType::ipv4;
    std::uint8_t service_level = 0;
    std::uint8_t reserved = 0;

    constexpr bool is_receive() const { return opcode >= Opcode::receive; }
};

enum class EventType : std::uint32_t {
    cq_error = 0,
    qp_fatal = 1,
    qp_request_error = 2,
    qp_access_error = 3,
    communication_established = 4,
    send_queue_drained = 5,
    device_fatal = 8,
    port_active = 9,
    port_error = 10,
    srq_error = 14,
    srq_limit_reached = 15,
    last_request_reached = 16,
    gid_change = 18,
};

struct AsyncEvent {
    EventType type{};
    std::uint32_t subject = 0; ///< the handle of the CQ, QP or SRQ, or the port's number
};

/// Why a command was refused. The values are Linux's errno.
enum class Error : std::uint32_t {
    none = 0,
    not_permitted = 1,
    not_found = 2,
    io = 5,
    no_resources = 12,
    bad_address = 14,
    busy = 16,
    not_ready = 19,
    invalid = 22,
    unsupported = 95,
    timed_out = 110,
};

namespace features {
inline constexpr std::uint32_t atomics = 1U << 0;
inline constexpr std::uint32_t fast_registration = 1U << 1;
inline constexpr std::uint32_t windows = 1U << 2;
inline constexpr std::uint32_t unreliable_connected = 1U << 3;
inline constexpr std::uint32_t multicast = 1U << 4;
inline constexpr std::uint32_t cq_resize = 1U << 5;
inline constexpr std::uint32_t reregistration = 1U << 6;
inline constexpr std::uint32_t xrc = 1U << 7;
inline constexpr std::uint32_t raw_packet = 1U << 8;
inline constexpr std::uint32_t all = (1U << 9) - 1;
} // namespace features

/// What an adapter offers. Handles stay below the matching limit.
struct Capabilities {
    std::uint64_t node_guid = 0; ///< in host byte order
    std::uint64_t max_mr_size = 1 * GiB;
    std::uint32_t features = features::all;
    std::uint32_t max_contexts = 512; ///< doorbell pages, the kernel's included
    std::uint32_t max_pds = 16384;
    std::uint32_t max_mrs = 65536;
    std::uint32_t max_windows = 16384;
    std::uint32_t max_cqs = 32768;
    std::uint32_t max_cq_entries = 262144;
    std::uint32_t max_qps = 32768;
    std::uint32_t max_queue_requests = 16384;
    std::uint32_t max_sges = 16;
    std::uint32_t max_inline_bytes = 960;
    std::uint32_t max_srqs = 4096;
    std::uint32_t max_address_handles = 65536;
    std::uint32_t max_reads = 16; ///< outstanding READs and atomics of one QP, each way
    std::uint32_t max_fast_register_pages = 128;
    std::uint32_t max_multicast_groups = 256;
    std::uint32_t max_group_members = 64;
    std::uint32_t gid_table_size = 32;
};

struct PortAttributes {
    std::uint64_t bits_per_second = 0;
    std::uint32_t max_message_bytes = 1U << 31;
    std::uint32_t gid_table_size = 0;
    std::uint32_t bad_pkeys = 0;
    std::uint32_t bad_qkeys = 0;
    std::uint16_t max_mtu = 4096;
    std::uint16_t active_mtu = 4096;
    std::uint16_t pkey_table_size = 1;
    std::uint8_t active = 0;
    std::uint8_t reserved = 0;
};

} // namespace rnicsim
