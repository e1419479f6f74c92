#include <rnicsim/adapter/register_block.hpp>

namespace rnicsim::adapter {
namespace {

/// For the waves: "none", then the table's names.
constexpr auto register_names = [] {
    std::array<std::string_view, control_registers.size() + 1> names{"none"};
    for (std::size_t i = 0; i < control_registers.size(); ++i) names.at(i + 1) = control_registers.at(i).name;
    return names;
}();

} // namespace

RegisterBlock::RegisterBlock(const sc_core::sc_module_name& name, std::uint32_t version, const MacAddress& mac,
                             RegisterTarget& target)
    : Module(name), registers("registers", [this](Payload& payload, Time at, Timing) { arrivals_.push(at, &payload); }),
      version_(version), factory_mac_(mac), target_(target), mac_(mac), arrivals_([this](Payload* payload) {
          waiting_.push(payload);
          serve();
      }),
      accessed_(*this, "register", 4, register_names) {}

void RegisterBlock::reset() {
    mask_interrupts();
    region_low_ = error_ = 0;
    mac_ = factory_mac_;
    if (on_mac_change) on_mac_change(mac_);
    busy_ = false;
    resume_.wake_now();
}

void RegisterBlock::mask_interrupts() {
    causes_ = 0;
    mask_ = ~0U;
    signal_causes();
}

void RegisterBlock::serve() {
    while (!busy_) {
        if (held_write_ != nullptr) registers.respond(*std::exchange(held_write_, nullptr), now());
        if (waiting_.empty()) break;
        access(*waiting_.pop());
    }
    busy_probe_.set(busy_ ? 1 : 0);
}

void RegisterBlock::access(Payload& payload) {
    const std::uint64_t offset = payload.get_address();
    const Bytes data = data_of(payload);
    const bool is_write = payload.is_write();
    const auto* row = std::ranges::find(control_registers, offset, &Register::offset);
    const auto misuse = [&](std::string_view rule, std::string detail) {
        diagnose({rule, fmt::format("{} at offset {:#x}", is_write ? "write" : "read", offset), std::move(detail),
                  is_write ? "ignored" : "read as 0"});
    };
    ++(is_write ? writes_ : reads_);
    payload.set_response_status(tlm::TLM_OK_RESPONSE);
    if (!is_write) std::ranges::fill(data, 0);

    if (row == control_registers.end()) {
        misuse("register-unknown", "there is no register here");
    } else if (data.size() != 4) {
        misuse("register-width", fmt::format("{} is 4 bytes wide, not {}", row->name, data.size()));
    } else if (row->access == (is_write ? Access::read_only : Access::write_only)) {
        misuse("register-direction", fmt::format("{} can only be {}", row->name, is_write ? "read" : "written"));
    } else {
        const std::uint32_t value = is_write ? load<std::uint32_t>(data.data()) : read(row->offset);
        accessed_.pulse(row - control_registers.begin() + 1, now(), 10ns);
        written_.set(is_write ? 1 : 0);
        value_.set(value);
        log("{} {} = {:#x}", is_write ? "write" : "read", row->name, value);
        if (is_write) {
            write(row->offset, value);
        } else {
            store(data.data(), value);
        }
    }
    if (busy_ && offset == register_offset("DSRHIGH")) {
        held_write_ = &payload;
    } else {
        registers.respond(payload, now());
    }
}

std::uint32_t RegisterBlock::read(std::uint32_t offset) {
    switch (offset) {
    case register_offset("VERSION"): return version_;
    case register_offset("ERR"): return error_;
    case register_offset("IMR"): return mask_;
    case register_offset("MACL"): return load<std::uint32_t>(mac_.data());
    case register_offset("MACH"): return load<std::uint16_t>(&mac_[4]);
    default: break;
    }
    const std::uint32_t causes = std::exchange(causes_, 0);
    signal_causes();
    return causes;
}

void RegisterBlock::write(std::uint32_t offset, std::uint32_t value) {
    switch (offset) {
    case register_offset("DSRLOW"): region_low_ = value; break;
    case register_offset("DSRHIGH"):
        target_.load_shared_region(BusAddress{std::uint64_t{value} << 32 | region_low_}, begin_operation());
        break;
    case register_offset("CTL"):
        if (DeviceControl{value} == DeviceControl::reset) mask_interrupts();
        target_.control(DeviceControl{value}, begin_operation());
        break;
    case register_offset("REQUEST"):
        if (value == 0) return target_.run_command(begin_operation());
        error_ = raw(Error::invalid);
        diagnose({"register-value", "REQUEST", fmt::format("{:#x} was written; only 0 runs a command", value),
                  "ERR now reads EINVAL"});
        break;
    case register_offset("IMR"):
        mask_ = value;
        signal_causes();
        break;
    default:
        if (offset == register_offset("MACL")) store(mac_.data(), value);
        if (offset == register_offset("MACH")) store(&mac_[4], static_cast<std::uint16_t>(value));
        if (on_mac_change) on_mac_change(mac_);
    }
}

RegisterTarget::Done RegisterBlock::begin_operation() {
    busy_ = true;
    return [this](Error error) {
        error_ = raw(error);
        busy_ = false;
        resume_.wake_now();
    };
}

void RegisterBlock::interrupt(InterruptCause cause) {
    causes_ |= 1U << raw(cause);
    signal_causes();
}

void RegisterBlock::signal_causes() {
    for (std::uint32_t cause = 0; cause < interrupt_vectors; ++cause) {
        const bool open = ((causes_ & ~mask_) >> cause & 1) != 0;
        if (open && send_message && send_message(InterruptCause{cause})) causes_ &= ~(1U << cause);
    }
    if (!set_legacy_interrupt) return;
    if ((causes_ & ~mask_) == 0) return set_legacy_interrupt(false);
    dma.fence([this](Transaction&) {
        if ((causes_ & ~mask_) == 0) return;
        ++legacy_interrupts_;
        set_legacy_interrupt(true);
    });
}

} // namespace rnicsim::adapter
