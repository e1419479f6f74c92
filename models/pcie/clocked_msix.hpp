#pragma once

#include <rnicsim/pcie/msix_base.hpp>

namespace rnicsim::pcie {

/// The block as RTL: turns calls and transactions into pins and cycles, and back. The clock runs only while there is
/// work.
class ClockedMsix final : public MsixBase {
public:
    /// Throws InputError if there is no RTL, or its clock has no period.
    ClockedMsix(const sc_core::sc_module_name& name, const Parameters& parameters);

    void raise(Vector vector) override;
    std::optional<std::string> mask_holding(Vector vector) const override;
    void set_msix_control(bool enabled, bool function_masked) override;
    void reset_function() override;

private:
    void access_table(Payload& payload) override;
    void start_clock();
    void clock();
    void drive_bus();
    void finish_word(const MsixRtl::Outputs& outputs);

    std::unique_ptr<MsixRtl> rtl_;
    Duration period_{};
    MsixRtl::Inputs inputs_;
    Fifo<Payload*> accesses_;
    std::uint32_t bytes_done_ = 0; ///< of the first access
    std::uint64_t pending_ = 0;
    Time last_edge_{};
    Timer edge_{[this] { clock(); }};
    Counter cycles_{*this, "cycles"};
};

} // namespace rnicsim::pcie
