#include <rnicsim/pcie/msix_controller.hpp>

#include <rnicsim/pcie/config_space.hpp>

namespace rnicsim::pcie {

void MsixController::Parameters::declare(ParameterList& list) {
    list.add("moderation", moderation, {0ns, 1s}, "Shortest gap between two messages of one vector");
}

MsixController::MsixController(const sc_core::sc_module_name& name, const Parameters& parameters)
    : Module(name), table("table", [this](Payload& payload, Time at, Timing) { requests_.push(at, &payload); }),
      writes("writes", [](Payload& payload, Time) { payload.release(); }), parameters_(parameters) {
    reset();
}

void MsixController::reset() {
    entries_.assign(parameters_.vectors, {});
    quiet_until_.assign(parameters_.vectors, {});
    pending_ = 0;
    open_ = false;
}

void MsixController::set_control(bool enabled, bool function_masked) {
    open_ = enabled && !function_masked;
    if (pending_ != 0) sender_.wake_now();
}

void MsixController::raise(Vector vector) {
    if (raw(vector) >= entries_.size()) return;
    pending_ |= 1ULL << raw(vector);
    pending_bits_.set(pending_ & 0xff);
    sender_.wake_now();
}

void MsixController::send_pending() {
    for (std::uint32_t vector = 0; open_ && vector < entries_.size(); ++vector) {
        const Entry entry = entries_[vector];
        if ((pending_ >> vector & 1) == 0 || (entry.control & 1) != 0) continue;
        if (now() < quiet_until_[vector]) {
            sender_.wake_at(quiet_until_[vector]);
            continue;
        }
        pending_ &= ~(1ULL << vector);
        quiet_until_[vector] = now() + parameters_.moderation;
        ++interrupts_;
        message_.pulse(1, now());
        vector_.set(vector);
        pending_bits_.set(pending_ & 0xff);
        log("vector {}: {:#x} to {:#x}", vector, entry.data, entry.address);
        const Buffer data = Buffer::copy_of(bytes_of(entry.data));
        writes.send(Transaction::make(tlm::TLM_WRITE_COMMAND, entry.address, data.bytes(), data), now());
    }
}

void MsixController::access_table(Payload& payload) {
    const std::uint64_t offset = payload.get_address();
    const Bytes data = data_of(payload);
    const Bytes entries{reinterpret_cast<std::uint8_t*>(entries_.data()), entries_.size() * sizeof(Entry)};
    const bool aligned = (data.size() == 4 || data.size() == 8) && offset % data.size() == 0;
    const bool in_table = offset < entries.size();
    const bool in_pending_bits = offset - msix_pending_offset < sizeof(pending_);

    if (payload.is_read()) std::ranges::fill(data, 0);
    if (!aligned || !(in_table || (in_pending_bits && payload.is_read()))) {
        diagnose({"msix-access", fmt::format("MSI-X BAR offset {:#x}, {} bytes", offset, data.size()),
                  fmt::format("only aligned accesses of 4 or 8 bytes to the {} table entries, and reads of the "
                              "pending bits at {:#x}, are defined",
                              entries_.size(), msix_pending_offset),
                  "ignored"});
    } else if (payload.is_read()) {
        const std::uint8_t* from = in_table ? &entries[offset] : &bytes_of(pending_)[offset - msix_pending_offset];
        std::memcpy(data.data(), from, data.size());
    } else {
        std::memcpy(&entries[offset], data.data(), data.size());
        entries_[offset / sizeof(Entry)].control &= 1;
        if (pending_ != 0) sender_.wake_now();
    }
    table.respond(payload, now(), tlm::TLM_OK_RESPONSE);
}

} // namespace rnicsim::pcie
