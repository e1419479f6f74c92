// Runs driver.c, a driver in plain C, on an adapter with the native interface.
// Usage: own_interface [lt|at]
#include "computer.hpp"

#include <rnicsim/platform/nic.hpp>

#include <iostream>
#include <numeric>

namespace {

/// Returns what went wrong, or null.
const char* run_driver(Computer& computer) {
    std::array<std::uint8_t, 2000> message{};
    std::iota(message.begin(), message.end(), 1);

    struct driver driver = {.machine = computer.as_machine()};
    if (driver_probe(&driver) != nullptr) return driver.failure;
    if (driver_start(&driver) == nullptr && driver_loop_back(&driver, message.data(), message.size()) == nullptr) {
        std::cout << message.size() << " bytes arrived\n";
    }
    driver_stop(&driver);
    return driver.failure;
}

} // namespace

int sc_main(int argc, char** argv) {
    Computer computer("computer");
    rnicsim::Nic nic("nic",
                     {.settings = {{"simulation.timing", argc > 1 ? argv[1] : "at"}, {"adapter.interface", "native"}}});
    computer.config.bind(nic.config);
    computer.mmio.bind(nic.mmio);
    nic.dma.bind(computer.dma);

    const char* failure = "the driver did not finish";
    sc_core::sc_spawn([&] {
        failure = run_driver(computer);
        sc_core::sc_pause();
    });
    sc_core::sc_start(1, sc_core::SC_SEC);
    if (failure != nullptr) std::cerr << failure << '\n';
    return failure == nullptr ? 0 : 1;
}
