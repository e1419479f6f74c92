#include <rnicsim/driver/pci.hpp>

#include <algorithm>

namespace rnicsim::driver {
namespace {

constexpr std::uint32_t pci_command = 0x04;
constexpr std::uint32_t pci_first_bar = 0x10;
constexpr std::uint32_t pci_first_capability = 0x34;
constexpr std::uint32_t bar_type_bits = 0xf;
constexpr std::uint32_t bar_64_bit = 1U << 2;
constexpr std::uint32_t bar_prefetchable = 1U << 3;
constexpr std::uint32_t memory_and_bus_master = 0b110;
constexpr std::uint32_t intx_disable = 1U << 10;
constexpr std::uint8_t express_capability_id = 0x10;
constexpr std::uint8_t msix_capability_id = 0x11;

} // namespace

PciFunction::PciFunction(Machine& machine, std::uint32_t base, std::uint32_t ids)
    : machine_(&machine), base_(base), vendor_(ids & 0xffff), device_(ids >> 16) {}

std::vector<PciFunction> PciFunction::enumerate(Machine& machine) {
    std::vector<PciFunction> found;
    for (std::uint32_t slot = 0; slot < 2 * 32; ++slot) {
        const std::uint32_t ids = machine.read_config(slot << 15, 4);
        if (ids != 0xffffffff && ids != 0) found.push_back({machine, slot << 15, ids});
    }
    return found;
}

void PciFunction::enable() {
    disable();
    const auto* high_window = dynamic_cast<const HighMmioWindow*>(machine_);
    std::uint64_t next_low = raw(machine_->mmio_window());
    std::uint64_t next_high = high_window != nullptr ? raw(high_window->high_mmio_window()) : 0;
    const auto writable_bits = [this](std::uint32_t offset) {
        write(offset, 4, 0xffffffff);
        return read(offset, 4);
    };
    for (std::uint32_t index = 0, number = 0; number < bars_.size(); ++index) {
        const std::uint32_t offset = pci_first_bar + 4 * number;
        const std::uint32_t lower = writable_bits(offset);
        const bool is_64_bit = (lower & bar_64_bit) != 0 && number + 1 < bars_.size();
        const std::uint64_t upper = is_64_bit ? writable_bits(offset + 4) : 0;
        Bar& bar = bars_.at(index) = {.number = number};
        number += is_64_bit ? 2 : 1;
        const std::uint64_t address_bits = upper << 32 | (lower & ~bar_type_bits);
        if (address_bits == 0) continue;
        const std::uint64_t size = address_bits & (~address_bits + 1);
        // A bridge has only its prefetchable window above 4 GiB.
        const bool goes_high = high_window != nullptr && is_64_bit && (lower & bar_prefetchable) != 0;
        std::uint64_t& next = goes_high ? next_high : next_low;
        next = round_up(next, size);
        write(offset, 4, static_cast<std::uint32_t>(next));
        if (is_64_bit) write(offset + 4, 4, static_cast<std::uint32_t>(next >> 32));
        bar.address = BusAddress{next};
        next += size;
    }
    write(pci_command, 2, memory_and_bus_master);
}

void PciFunction::disable() {
    if (const std::uint32_t capability = find_capability(msix_capability_id)) write(capability + 2, 2, 0);
    write(pci_command, 2, 0);
}

void PciFunction::disable_intx() { write(pci_command, 2, read(pci_command, 2) | intx_disable); }

std::uint32_t PciFunction::find_capability(std::uint8_t id) {
    std::uint32_t offset = read(pci_first_capability, 1) & 0xfc;
    for (int hops = 0; offset != 0 && hops < 48; ++hops) {
        const std::uint32_t header = read(offset, 2);
        if ((header & 0xff) == id) return offset;
        offset = header >> 8 & 0xfc;
    }
    return 0;
}

bool PciFunction::enable_msix(std::uint32_t vectors) {
    constexpr std::uint32_t msix_enable = 1U << 15;
    const std::uint32_t capability = find_capability(msix_capability_id);
    if (capability == 0 || (read(capability + 2, 2) & 0x7ff) + 1 < vectors) return false;
    const std::uint32_t location = read(capability + 4, 4);
    const auto* holder = std::ranges::find(bars_, std::optional(location & 7), &Bar::number);
    if (holder == bars_.end()) return false;
    const BusAddress table = holder->address + (location & ~7U);
    for (std::uint32_t vector = 0; vector < vectors; ++vector) {
        const Machine::Message message = machine_->message_for(vector);
        machine_->write_mmio(table + 16 * vector, bytes_of(message.address));
        machine_->write_mmio(table + 16 * vector + 8, bytes_of(std::uint64_t{message.data})); // and unmasks
    }
    write(capability + 2, 2, msix_enable);
    return true;
}

void PciFunction::reset() {
    constexpr std::uint32_t initiate_reset = 1U << 15;
    const std::uint32_t control = find_capability(express_capability_id) + 8;
    write(control, 2, read(control, 2) | initiate_reset);
}

} // namespace rnicsim::driver
