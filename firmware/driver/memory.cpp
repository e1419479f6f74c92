#include <rnicsim/driver/memory.hpp>

#include <rnicsim/abi/names.hpp>

#include <algorithm>

namespace rnicsim::driver {

DriverError::DriverError(Error error, const std::string& what)
    : std::runtime_error(what + " (" + std::string(name_of(error)) + ")"), error(error) {}

HostBuffer::HostBuffer(Machine& machine, std::size_t size) : range_(machine.allocate(std::max<std::size_t>(size, 1))) {
    if (range_.bytes.empty()) {
        throw DriverError(Error::no_resources, "the host has no room for " + std::to_string(size) + " more bytes");
    }
    machine_ = &machine;
    range_.bytes = range_.bytes.first(std::max<std::size_t>(size, 1));
}

HostBuffer::~HostBuffer() {
    if (machine_ != nullptr) machine_->free(range_);
}

std::vector<BusAddress> HostBuffer::pages() const {
    std::vector<BusAddress> list(divide_rounding_up(size(), page_size));
    for (std::size_t page = 0; page < list.size(); ++page) list[page] = address() + page * page_size;
    return list;
}

PageTables::PageTables(Machine& machine, std::span<const BusAddress> pages)
    : pages_(static_cast<std::uint32_t>(pages.size())) {
    // The directory comes first and the tables follow it, so together they are the list itself.
    const std::uint64_t tables = divide_rounding_up(pages.size(), pages_per_table);
    const std::uint64_t directory_size = round_up(tables * sizeof(BusAddress), page_size);
    memory_ = HostBuffer(machine, directory_size + tables * page_size);
    for (std::uint64_t table = 0; table < tables; ++table) {
        store(&memory_.bytes()[table * sizeof(BusAddress)], memory_.address() + directory_size + table * page_size);
    }
    if (!pages.empty()) std::memcpy(&memory_.bytes()[directory_size], pages.data(), pages.size_bytes());
}

} // namespace rnicsim::driver
