#pragma once

#include <rnicsim/driver/machine.hpp>

#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace rnicsim::driver {

/// Thrown when setting something up fails. The data path returns its errors instead.
struct DriverError : std::runtime_error {
    DriverError(Error error, const std::string& what);
    Error error;
};

/// Owns zeroed, page-aligned DMA memory.
class HostBuffer {
public:
    HostBuffer() = default;
    HostBuffer(Machine& machine, std::size_t size);
    HostBuffer(HostBuffer&& other) noexcept { *this = std::move(other); }
    HostBuffer& operator=(HostBuffer&& other) noexcept {
        std::swap(machine_, other.machine_);
        std::swap(range_, other.range_);
        return *this;
    }
    ~HostBuffer();

    Bytes bytes() const { return range_.bytes; }
    std::size_t size() const { return range_.bytes.size(); }
    BusAddress address() const { return range_.address; }
    std::vector<BusAddress> pages() const;
    /// Makes the device's writes to this buffer end Machine::idle().
    void watch() const { machine_->watch(address(), size()); }

private:
    Machine* machine_ = nullptr;
    DmaRange range_;
};

/// Owns a two-level directory of any list of pages.
class PageTables {
public:
    PageTables() = default;
    PageTables(Machine& machine, std::span<const BusAddress> pages);

    PageDirectory directory() const { return {memory_.address(), pages_}; }

private:
    HostBuffer memory_;
    std::uint32_t pages_ = 0;
};

} // namespace rnicsim::driver
