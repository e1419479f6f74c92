#include <rnicsim/pcie/msix_controller.hpp>

namespace rnicsim::pcie {

MsixController::MsixController(const sc_core::sc_module_name& name, const Parameters& parameters)
    : MsixBase(name, parameters), entries_(parameters.vectors), quiet_until_(parameters.vectors) {}

void MsixController::reset_function() {
    entries_.assign(parameters_.vectors, {});
    quiet_until_.assign(parameters_.vectors, {});
    pending_ = 0;
    drop_messages();
    show_reset();
    enabled_ = open_ = false;
}

void MsixController::set_msix_control(bool enabled, bool function_masked) {
    show_control(enabled, function_masked);
    enabled_ = enabled;
    open_ = enabled && !function_masked;
    if (pending_ != 0) sender_.wake_now();
}

void MsixController::raise(Vector vector) {
    if (raw(vector) >= entries_.size()) return;
    pending_ |= 1ULL << raw(vector);
    show_pending(pending_);
    sender_.wake_now();
}

std::optional<std::string> MsixController::mask_holding(Vector vector) const {
    if (!enabled_ || raw(vector) >= entries_.size() || (pending_ >> raw(vector) & 1) == 0) return std::nullopt;
    if (open_ && (entries_[raw(vector)].control & 1) == 0) return std::nullopt;
    return name_of_mask(vector, !open_);
}

void MsixController::send_pending() {
    // In turns, so that at the block's full rate no vector keeps another out.
    const std::size_t first = parameters_.pace.item_time != 0ns ? next_turn_ : 0;
    for (std::size_t i = 0; open_ && i < entries_.size(); ++i) {
        const auto vector = static_cast<std::uint32_t>((first + i) % entries_.size());
        const Entry entry = entries_[vector];
        if ((pending_ >> vector & 1) == 0 || (entry.control & 1) != 0) continue;
        if (const Time earliest = std::max(quiet_until_[vector], free_at()); now() < earliest) {
            sender_.wake_at(earliest);
            continue;
        }
        pending_ &= ~(1ULL << vector);
        quiet_until_[vector] = now() + parameters_.moderation;
        next_turn_ = vector + 1;
        show_pending(pending_);
        send_message(vector, entry.address, entry.data);
    }
}

void MsixController::access_table(Payload& payload) {
    const std::uint64_t offset = payload.get_address();
    const Bytes data = data_of(payload);
    const Bytes entries{reinterpret_cast<std::uint8_t*>(entries_.data()), entries_.size() * sizeof(Entry)};

    const bool in_table = offset < entries.size();
    const bool in_pending_bits = offset - msix_pending_offset < sizeof(pending_);

    if (payload.is_read()) std::ranges::fill(data, 0);
    if (!well_formed(payload) || !(in_table || (in_pending_bits && payload.is_read()))) {
        diagnose_access(payload);
    } else if (payload.is_read()) {
        const std::uint8_t* from = in_table ? &entries[offset] : &bytes_of(pending_)[offset - msix_pending_offset];
        std::memcpy(data.data(), from, data.size());
    } else {
        std::memcpy(&entries[offset], data.data(), data.size());
        entries_[offset / sizeof(Entry)].control &= 1;
        if (pending_ != 0) sender_.wake_now();
    }
    table.finish(payload, now());
}

} // namespace rnicsim::pcie
