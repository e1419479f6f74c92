/// VMware's paravirtual RDMA device: its shared region, rings, descriptors and doorbells. The layouts are those that
/// Linux's vmw_pvrdma driver and rdma-core's provider use.
#pragma once

#include <rnicsim/abi/commands.hpp>

#include <algorithm>

namespace rnicsim::pvrdma {

inline constexpr std::uint16_t vendor_id = 0x15ad;
inline constexpr std::uint16_t device_id = 0x0820;

inline constexpr std::uint32_t first_version = 17; ///< RoCEv1 only
inline constexpr std::uint32_t wide_frame_version = 19;
inline constexpr std::uint32_t qp_handle_version = 20;

inline constexpr std::uint8_t gid_roce_v1 = 1;
inline constexpr std::uint8_t gid_roce_v2 = 2;
inline constexpr std::uint32_t max_directory_pages = 512 * 512;

struct DeviceCaps {
    std::uint64_t firmware_version;
    std::uint64_t node_guid; ///< big-endian, like the next
    std::uint64_t system_image_guid;
    std::uint64_t max_mr_size;
    std::uint64_t page_sizes;
    std::array<std::uint32_t, 6> extended_atomics;
    std::uint32_t vendor, part, hardware_version;
    std::uint32_t max_qp, max_qp_requests, flags, max_sge, max_read_sge;
    std::uint32_t max_cq, max_cq_entries, max_mr, max_pd;
    std::uint32_t max_reads_incoming, max_ee_reads_incoming, max_reads_in_total, max_reads_outgoing;
    std::array<std::uint32_t, 9> not_offered; ///< EE contexts, windows, raw QPs, multicast
    std::uint32_t max_ah, max_fmr, max_fmr_maps;
    std::uint32_t max_srq, max_srq_requests, max_srq_sge;
    std::uint32_t doorbell_pages, gid_table_size;
    std::uint16_t max_pkeys;
    std::uint8_t ack_delay, ports, mode, atomic_operations, memory_extensions, gid_types;
    std::uint32_t max_fast_register_pages;
};
static_assert(sizeof(DeviceCaps) == 208);

struct RingPages {
    std::uint32_t pages; ///< with the state page
    std::uint32_t reserved;
    BusAddress directory;
};

/// The driver's part; DeviceCaps follows.
struct SharedRegion {
    std::uint32_t driver_version;
    std::uint32_t reserved;
    std::uint64_t guest_system;
    BusAddress command_slot;
    BusAddress reply_slot;
    RingPages async_ring;
    RingPages notification_ring;
    std::uint64_t kernel_doorbell_frame; ///< 32 bits before version 19
};
static_assert(sizeof(SharedRegion) == 72);

/// Indices run modulo twice the ring's size. A ring's first page starts with two pairs: the send queue's, then the
/// pair of every other kind of ring.
struct RingIndices {
    std::uint32_t producer;
    std::uint32_t consumer;
};
inline constexpr std::uint32_t send_indices_offset = 0;
inline constexpr std::uint32_t other_indices_offset = sizeof(RingIndices);

/// The driver masks an event ring's indices as if its size were a power of two, and so uses only this many slots.
constexpr std::uint32_t usable_event_slots(std::uint32_t pages, std::uint32_t stride) {
    const std::uint64_t slots = pages < 2 ? 0 : (pages - 1) * page_size / stride;
    return static_cast<std::uint32_t>(slots & (~slots + 1));
}

namespace doorbell {
inline constexpr std::uint32_t handle_mask = 0xffffff;
inline constexpr std::uint32_t qp_offset = 0, qp_send = 1U << 30, qp_receive = 1U << 31;
inline constexpr std::uint32_t cq_offset = 4, cq_arm_solicited = 1U << 29, cq_arm = 1U << 30, cq_poll = 1U << 31;
inline constexpr std::uint32_t srq_offset = 8, srq_receive = 1U << 30;
} // namespace doorbell

/// Opcodes 0 to 6 are the neutral ones. The others are the kernel's alone: the provider sends other verbs under them.
inline constexpr std::array<std::pair<Opcode, std::uint32_t>, 3> kernel_opcodes{
    {{Opcode::send_with_invalidate, 8}, {Opcode::local_invalidate, 10}, {Opcode::fast_register, 11}}};

struct RemoteAccess {
    std::uint64_t address;
    MemoryKey key;
};
struct AtomicAccess {
    std::uint64_t address;
    std::uint64_t compare_or_add;
    std::uint64_t swap;
    MemoryKey key;
};
struct FastRegistration {
    std::uint64_t address;
    BusAddress directory;
    std::uint32_t page_shift, pages, length, access;
    MemoryKey key;
};
struct DatagramAddress {
    QpNumber qp;
    std::uint32_t qkey;
    std::uint32_t port_and_pd;
    std::uint32_t level_class_flow; ///< service level << 28 | traffic class << 20 | flow label
    Gid destination;
    std::uint8_t path_bits, source_gid_index, rate, hop_limit;
    MacAddress destination_mac;
};

/// SGEs follow it, as they follow a ReceiveHeader.
struct SendHeader {
    std::uint64_t id;
    std::uint32_t sges;
    std::uint32_t unused_length;
    std::uint32_t opcode;
    std::uint32_t flags;
    std::uint32_t immediate; ///< big-endian; or the key to invalidate, little-endian
    std::uint32_t reserved;
    std::array<std::uint8_t, 48> operands; ///< one of the four structs above
};
static_assert(sizeof(SendHeader) == 80);

struct ReceiveHeader {
    std::uint64_t id;
    std::uint32_t sges;
    std::uint32_t unused_length;
};

/// No command carries a stride: both sides work it out from the SGE count.
constexpr std::uint32_t send_stride(std::uint32_t sges) {
    return std::bit_ceil<std::uint32_t>(sizeof(SendHeader) + std::min(sges, 4096U) * sizeof(Sge));
}
constexpr std::uint32_t receive_stride(std::uint32_t sges) {
    return std::bit_ceil<std::uint32_t>(sizeof(ReceiveHeader) + std::min(sges, 4096U) * sizeof(Sge));
}

struct CompletionEntry {
    std::uint64_t id;
    std::uint64_t qp; ///< the handle
    std::uint32_t opcode, status, length;
    std::uint32_t immediate; ///< as in SendHeader
    QpNumber source_qp;
    std::uint32_t flags, vendor_error;
    std::uint16_t pkey_index, source_lid;
    std::uint8_t service_level, path_bits, port;
    MacAddress source_mac;
    NetworkType network;
    std::array<std::uint8_t, 6> reserved;
};
static_assert(sizeof(CompletionEntry) == 64);

/// The lowest three of completion_flags mean the same in an entry.
inline constexpr std::uint32_t has_network_type = 1U << 6;

/// Several requests share a code; the first one listed stands for them.
inline constexpr std::array<std::pair<Opcode, std::uint32_t>, 12> completion_opcodes{{
    {Opcode::send, 0},
    {Opcode::write, 1},
    {Opcode::read, 2},
    {Opcode::receive, 128},
    {Opcode::compare_swap, 3},
    {Opcode::fetch_add, 4},
    {Opcode::local_invalidate, 7},
    {Opcode::fast_register, 8},
    {Opcode::receive_write_with_immediate, 129},
    {Opcode::send_with_immediate, 0},
    {Opcode::send_with_invalidate, 0},
    {Opcode::write_with_immediate, 1},
}};

} // namespace rnicsim::pvrdma
