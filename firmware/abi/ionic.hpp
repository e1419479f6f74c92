/// The data path of AMD Pensando adapters, as rdma-core's ionic provider uses it. Fields are big-endian unless a
/// comment says otherwise. docs/drivers/interfaces.md describes it.
#pragma once

#include <rnicsim/abi/verbs.hpp>

namespace rnicsim::ionic {

inline constexpr std::uint16_t vendor_id = 0x1dd8;
inline constexpr std::uint16_t device_id = 0x1002;

/// Follows the Capabilities in the shared region; little-endian.
struct Identity {
    std::uint32_t version = 0;
    std::uint32_t opcodes = 0; ///< how many of `operations` the adapter knows
    std::uint32_t pipelines = 0;
    std::uint32_t express_doorbells = 0;
    std::uint64_t memory_size = 0;
};

/// Where the controller memory lies in the doorbell BAR.
inline constexpr std::uint64_t memory_offset = 8 * MiB;

inline constexpr std::uint32_t min_stride = 64;
inline constexpr std::uint32_t max_stride = 512;
inline constexpr std::uint32_t max_slots = 65536;
inline constexpr std::uint32_t max_sges = 8;
/// The provider makes each CQ this much larger than it was asked to.
inline constexpr std::uint32_t spare_cq_entries = 100;

/// The options of a work queue's RingSpec. The rest is its offset into the controller memory, a multiple of a page.
namespace ring_options {
inline constexpr std::uint32_t in_controller = 1;
inline constexpr std::uint32_t express = 2; ///< each slot ends with a Doorbell, which rings when it is written
constexpr std::uint32_t offset_of(std::uint32_t options) { return options / page_size * page_size; }
} // namespace ring_options

/// A doorbell page is an array of doorbells, one for each type.
enum class QueueType : std::uint8_t { send = 3, receive, completion };
enum class CqRing : std::uint8_t { consumed, arm, arm_solicited };

/// Little-endian. Indices count modulo the ring's size, so one slot always stays empty.
struct Doorbell {
    std::uint64_t index : 16 = 0;
    std::uint64_t ring : 3 = 0;
    std::uint64_t update : 5 = 0;
    std::uint64_t queue : 24 = 0; ///< a QP's number, or a CQ's handle
    std::uint64_t type : 16 = 0;  ///< in an express doorbell
};

struct Operation {
    Opcode opcode;
    std::uint8_t second_version_code;
};

/// In version 1, an operation's code is its position.
inline constexpr auto operations = std::to_array<Operation>({{Opcode::send, 0x20},
                                                             {Opcode::send_with_invalidate, 0xa0},
                                                             {Opcode::send_with_immediate, 0x60},
                                                             {Opcode::read, 0x02},
                                                             {Opcode::write, 0x21},
                                                             {Opcode::write_with_immediate, 0x61},
                                                             {Opcode::compare_swap, 0x04},
                                                             {Opcode::fetch_add, 0x05},
                                                             {Opcode::fast_register, 0x06},
                                                             {Opcode::local_invalidate, 0x07},
                                                             {Opcode::bind_window, 0x08}});

constexpr std::uint8_t code_at(std::size_t position, const Identity& identity) {
    return identity.version == 1 ? position : operations[position].second_version_code;
}

/// Whether a request counts in the message sequence number, by which it is then completed.
constexpr bool is_acknowledged(Opcode opcode, QpType type) {
    return type == QpType::rc && opcode <= Opcode::send_with_invalidate;
}

namespace flags {
inline constexpr std::uint16_t fence = 1U << 0;
inline constexpr std::uint16_t solicited = 1U << 1;
inline constexpr std::uint16_t inline_data = 1U << 2;
inline constexpr std::uint16_t signalled = 1U << 3;
inline constexpr std::uint16_t colour = 1U << 4;
/// With either, a table of the SGEs' lengths comes before them.
inline constexpr std::uint16_t lengths_32 = 1U << 12;
inline constexpr std::uint16_t lengths_16 = 2U << 12;
} // namespace flags

struct Header {
    std::uint64_t slot = 0; ///< little-endian
    std::uint8_t operation = 0;
    std::uint8_t sges = 0; ///< or a window's new key, in its lowest byte
    std::uint16_t flags = 0;
    std::uint32_t immediate = 0; ///< or a key, or a receive's length
};

/// One of the next four follows the header of a send descriptor.
struct RemoteBody {
    std::uint64_t address = 0;
    std::uint32_t key = 0;
    std::uint32_t length = 0;
};
struct DatagramBody {
    std::uint32_t address_handle = 0;
    std::uint32_t destination_qp = 0;
    std::uint32_t qkey = 0;
    std::uint32_t length = 0;
};
struct [[gnu::packed]] AtomicBody {
    std::uint64_t address = 0;
    std::uint32_t key = 0;
    std::uint64_t swap_or_add = 0;
    std::uint64_t compare = 0;
    std::uint32_t local_key = 0; ///< from version 2, which leaves room for an express doorbell
    std::uint64_t local_address = 0;
    std::uint32_t first_version_length = 0;
    std::uint32_t first_version_local_key = 0;
};
struct BindBody {
    std::uint64_t address = 0;
    std::uint64_t length = 0;
    std::uint32_t region_key = 0;
    std::uint16_t access = 0;
    std::uint16_t reserved = 0;
};

inline constexpr std::uint32_t payload_offset = 32; ///< of the SGEs or the inline data, in every ring
inline constexpr std::uint32_t length_table_size = 32;
/// A queue with room for more SGEs than this has room for their length table too.
inline constexpr std::uint32_t plain_sges = 2;

/// Converts either way.
constexpr Sge swapped(const Sge& sge) {
    return {big_endian(sge.address), big_endian(sge.length), MemoryKey{big_endian(raw(sge.key))}};
}

enum class EntryType : std::uint8_t { receive = 1, acknowledged, local };
enum class Received : std::uint8_t { send, send_with_invalidate, send_with_immediate, write_with_immediate };

/// Completes the acknowledged requests up to a message sequence number, or one other request by its slot.
struct SendEntry {
    std::uint32_t reserved = 0;
    std::uint32_t sequence_number = 0;
    std::uint64_t reserved2 = 0;
    std::uint64_t slot = 0; ///< little-endian
};
struct ReceiveEntry {
    static constexpr std::uint32_t is_ipv4 = 1U << 31;
    static constexpr std::uint32_t has_vlan = 1U << 30;
    static constexpr unsigned kind_shift = 24;
    static constexpr unsigned priority_shift = 13;
    std::uint64_t slot = 0; ///< little-endian
    std::uint32_t kind_and_source = 0;
    MacAddress source_mac{};
    std::uint16_t vlan_tag = 0;
    std::uint32_t immediate = 0;
};
/// Ends both.
struct EntryTail {
    static constexpr std::uint32_t colour = 1; ///< set on the first pass through the ring
    static constexpr std::uint32_t failed = 2;
    static constexpr unsigned type_shift = 5;
    static constexpr unsigned qp_shift = 8;
    std::uint32_t length_or_status = 0;
    std::uint32_t qp_and_flags = 0;
};
inline constexpr std::uint32_t entry_size = sizeof(SendEntry) + sizeof(EntryTail);

/// A status's code is its position; any other reads as a general error.
inline constexpr std::array statuses{Status::success,
                                     Status::local_length_error,
                                     Status::local_qp_operation_error,
                                     Status::local_protection_error,
                                     Status::flushed,
                                     Status::window_bind_error,
                                     Status::bad_response,
                                     Status::local_access_error,
                                     Status::remote_invalid_request,
                                     Status::remote_access_error,
                                     Status::remote_operation_error,
                                     Status::retry_exceeded,
                                     Status::rnr_retry_exceeded};

static_assert(sizeof(Doorbell) == 8 && sizeof(Header) + sizeof(AtomicBody) == min_stride);
static_assert(sizeof(ReceiveEntry) == sizeof(SendEntry) && entry_size == 32);

} // namespace rnicsim::ionic
