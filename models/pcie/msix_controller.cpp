#include <rnicsim/pcie/msix_controller.hpp>

#include <rnicsim/pcie/clocked_msix.hpp>
#include <rnicsim/pcie/config_space.hpp>

namespace rnicsim::pcie {

void MsixBlock::Parameters::declare(ParameterList& list) {
    list.add("moderation", moderation, {0ns, 1s}, "Shortest gap between two messages of one vector");
}

std::unique_ptr<MsixBlock> MsixBlock::make(const char* name, const Parameters& parameters) {
    if (parameters.make_rtl) return std::make_unique<ClockedMsix>(name, parameters);
    return std::make_unique<MsixController>(name, parameters);
}

MsixBlock::MsixBlock(const sc_core::sc_module_name& name, const Parameters& parameters)
    : Module(name), table("table", [this](Payload& payload, Time at, Timing) { requests_.push(at, &payload); }),
      writes("writes", [](Payload& payload, Time) { payload.release(); }), parameters_(parameters) {}

bool MsixBlock::well_formed(const Payload& payload) {
    const unsigned length = payload.get_data_length();
    return (length == 4 || length == 8) && payload.get_address() % length == 0;
}

void MsixBlock::diagnose_access(const Payload& payload) const {
    diagnose({"msix-access",
              fmt::format("MSI-X BAR offset {:#x}, {} bytes", payload.get_address(), payload.get_data_length()),
              fmt::format("only aligned accesses of 4 or 8 bytes to the {} table entries, and reads of the "
                          "pending bits at {:#x}, are defined",
                          parameters_.vectors, msix_pending_offset),
              "ignored"});
}

void MsixBlock::send_message(std::uint32_t vector, std::uint64_t address, std::uint32_t data) {
    ++interrupts_;
    message_.pulse(1, now());
    vector_.set(vector);
    log("vector {}: {:#x} to {:#x}", vector, data, address);
    const Buffer buffer = Buffer::copy_of(bytes_of(data));
    writes.send(Transaction::make(tlm::TLM_WRITE_COMMAND, address, buffer.bytes(), buffer), now());
}

MsixController::MsixController(const sc_core::sc_module_name& name, const Parameters& parameters)
    : MsixBlock(name, parameters) {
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
    show_pending(pending_);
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
    table.respond(payload, now(), tlm::TLM_OK_RESPONSE);
}

} // namespace rnicsim::pcie
