#include <rnicsim/interfaces/mailbox/register_file.hpp>

#include <rnicsim/support/input_error.hpp>

namespace rnicsim::interfaces {
namespace {

std::vector<Register> register_rows(const std::vector<ExtraRegister>& extras) {
    std::vector<Register> rows(control_registers.begin(), control_registers.end());
    for (const ExtraRegister& extra : extras) rows.push_back({extra.name, extra.offset, extra.access, {}});
    return rows;
}

std::vector<std::string_view> register_probe_names(const std::vector<Register>& rows) {
    std::vector<std::string_view> names{"none"};
    std::ranges::transform(rows, std::back_inserter(names), &Register::name);
    return names;
}

} // namespace

RegisterFile::RegisterFile(const sc_core::sc_module_name& name, Parameters parameters)
    : RegisterBlock(name),
      registers(
          "registers", [this](Payload& payload, Time at) { arrivals_.push(pipeline_.pass(at), &payload); },
          parameters.posted_writes),
      parameters_(std::move(parameters)), rows_(register_rows(parameters_.extras)),
      probe_names_(register_probe_names(rows_)) {
    check_extras();
}

void RegisterFile::check_extras() const {
    for (const ExtraRegister& row : parameters_.extras) {
        const auto require = [&row](bool holds, std::string_view complaint) {
            if (!holds) throw InputError(fmt::format("the register {} {}", row.name, complaint));
        };
        require(row.offset % 4 == 0 && row.offset < parameters_.bar_size, "must lie at a multiple of 4 within its BAR");
        require(std::ranges::count(rows_, row.offset, &Register::offset) == 1, "has the offset of another");
        require(std::ranges::count(rows_, row.name, &Register::name) == 1, "has the name of another");
        require(!row.name.empty() &&
                    std::ranges::all_of(
                        row.name, [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; }),
                "needs a name of letters, digits and underscores");
        require(static_cast<bool>(row.read) == (row.access != Access::write_only) &&
                    static_cast<bool>(row.write) == (row.access != Access::read_only),
                "needs a function for each way in which it can be accessed, and no other");
    }
}

void RegisterFile::reset_function() {
    mask_interrupts();
    region_low_ = error_ = 0;
    mac_ = parameters_.mac;
    operations->set_mac(mac_);
    busy_ = false;
    resume_.wake_now();
}

void RegisterFile::mask_interrupts() {
    dma.cancel(this);
    causes_ = 0;
    mask_ = ~0U;
    uses_intx_ = polls_answers_ = answer_untold_ = false;
    signal_causes();
}

void RegisterFile::serve() {
    while (!busy_) {
        if (held_write_ != nullptr) registers.finish(*std::exchange(held_write_, nullptr), now());
        if (waiting_.empty()) break;
        const auto [payload, came] = waiting_.pop();
        access(*payload, std::max(came, now()));
    }
    busy_probe_.set(busy_ ? 1 : 0);
}

void RegisterFile::access(Payload& payload, Time at) {
    const std::uint64_t offset = payload.get_address();
    const Bytes data = data_of(payload);
    const bool is_write = payload.is_write();
    const auto row = std::ranges::find(rows_, offset, &Register::offset);
    const auto misuse = [&](std::string_view rule, std::string detail) {
        diagnose({rule, fmt::format("{} at offset {:#x}", is_write ? "write" : "read", offset), std::move(detail),
                  is_write ? "ignored" : "read as 0"});
    };
    ++(is_write ? writes_ : reads_);
    if (!is_write) std::ranges::fill(data, 0);

    if (row == rows_.end()) {
        misuse("register-unknown", "there is no register here");
    } else if (data.size() != 4) {
        misuse("register-width", fmt::format("{} is 4 bytes wide, not {}", row->name, data.size()));
    } else if (row->access == (is_write ? Access::read_only : Access::write_only)) {
        misuse("register-direction", fmt::format("{} can only be {}", row->name, is_write ? "read" : "written"));
    } else {
        const std::uint32_t value = is_write ? load<std::uint32_t>(data.data()) : read(row - rows_.begin());
        accessed_.pulse(row - rows_.begin() + 1, now(), 10ns);
        written_.set(is_write ? 1 : 0);
        value_.set(value);
        log("{} {} = {:#x}", is_write ? "write" : "read", row->name, value);
        if (is_write) {
            write(row - rows_.begin(), value);
        } else {
            store(data.data(), value);
        }
    }
    if (busy_ && offset == register_offset("DSRHIGH")) {
        held_write_ = &payload;
    } else {
        registers.finish(payload, at);
    }
}

std::uint32_t RegisterFile::read(std::size_t row) {
    if (row >= control_registers.size()) return parameters_.extras[row - control_registers.size()].read();
    switch (rows_[row].offset) {
    case register_offset("VERSION"): return parameters_.version;
    case register_offset("ERR"): answer_untold_ = false; return error_;
    case register_offset("IMR"): return mask_;
    case register_offset("MACL"): return load<std::uint32_t>(mac_.data());
    case register_offset("MACH"): return load<std::uint16_t>(&mac_[4]);
    default: break;
    }
    const std::uint32_t causes = std::exchange(causes_, 0);
    signal_causes();
    return causes;
}

void RegisterFile::write(std::size_t row, std::uint32_t value) {
    if (row >= control_registers.size()) return parameters_.extras[row - control_registers.size()].write(value);
    const std::uint32_t offset = rows_[row].offset;
    switch (offset) {
    case register_offset("DSRLOW"): region_low_ = value; break;
    case register_offset("DSRHIGH"):
        operations->load_shared_region(BusAddress{std::uint64_t{value} << 32 | region_low_}, begin_operation());
        break;
    case register_offset("CTL"):
        if (DeviceControl{value} == DeviceControl::reset) mask_interrupts();
        operations->control(DeviceControl{value}, begin_operation());
        break;
    case register_offset("REQUEST"):
        polls_answers_ = polls_answers_ || mask_holding(InterruptCause::command);
        answer_untold_ = value == 0;
        if (value == 0) return operations->run_command(begin_operation());
        error_ = raw(Error::invalid);
        diagnose({"register-value", "REQUEST", fmt::format("{:#x} was written; only 0 runs a command", value),
                  "ERR now reads EINVAL"});
        break;
    case register_offset("IMR"):
        mask_ = value;
        if (value != ~0U) uses_intx_ = !function->msix_enabled();
        signal_causes();
        break;
    default:
        if (offset == register_offset("MACL")) store(mac_.data(), value);
        if (offset == register_offset("MACH")) store(&mac_[4], static_cast<std::uint16_t>(value));
        operations->set_mac(mac_);
    }
}

OperationIf::Done RegisterFile::begin_operation() {
    busy_ = true;
    return [this](Error error) {
        error_ = raw(error);
        busy_ = false;
        resume_.wake_now();
    };
}

void RegisterFile::interrupt(InterruptCause cause) {
    const std::uint32_t bit = 1U << raw(cause);
    if (cause == InterruptCause::command) answer_untold_ = false;
    if (function->msix_enabled()) return add_causes(bit);
    // Neither the line nor a read of ICR is ordered behind DMA, so a cause shows only when its writes have landed.
    dma.fence([this, bit](Transaction&) { add_causes(bit); }, this);
}

std::optional<std::string> RegisterFile::mask_holding(InterruptCause cause) const {
    if (cause == InterruptCause::command && polls_answers_) return std::nullopt;
    if (((causes_ & mask_) >> raw(cause) & 1) != 0 && (uses_intx_ || function->msix_enabled()))
        return fmt::format("bit {} of IMR, which is {:#x}", raw(cause), mask_);
    return msix->mask_holding(pcie::Vector{raw(cause)});
}

std::optional<std::string_view> RegisterFile::unread_answer() const {
    if (busy_) return std::nullopt;
    if (answer_untold_) return "ERR";
    if (uses_intx_ && ((causes_ & ~mask_) >> raw(InterruptCause::command) & 1) != 0) return "ICR";
    return std::nullopt;
}

void RegisterFile::add_causes(std::uint32_t bits) {
    causes_ |= bits;
    signal_causes();
}

void RegisterFile::signal_causes() {
    for (std::uint32_t cause = 0; cause < interrupt_vectors && function->msix_enabled(); ++cause) {
        if (((causes_ & ~mask_) >> cause & 1) == 0) continue;
        msix->raise(pcie::Vector{cause});
        causes_ &= ~(1U << cause);
    }
    mask_probe_.set(mask_);
    causes_probe_.set(causes_);
    const bool pending = (causes_ & ~mask_) != 0;
    if (!std::exchange(legacy_pending_, pending) && pending) ++legacy_interrupts_;
    function->set_legacy_interrupt(pending);
}

} // namespace rnicsim::interfaces
