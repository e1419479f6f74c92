#include <rnicsim/interfaces/mlx5/control/init_segment.hpp>

namespace rnicsim::interfaces::hca {
namespace {

using mlx5::InterfaceState;
using mlx5::segment_offset;
using mlx5::segment_registers;

// ConnectX-5's firmware has the major version 16.
constexpr std::uint32_t firmware_major = 16, firmware_minor = 35, firmware_subminor = 1;
constexpr std::uint32_t command_interface_revision = 5;
constexpr std::uint32_t queue_geometry = 0x56; ///< 2^5 slots of 2^6 bytes
constexpr std::uint32_t offers_reset = 1U << 30;
constexpr std::uint32_t asks_for_reset = 1U << 31;
constexpr std::uint32_t critical_severity = 2U << 24;
constexpr std::uint32_t hardware_fatal_syndrome = 0x0b << 16;

constexpr auto segment_probe_names = [] {
    std::array<std::string_view, segment_registers.size() + 1> names{"none"};
    std::ranges::transform(segment_registers, names.begin() + 1, &Register::name);
    return names;
}();

} // namespace

InitSegment::InitSegment(const sc_core::sc_module_name& name, const Pace& pace, bool posted_writes)
    : Module(name),
      registers(
          "registers", [this](Payload& payload, Time at) { arrivals_.push(pipeline_.pass(at), &payload); },
          posted_writes),
      pipeline_(*this, pace), accessed_(*this, "register", 4, segment_probe_names) {}

void InitSegment::fail() {
    if (failed_at_) return;
    failed_at_ = now();
    log("fatal error: the health buffer asks for a reset");
    commands->halt();
}

void InitSegment::reset_function() {
    state_ = InterfaceState::disabled;
    failed_at_.reset();
    queue_high_ = queue_low_ = 0;
    commands->reset();
}

void InitSegment::access(Payload& payload) {
    const auto offset = static_cast<std::uint32_t>(payload.get_address());
    const Bytes data = data_of(payload);
    const bool is_write = payload.is_write();
    const auto* row = std::ranges::find(segment_registers, offset & ~3U, &Register::offset);
    const bool is_known = row != segment_registers.end();
    const auto misuse = [&](std::string_view rule, std::string detail) {
        diagnose({rule, fmt::format("{} at offset {:#x}", is_write ? "write" : "read", offset), std::move(detail),
                  is_write ? "ignored" : "read as 0"});
    };

    ++(is_write ? writes_ : reads_);
    if (!is_write) std::ranges::fill(data, 0);
    if (is_write && !is_known) {
        misuse("register-unknown", "there is no register here");
    } else if (is_known && row->access == (is_write ? Access::read_only : Access::write_only)) {
        misuse("register-direction", fmt::format("{} can only be {}", row->name, is_write ? "read" : "written"));
    } else if (offset % 4 + data.size() > 4 || (is_write && data.size() != 4)) {
        misuse("register-width", fmt::format("registers here are 4 bytes wide, not {}", data.size()));
    } else if (is_known) {
        const mlx5::Big32 value = is_write ? load<mlx5::Big32>(data.data()) : mlx5::Big32(read(row->offset));
        accessed_.pulse(row - segment_registers.begin() + 1, now(), 10ns);
        written_.set(is_write ? 1 : 0);
        value_.set(value);
        log("{} {} = {:#x}", is_write ? "write" : "read", row->name, +value);
        if (is_write) {
            write(offset, value);
        } else {
            std::ranges::copy(bytes_of(value).subspan(offset % 4, data.size()), data.begin());
        }
    }
    registers.finish(payload, now());
}

std::uint32_t InitSegment::read(std::uint32_t offset) const {
    const auto clock = static_cast<std::uint64_t>(now() / mlx5::clock_period);
    switch (offset) {
    case segment_offset("FW_REV"): return firmware_minor << 16 | firmware_major;
    case segment_offset("CMDIF_REV"): return command_interface_revision << 16 | firmware_subminor;
    case segment_offset("CMDQ_ADDR_H"): return queue_high_;
    case segment_offset("CMDQ_ADDR_L"): return queue_low_ | raw(state_) << 8 | queue_geometry;
    case segment_offset("INITIALIZING"): return offers_reset;
    case segment_offset("HEALTH_FW_VER"): return firmware_major << 24 | firmware_minor << 16 | firmware_subminor;
    case segment_offset("HEALTH_SEVERITY"): return failed_at_ ? asks_for_reset | critical_severity : 0;
    case segment_offset("HEALTH_SYNDROME"): return failed_at_ ? hardware_fatal_syndrome : 0;
    case segment_offset("TIMER_H"): return clock >> 32;
    case segment_offset("TIMER_L"): return static_cast<std::uint32_t>(clock);
    default: return static_cast<std::uint32_t>(failed_at_.value_or(now()) / 1us) & mlx5::number_mask;
    }
}

void InitSegment::write(std::uint32_t offset, std::uint32_t value) {
    if (offset == segment_offset("CMDQ_ADDR_H")) {
        queue_high_ = value;
    } else if (offset == segment_offset("CMDQ_ADDR_L")) {
        set_state(value);
    } else if (running()) {
        commands->ring(value);
    } else if (!failed_at_) {
        diagnose({"region-not-loaded", "CMD_DBELL", "the command queue's address has not been set", "ignored"});
    }
}

void InitSegment::set_state(std::uint32_t value) {
    const InterfaceState wanted{static_cast<std::uint8_t>(value >> 8 & 7)};
    if (wanted == InterfaceState::software_reset || wanted == InterfaceState::disabled) return reset_function();
    if (wanted != InterfaceState::full) {
        return diagnose(
            {"register-value", "CMDQ_ADDR_L", fmt::format("the interface has no state {}", raw(wanted)), "ignored"});
    }
    if (failed_at_) return;
    state_ = wanted;
    queue_low_ = value & ~(page_size - 1);
    commands->start(BusAddress{std::uint64_t{queue_high_} << 32 | queue_low_});
}

} // namespace rnicsim::interfaces::hca
