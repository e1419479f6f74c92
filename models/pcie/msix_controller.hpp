#pragma once

#include <rnicsim/pcie/msix_base.hpp>

namespace rnicsim::pcie {

/// The block in C++, without a clock.
class MsixController : public MsixBase {
public:
    MsixController(const sc_core::sc_module_name& name, const Parameters& parameters);

    void raise(Vector vector) override;
    std::optional<std::string> mask_holding(Vector vector) const override;
    void set_msix_control(bool enabled, bool function_masked) override;
    void reset_function() override;

private:
    struct Entry {
        std::uint64_t address = 0;
        std::uint32_t data = 0;
        std::uint32_t control = 1; ///< bit 0 masks the vector
    };

    void access_table(Payload& payload) override;
    void send_pending();

    std::vector<Entry> entries_;
    std::vector<Time> quiet_until_;
    std::uint64_t pending_ = 0;
    std::uint32_t next_turn_ = 0;
    bool enabled_ = false;
    bool open_ = false;
    Timer sender_{[this] { send_pending(); }};
};

} // namespace rnicsim::pcie
