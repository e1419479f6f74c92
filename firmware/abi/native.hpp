/// The adapter's own host interface, which exposes the neutral forms directly. docs/drivers/native-interface.md
/// describes it.
#pragma once

#include <rnicsim/abi/commands.hpp>

#include <algorithm>

namespace rnicsim::native {

/// No registry has assigned these: 1234 is the vendor id that emulated devices customarily borrow.
inline constexpr std::uint16_t vendor_id = 0x1234;
inline constexpr std::uint16_t device_id = 0x4791;
inline constexpr std::uint32_t version = 1;

/// Every index is a count of slots, modulo 2^32. Ring sizes are powers of two.
inline constexpr std::uint64_t index_modulus = 1ULL << 32;

/// The driver's part; Capabilities follows. An event ring's record is its producer index, then its consumer index.
struct SharedRegion {
    std::uint32_t driver_version = version;
    std::uint32_t reserved = 0;
    BusAddress command_slot{};
    BusAddress reply_slot{};
    RingSpec async_ring;
    RingSpec notification_ring;
};

/// The command's struct follows it. The reply slot gets a Reply.
struct CommandHeader {
    static constexpr std::uint32_t wants_interrupt = 1;
    std::uint32_t code = 0; ///< from command_codes
    std::uint32_t flags = 0;
};
inline constexpr std::size_t command_slot_size = 256;
/// The room that a driver leaves for a Reply and for Capabilities, which may grow at their ends.
inline constexpr std::size_t reply_slot_size = 512;
inline constexpr std::size_t capabilities_room = 512;

struct CommandCode {
    std::uint32_t code;
    Command kind; ///< only its alternative matters
};

/// Drivers and recordings hold these codes, so none may change or be used again.
inline constexpr auto command_codes = std::to_array<CommandCode>({
    {0, command::QueryPort{}},        {1, command::QueryPkey{}},        {2, command::BindGid{}},
    {3, command::UnbindGid{}},        {4, command::CreateContext{}},    {5, command::DestroyContext{}},
    {6, command::CreatePd{}},         {7, command::DestroyPd{}},        {8, command::CreateMr{}},
    {9, command::ReregisterMr{}},     {10, command::DestroyMr{}},       {11, command::CreateWindow{}},
    {12, command::DestroyWindow{}},   {13, command::CreateCq{}},        {14, command::ResizeCq{}},
    {15, command::DestroyCq{}},       {16, command::CreateSrq{}},       {17, command::ModifySrq{}},
    {18, command::QuerySrq{}},        {19, command::DestroySrq{}},      {20, command::CreateQp{}},
    {21, command::ModifyQp{}},        {22, command::QueryQp{}},         {23, command::DestroyQp{}},
    {24, command::AttachMulticast{}}, {25, command::DetachMulticast{}}, {26, command::CreateAddress{}},
    {27, command::DestroyAddress{}},  {28, command::CreateFlow{}},      {29, command::DestroyFlow{}},
});
static_assert(command_codes.size() == std::variant_size_v<Command>);

inline std::uint32_t code_of(const Command& command) {
    return std::ranges::find(command_codes, command.index(), [](const auto& row) { return row.kind.index(); })->code;
}

enum class DoorbellKind : std::uint8_t { send, receive, shared_receive, arm, arm_solicited };

/// One 8-byte write to the start of a doorbell page.
struct Doorbell {
    static constexpr std::uint32_t kind_shift = 24;
    static constexpr std::uint32_t handle_mask = (1U << kind_shift) - 1;
    std::uint32_t kind_and_handle = 0;
    std::uint32_t index = 0; ///< a work queue's producer index, or a CQ's consumer index
};

inline constexpr std::uint32_t send_slot_size = 64;

/// Then come the operands that the opcode and the QP's type call for, then the SGEs or the inline data.
struct SendHeader {
    std::uint64_t id = 0;
    Opcode opcode{};
    std::uint8_t flags = 0;
    std::uint16_t tail_bytes = 0; ///< of SGEs or inline data
    std::uint32_t immediate = 0;  ///< or the key to invalidate
};
struct RemoteOperands {
    std::uint64_t address = 0;
    MemoryKey key{};
    std::uint32_t reserved = 0;
};
struct AtomicOperands {
    RemoteOperands remote;
    std::uint64_t compare = 0;
    std::uint64_t swap_or_add = 0;
};

enum class Operands : std::uint8_t { none, remote, atomic, datagram, binding };

constexpr Operands operands_of(Opcode opcode, QpType type) {
    switch (opcode) {
    case Opcode::write:
    case Opcode::write_with_immediate:
    case Opcode::read: return Operands::remote;
    case Opcode::compare_swap:
    case Opcode::fetch_add: return Operands::atomic;
    case Opcode::fast_register:
    case Opcode::bind_window: return Operands::binding;
    default: return type == QpType::ud || type == QpType::gsi ? Operands::datagram : Operands::none;
    }
}

constexpr std::uint32_t size_of(Operands operands) {
    constexpr std::array<std::uint32_t, 5> sizes{0, sizeof(RemoteOperands), sizeof(AtomicOperands), sizeof(Datagram),
                                                 sizeof(KeyBinding)};
    return sizes[raw(operands)];
}

/// A descriptor takes whole slots, and may wrap around the end of the ring.
constexpr std::uint32_t send_slots(Operands operands, std::uint32_t tail_bytes) {
    return divide_rounding_up(sizeof(SendHeader) + size_of(operands) + tail_bytes, send_slot_size);
}

/// SGEs follow it, within one slot of the ring's stride.
struct ReceiveHeader {
    std::uint64_t id = 0;
    std::uint32_t sges = 0;
    std::uint32_t reserved = 0;
};

/// A CQ's record is its consumer index.
struct CompletionEntry {
    Completion completion;
    std::uint32_t slot = 0; ///< where the request's descriptor starts: it and all before it are free
    std::array<std::uint8_t, 11> reserved{};
    std::uint8_t phase = 0; ///< 1 on the first pass through the ring, then 0, and so on
};

constexpr std::uint8_t phase_of(std::uint64_t index, std::uint32_t slots) { return (index & slots) == 0 ? 1 : 0; }

static_assert(sizeof(RingSpec) == 40 && sizeof(SharedRegion) == 104 && sizeof(SendHeader) == 16);
static_assert(sizeof(Datagram) == 40 && sizeof(KeyBinding) == 48 && sizeof(CompletionEntry) == 64);
static_assert(sizeof(QpAttributes) == 68 && sizeof(Reply) == 160 && sizeof(command::CreateQp) == 128);
static_assert(sizeof(Reply) <= reply_slot_size && sizeof(Capabilities) <= capabilities_room);

} // namespace rnicsim::native
