#include <rnicsim/pcie/clocked_msix.hpp>

#include <rnicsim/support/input_error.hpp>

namespace rnicsim::pcie {

ClockedMsix::ClockedMsix(const sc_core::sc_module_name& name, const Parameters& parameters)
    : MsixBase(name, parameters), rtl_(parameters.make_rtl()), period_(rtl_ ? rtl_->clock_period() : Duration{}) {
    if (period_ <= 0ns) throw InputError("the MSI-X controller needs RTL with a clock period of more than 0");
    const std::int64_t cycles = (parameters.moderation + period_ - Duration{1}) / period_;
    inputs_.moderation_cycles = std::min<std::int64_t>(cycles, UINT32_MAX);
    rtl_->clock({.reset = true});
}

void ClockedMsix::raise(Vector vector) {
    if (raw(vector) >= parameters_.vectors) return;
    inputs_.raise |= 1ULL << raw(vector);
    start_clock();
}

// The table is inside the RTL. But its clock stops only when each pending vector is masked.
std::optional<std::string> ClockedMsix::mask_holding(Vector vector) const {
    if (!inputs_.enabled || edge_.pending() || raw(vector) >= parameters_.vectors || (pending_ >> raw(vector) & 1) == 0)
        return std::nullopt;
    return name_of_mask(vector, inputs_.function_masked);
}

void ClockedMsix::set_msix_control(bool enabled, bool function_masked) {
    show_control(enabled, function_masked);
    inputs_.enabled = enabled;
    inputs_.function_masked = function_masked;
    start_clock();
}

void ClockedMsix::reset_function() {
    drop_messages();
    show_reset();
    inputs_ = {.reset = true, .moderation_cycles = inputs_.moderation_cycles};
    start_clock();
}

void ClockedMsix::access_table(Payload& payload) {
    if (payload.is_read()) std::ranges::fill(data_of(payload), 0);
    if (!well_formed(payload)) {
        diagnose_access(payload);
        return table.finish(payload, now());
    }
    accesses_.push(&payload);
    start_clock();
}

void ClockedMsix::start_clock() {
    const Time next_edge = (now() + period_ - Duration{1}) / period_ * period_;
    edge_.wake_at(std::max(next_edge, last_edge_ + period_));
}

void ClockedMsix::clock() {
    last_edge_ = now();
    ++cycles_;
    drive_bus();
    const MsixRtl::Outputs outputs = rtl_->clock(inputs_);
    // What was raised after a reset was asked for waits until the reset is over.
    if (!std::exchange(inputs_.reset, false)) inputs_.raise = 0;
    if (outputs.busy || inputs_.select || !accesses_.empty() || inputs_.raise != 0) start_clock();

    pending_ = outputs.pending;
    show_pending(pending_);
    if (inputs_.select && outputs.ready) finish_word(outputs);
    if (outputs.message) send_message(outputs.message_vector, outputs.message_address, outputs.message_data);
}

void ClockedMsix::drive_bus() {
    inputs_.select = !accesses_.empty() && !inputs_.reset;
    if (!inputs_.select) return;
    const Payload& payload = *accesses_.front();
    inputs_.write = payload.is_write();
    inputs_.offset = payload.get_address() + bytes_done_;
    inputs_.write_data = load<std::uint32_t>(payload.get_data_ptr() + bytes_done_);
}

void ClockedMsix::finish_word(const MsixRtl::Outputs& outputs) {
    Payload& payload = *accesses_.front();
    if (outputs.undefined) diagnose_access(payload);
    if (!outputs.undefined && payload.is_read()) store(payload.get_data_ptr() + bytes_done_, outputs.read_data);
    bytes_done_ += sizeof(outputs.read_data);
    if (!outputs.undefined && bytes_done_ < payload.get_data_length()) return;
    bytes_done_ = 0;
    table.finish(*accesses_.pop(), now());
}

} // namespace rnicsim::pcie
