// Runs mac_address.c against the adapter's registers.
#include <rnicsim/platform/testbench.hpp>

#include <cstdio>

using namespace rnicsim;

namespace {
driver::Machine* machine = nullptr;
std::uint64_t bar_address = 0;
} // namespace

extern "C" {
extern const unsigned register_bar;
std::uint64_t read_mac_address();

std::uint32_t read_register(std::uint32_t offset) {
    std::uint32_t value = 0;
    machine->read_mmio(BusAddress{bar_address + offset}, writable_bytes_of(value));
    return value;
}

int sc_main(int /*argc*/, char** /*argv*/) {
    Testbench bench;
    bench.add_program(0, [](driver::Device& device) {
        machine = &device.machine();
        constexpr std::uint32_t first_bar = 1U << 20 | 0x10; // of device 0 on bus 1
        bar_address = machine->read_config(first_bar + 4 * register_bar, 4) & ~0xfU;
        const std::uint64_t mac = read_mac_address();
        for (unsigned byte = 0; byte < 6; ++byte)
            std::printf("%02x%c", static_cast<unsigned>(mac >> 8 * byte & 0xff), byte < 5 ? ':' : '\n');
    });
    return bench.run() ? 0 : 1;
}
}
