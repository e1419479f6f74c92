#include <rnicsim/pcie/msix_base.hpp>

#include <rnicsim/pcie/clocked_msix.hpp>
#include <rnicsim/pcie/msix_controller.hpp>
#include <rnicsim/support/input_error.hpp>
#include <rnicsim/tlm/range_check.hpp>

namespace rnicsim::pcie {

void MsixBase::Parameters::declare(ParameterList& list) {
    list.add("moderation", moderation, {0ns, 1s}, "Shortest gap between two messages of one vector");
    pace.declare(list, "message");
}

std::unique_ptr<MsixBase> MsixBase::make(const char* name, const Parameters& parameters) {
    if (parameters.make_rtl) return std::make_unique<ClockedMsix>(name, parameters);
    return std::make_unique<MsixController>(name, parameters);
}

MsixBase::MsixBase(const sc_core::sc_module_name& name, const Parameters& parameters)
    : MsixBlock(name), table("table", [this](Payload& payload, Time at) { accesses_.push(at, &payload); }),
      writes(
          "writes", [](Payload& payload, Time) { payload.release(); }, Ordering::here),
      parameters_(in_range(parameters)) {
    if (parameters.vectors == 0 || parameters.vectors > most_msix_vectors)
        throw InputError(fmt::format("{}: vectors must be from 1 to {}", this->name(), most_msix_vectors));
}

bool MsixBase::well_formed(const Payload& payload) {
    const unsigned length = payload.get_data_length();
    return (length == 4 || length == 8) && payload.get_address() % length == 0;
}

void MsixBase::diagnose_access(const Payload& payload) const {
    diagnose({"msix-access",
              fmt::format("MSI-X BAR offset {:#x}, {} bytes", payload.get_address(), payload.get_data_length()),
              fmt::format("only aligned accesses of 4 or 8 bytes to the {} table entries, and reads of the "
                          "pending bits at {:#x}, are defined",
                          parameters_.vectors, msix_pending_offset),
              "ignored"});
}

std::string MsixBase::name_of_mask(Vector vector, bool of_function) {
    return of_function ? "MSI-X's function mask" : fmt::format("the mask bit of MSI-X vector {}", raw(vector));
}

void MsixBase::show_control(bool enabled, bool function_masked) {
    enabled_probe_.set(enabled ? 1 : 0);
    function_mask_probe_.set(function_masked ? 1 : 0);
}

void MsixBase::show_reset() {
    mask_bits_.set(masks_ = UINT64_MAX);
    show_pending(0);
    show_control(false, false);
}

void MsixBase::show_masks(const Payload& access) {
    constexpr std::uint64_t entry_bytes = 16;
    const std::uint64_t vector = access.get_address() / entry_bytes;
    const bool ends_entry = (access.get_address() + access.get_data_length()) % entry_bytes == 0;
    if (!access.is_write() || !well_formed(access) || !ends_entry || vector >= parameters_.vectors) return;
    const std::uint64_t masked = access.get_data_ptr()[access.get_data_length() - 4] & 1U;
    masks_ = (masks_ & ~(1ULL << vector)) | masked << vector;
    mask_bits_.set(masks_);
}

void MsixBase::send_message(std::uint32_t vector, std::uint64_t address, std::uint32_t data) {
    const Message message{vector, address, data, resets_};
    pipeline_.timed() ? messages_.push(pipeline_.pass(now()), message) : write(message);
}

void MsixBase::write(const Message& message) {
    if (message.resets != resets_) return;
    ++interrupts_;
    message_.pulse(1, now());
    vector_.set(message.vector);
    log("vector {}: {:#x} to {:#x}", message.vector, message.data, message.address);
    const Buffer buffer = Buffer::copy_of(bytes_of(message.data));
    writes.post(Transaction::make(tlm::TLM_WRITE_COMMAND, message.address, buffer.bytes(), buffer), now());
}

} // namespace rnicsim::pcie
