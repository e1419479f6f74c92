#pragma once

#include <rnicsim/pcie/config_space.hpp>

namespace rnicsim::interfaces::hca {

/// The vendor-specific capability: a gateway to address spaces inside the adapter. The only one here holds the
/// semaphore that a driver takes before it resets the firmware.
class VendorGateway final : public pcie::VendorCapability {
public:
    std::uint8_t size() const override { return 0x18; }
    std::uint32_t read(std::uint32_t offset) const override;
    void write(std::uint32_t offset, std::uint32_t value) override;
    void reset() override { *this = {}; }

private:
    void transfer(std::uint32_t request);

    std::uint16_t space_ = 0;
    std::uint32_t ticket_ = 1;
    std::uint32_t gateway_owner_ = 0;
    std::uint32_t address_ = 0;
    std::uint32_t data_ = 0;
    std::uint32_t reset_owner_ = 0;
};

} // namespace rnicsim::interfaces::hca
