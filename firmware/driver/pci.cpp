#include <rnicsim/driver/pci.hpp>

namespace rnicsim::driver {
namespace {

constexpr std::uint32_t pci_command = 0x04;
constexpr std::uint32_t pci_first_bar = 0x10;
constexpr std::uint32_t pci_first_capability = 0x34;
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
    std::uint64_t next = raw(machine_->mmio_window());
    for (std::uint32_t index = 0; index < bars_.size(); ++index) {
        const std::uint32_t offset = pci_first_bar + 4 * index;
        write(offset, 4, 0xffffffff);
        const std::uint32_t size = ~(read(offset, 4) & ~0xfU) + 1;
        if (size == 0) continue;
        next = round_up(next, size);
        write(offset, 4, static_cast<std::uint32_t>(next));
        bars_.at(index) = BusAddress{next};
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
    const BusAddress table = bar(location & 7) + (location & ~7U);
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
