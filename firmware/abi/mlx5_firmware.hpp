/// How Linux's mlx5_core reaches the firmware: BAR 0, the command queue and the event queues. The offsets are those of
/// the driver's headers in include/linux/mlx5.
#pragma once

#include <rnicsim/abi/mlx5.hpp>
#include <rnicsim/abi/registers.hpp>

namespace rnicsim::mlx5 {

namespace bar {
inline constexpr std::uint32_t msix_table = 0x2000; ///< the initialization segment comes before it
inline constexpr std::uint32_t msix_pending = 0x3000;
inline constexpr std::uint32_t first_uar = 4; ///< UAR N is the BAR's page N
} // namespace bar

namespace uar {
inline constexpr std::uint32_t eq_arm = 0x40;    ///< the EQ's number, then 24 bits of its consumer index
inline constexpr std::uint32_t eq_update = 0x48; ///< the same, without arming
} // namespace uar

/// The initialization segment's registers, which are big-endian. The rest of it reads as 0.
inline constexpr std::array segment_registers{
    Register{"FW_REV", 0x0000, Access::read_only, "Firmware version: minor, then major"},
    Register{"CMDIF_REV", 0x0004, Access::read_only, "Revision of the command interface, then the subminor version"},
    Register{"CMDQ_ADDR_H", 0x0010, Access::read_write, "Command queue address, bits 63:32"},
    Register{"CMDQ_ADDR_L", 0x0014, Access::read_write, "Bits 31:12; the interface's state; log2 of slots and stride"},
    Register{"CMD_DBELL", 0x0018, Access::write_only, "A bit for each slot that holds a new command"},
    Register{"INITIALIZING", 0x01fc, Access::read_only, "Bit 31 is 0 when ready; bit 30 offers the software reset"},
    Register{"HEALTH_FW_VER", 0x0230, Access::read_only, "Firmware version, in the health buffer"},
    Register{"HEALTH_SEVERITY", 0x0238, Access::read_only, "Bit 31 asks for a reset"},
    Register{"HEALTH_SYNDROME", 0x023c, Access::read_only, "Bits 23:16 are 0 while the device is sound"},
    Register{"TIMER_H", 0x1000, Access::read_only, "Core clock, bits 63:32"},
    Register{"TIMER_L", 0x1004, Access::read_only, "Bits 31:0"},
    Register{"HEALTH_COUNTER", 0x1010, Access::read_only, "Counts while the firmware runs"},
};

consteval std::uint32_t segment_offset(std::string_view name) {
    std::size_t index = 0;
    while (segment_registers.at(index).name != name) ++index;
    return segment_registers.at(index).offset;
}

/// Bits 10:8 of CMDQ_ADDR_L.
enum class InterfaceState : std::uint8_t { full = 0, disabled = 1, software_reset = 7 };

inline constexpr std::uint32_t command_slots = 32;

enum class Delivery : std::uint8_t {
    ok = 0,
    bad_token = 2,
    bad_block_number = 3,
    bad_output_pointer = 4,
    bad_input_pointer = 5,
    bad_input_length = 7,
    bad_output_length = 8,
    bad_type = 0x10,
};

enum class CommandStatus : std::uint8_t {
    ok = 0,
    internal_error = 1,
    bad_opcode = 2,
    bad_parameter = 3,
    bad_system_state = 4,
    bad_resource = 5,
    limit_exceeded = 8,
    bad_resource_state = 9,
    bad_index = 0xa,
    no_resources = 0xf,
    bad_qp_state = 0x10,
    bad_input_length = 0x50,
    bad_output_length = 0x51,
};

/// Holds the first 16 bytes each way. The rest is in chains of MailboxBlock.
struct CommandSlot {
    static constexpr std::uint8_t pcie_transport = 7;
    static constexpr std::uint8_t owned_by_adapter = 1;
    std::uint8_t type = pcie_transport;
    std::array<std::uint8_t, 3> reserved{};
    Big32 input_length;
    Big64 input_mailbox;
    std::array<std::uint8_t, 16> input{};
    std::array<std::uint8_t, 16> output{};
    Big64 output_mailbox;
    Big32 output_length;
    std::uint8_t token = 0;
    std::uint8_t signature = 0;
    std::uint8_t reserved2 = 0;
    std::uint8_t status_and_owner = owned_by_adapter; ///< bits 7:1 are the Delivery
};

struct MailboxBlock {
    static constexpr std::uint32_t alignment = 512;
    std::array<std::uint8_t, 512> data{};
    std::array<std::uint8_t, 48> reserved{};
    Big64 next;
    Big32 number;
    std::uint8_t reserved2 = 0;
    std::uint8_t token = 0;
    std::array<std::uint8_t, 2> signatures{};
};

enum class EventCode : std::uint8_t {
    completion = 0x00,
    communication_established = 0x02,
    send_queue_drained = 0x03,
    cq_error = 0x04,
    queue_fatal = 0x05,
    port_change = 0x09,
    command = 0x0a,
    request_error = 0x10,
    access_error = 0x11,
    srq_error = 0x12,
    last_request_reached = 0x13,
    srq_limit_reached = 0x14,
};

struct EventEntry {
    std::uint8_t reserved = 0;
    EventCode code{};
    std::uint8_t reserved2 = 0;
    std::uint8_t subtype = 0;
    std::array<std::uint8_t, 28> reserved3{};
    std::array<Big32, 7> data{};
    std::array<std::uint8_t, 3> reserved4{};
    std::uint8_t owner = 0;
};

static_assert(sizeof(CommandSlot) == 64 && sizeof(MailboxBlock) == 576 && sizeof(EventEntry) == 64);

} // namespace rnicsim::mlx5
