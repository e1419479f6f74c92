/// The data path of Emulex OneConnect adapters, as rdma-core's ocrdma provider uses it. Everything is little-endian.
/// docs/drivers/interfaces.md describes it.
#pragma once

#include <rnicsim/abi/verbs.hpp>

namespace rnicsim::ocrdma {

inline constexpr std::uint16_t vendor_id = 0x10df;
inline constexpr std::uint16_t device_id = 0x0720;

// Every slot has the size that the provider is told when it opens the device.
inline constexpr std::uint32_t send_slot_size = 320;
inline constexpr std::uint32_t receive_slot_size = 128;
inline constexpr std::uint32_t segment_size = 16;
inline constexpr std::uint32_t max_inline_bytes = send_slot_size - 2 * segment_size;
inline constexpr std::uint32_t max_sges = receive_slot_size / segment_size - 1;

/// The provider's table of QP numbers has 2048 entries, and the lowest numbers are reserved.
inline constexpr std::uint32_t max_qps = 2016;
inline constexpr std::uint32_t max_cqs = 2048;
inline constexpr std::uint32_t max_cq_entries = 8192;
inline constexpr std::uint32_t max_address_handles = 1024;

// A doorbell is 32 bits: a queue's id, and how many slots have been added or consumed.
inline constexpr std::uint32_t send_doorbell = 0x60;
inline constexpr std::uint32_t receive_doorbell = 0xe0;
inline constexpr std::uint32_t cq_doorbell = 0x120;
inline constexpr unsigned send_count_shift = 16;
inline constexpr unsigned receive_count_shift = 24;
/// SRQs and QPs share the receive doorbell. An id is a handle, with this bit for an SRQ.
inline constexpr std::uint32_t shared_queue_bit = 0x8000;

struct CqDoorbell {
    std::uint32_t id_low : 10 = 0;
    std::uint32_t reserved : 1 = 0;
    std::uint32_t id_high : 5 = 0;
    std::uint32_t consumed : 13 = 0;
    std::uint32_t arm : 1 = 0;
    std::uint32_t reserved2 : 1 = 0;
    std::uint32_t solicited_only : 1 = 0;
};

/// Direct packet push: a send ring's options are the offset into the doorbell BAR of a slot's worth of bytes, to which
/// software may copy a descriptor before it rings for it.
inline constexpr std::uint32_t no_push = 0;
inline constexpr std::uint32_t push_slots_per_page = page_size / send_slot_size;

enum class Operation : std::uint8_t { send = 0x00, write = 0x06, read = 0x0c };

namespace flags {
inline constexpr std::uint32_t signalled = 0x01;
inline constexpr std::uint32_t fence = 0x04;
inline constexpr std::uint32_t solicited = 0x10;
inline constexpr std::uint32_t immediate = 0x20;
} // namespace flags

/// A remote Segment follows it in a write or a read, and a DatagramSegment on a UD QP. Then come the SGEs, of which
/// there is always one, or the inline data.
struct Header {
    static constexpr std::uint32_t size_unit = 8;
    std::uint32_t operation : 5 = 0;
    std::uint32_t flags : 11 = 0;
    std::uint32_t has_sges : 2 = 0;
    std::uint32_t size : 7 = 0;
    std::uint32_t reserved : 7 = 0;
    std::uint32_t tag = 0; ///< comes back in the completion of a receive
    std::uint32_t immediate = 0;
    std::uint32_t length = 0;
};

struct Segment {
    std::uint32_t address_high = 0;
    std::uint32_t address_low = 0;
    MemoryKey key{};
    std::uint32_t length = 0;
};

constexpr Segment segment_of(const Sge& sge) {
    return {static_cast<std::uint32_t>(sge.address >> 32), static_cast<std::uint32_t>(sge.address), sge.key,
            sge.length};
}
constexpr Sge sge_of(const Segment& segment) {
    return {std::uint64_t{segment.address_high} << 32 | segment.address_low, segment.length, segment.key};
}

struct DatagramSegment {
    std::uint32_t destination_qp = 0;
    std::uint32_t qkey = 0;
    std::uint32_t address_handle = 0;
    std::uint32_t network = 0; ///< the adapter goes by the handle alone
};

/// A send's entry also stands for the unsignalled requests before it. Statuses have the values of Status.
struct CompletionEntry {
    std::uint32_t slot_or_immediate = 0;
    std::uint32_t length = 0; ///< of a datagram, in the upper half, above the P_Key index
    std::uint16_t qp_number = 0;
    std::uint16_t tag = 0;
    std::uint32_t detail : 24 = 0; ///< a datagram's source QP, or else the status above 16 unused bits
    std::uint32_t datagram_status : 3 = 0;
    std::uint32_t write_with_immediate : 1 = 0;
    std::uint32_t send_with_immediate : 1 = 0;
    std::uint32_t is_receive : 1 = 0;
    std::uint32_t invalidated : 1 = 0;
    std::uint32_t phase : 1 = 0; ///< 1 on the first pass through the ring
};
inline constexpr unsigned status_shift = 16;
inline constexpr unsigned datagram_length_shift = 16;

static_assert(sizeof(CqDoorbell) == 4 && sizeof(Header) == segment_size && sizeof(CompletionEntry) == 16);

} // namespace rnicsim::ocrdma
