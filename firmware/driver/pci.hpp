#pragma once

#include <rnicsim/driver/machine.hpp>

#include <vector>

namespace rnicsim::driver {

/// A Machine that is also this has 64-bit BARs placed above 4 GiB. On any other, they go into mmio_window() too.
class HighMmioWindow {
public:
    virtual ~HighMmioWindow() = default;
    virtual BusAddress high_mmio_window() const = 0;
};

/// One function on the bus, and what an operating system's PCI layer does for its driver.
class PciFunction {
public:
    /// Every function 0 on the first two buses.
    static std::vector<PciFunction> enumerate(Machine& machine);

    std::uint16_t vendor() const { return vendor_; }
    std::uint16_t device() const { return device_; }
    /// A 64-bit BAR counts as one, so `index` is the same whatever their widths.
    BusAddress bar(unsigned index) const { return bars_.at(index).address; }

    /// Sizes and places the memory BARs, then turns on memory decoding and bus mastering.
    void enable();
    void disable();
    /// Programs and unmasks the first `vectors` table entries. False if the function has too few.
    bool enable_msix(std::uint32_t vectors);
    void disable_intx();
    void reset();

private:
    struct Bar {
        BusAddress address{};
        std::optional<std::uint32_t> number; ///< of its first register, by which capabilities name it
    };

    PciFunction(Machine& machine, std::uint32_t base, std::uint32_t ids);
    std::uint32_t read(std::uint32_t offset, unsigned size) { return machine_->read_config(base_ + offset, size); }
    void write(std::uint32_t offset, unsigned size, std::uint32_t value) {
        machine_->write_config(base_ + offset, size, value);
    }
    /// 0 if there is none.
    std::uint32_t find_capability(std::uint8_t id);

    Machine* machine_;
    std::uint32_t base_;
    std::uint16_t vendor_;
    std::uint16_t device_;
    std::array<Bar, 6> bars_{};
};

} // namespace rnicsim::driver
