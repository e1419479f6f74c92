/// The control registers in BAR 1. Their layout is PVRDMA's; the other host interfaces share it.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace rnicsim {

enum class Access : std::uint8_t { read_only, write_only, read_write };

/// Every register is 32 bits wide.
struct Register {
    std::string_view name;
    std::uint32_t offset;
    Access access;
    std::string_view help;
};

inline constexpr std::array control_registers{
    Register{"VERSION", 0x00, Access::read_only, "Device interface version"},
    Register{"DSRLOW", 0x04, Access::write_only, "Shared region address, bits 31:0"},
    Register{"DSRHIGH", 0x08, Access::write_only, "Bits 63:32; a write loads the region and publishes capabilities"},
    Register{"CTL", 0x0c, Access::write_only, "0 activates, 1 unquiesces, 2 resets"},
    Register{"REQUEST", 0x10, Access::write_only, "Writing 0 runs the command in the command slot"},
    Register{"ERR", 0x14, Access::read_only, "The errno of the last DSRHIGH, CTL or REQUEST; a read waits for it"},
    Register{"ICR", 0x18, Access::read_only, "Interrupt causes not signalled by MSI-X, a bit per vector; read clears"},
    Register{"IMR", 0x1c, Access::read_write, "A set bit holds back its vector; all ones after reset"},
    Register{"MACL", 0x20, Access::read_write, "MAC address, bytes 0 to 3"},
    Register{"MACH", 0x24, Access::read_write, "MAC address, bytes 4 and 5"},
};

/// A name that is not in the table does not compile.
consteval std::uint32_t register_offset(std::string_view name) {
    std::size_t index = 0;
    while (control_registers.at(index).name != name) ++index;
    return control_registers.at(index).offset;
}

inline constexpr unsigned register_bar = 1;
inline constexpr unsigned doorbell_bar = 2;

enum class DeviceControl : std::uint32_t { activate, unquiesce, reset };
enum class InterruptCause : std::uint32_t { command, async_event, completion };
inline constexpr std::uint32_t interrupt_vectors = 3;

} // namespace rnicsim
