// A host interface of our own: the native one, with a register that counts doorbells. A driver in plain C runs on it.
// Usage: own_interface [lt|at]
#include "computer.hpp"

#include <rnicsim/interfaces/catalogue.hpp>
#include <rnicsim/interfaces/mailbox/mailbox_interface.hpp>
#include <rnicsim/interfaces/native/native_formats.hpp>
#include <rnicsim/interfaces/native/native_mailbox.hpp>
#include <rnicsim/platform/nic.hpp>

#include <iostream>
#include <numeric>

namespace {

using namespace rnicsim::interfaces;

struct CountingFormats : NativeFormats {
    std::uint32_t doorbells = 0;

    void decode_doorbell(std::uint64_t offset, rnicsim::ConstBytes data, std::vector<Doorbell>& out) override {
        ++doorbells;
        NativeFormats::decode_doorbell(offset, data, out);
    }
    void foresee_doorbell(std::uint64_t offset, rnicsim::ConstBytes data, std::vector<Doorbell>& out) override {
        NativeFormats::decode_doorbell(offset, data, out);
    }
};

rnicsim::adapter::HostInterface counting_interface(const Parameters& /*parameters*/) {
    const auto formats = std::make_shared<CountingFormats>();
    const ExtraRegister counter{.name = "DOORBELLS",
                                .offset = DRIVER_REG_DOORBELLS,
                                .read = [formats] { return formats->doorbells; },
                                .write = [formats](std::uint32_t value) { formats->doorbells = value; }};
    return host_interface_of({NativeFormats::identity(), formats, std::make_shared<NativeMailbox>(), {counter}});
}

/// Returns what went wrong, or null.
const char* run_driver(Computer& computer) {
    std::array<std::uint8_t, 2000> message{};
    std::iota(message.begin(), message.end(), 1);

    struct driver driver = {.machine = computer.as_machine()};
    if (driver_probe(&driver) != nullptr) return driver.failure;
    if (driver_start(&driver) == nullptr && driver_loop_back(&driver, message.data(), message.size()) == nullptr) {
        std::cout << message.size() << " bytes arrived, with " << driver_take_doorbell_count(&driver) << " doorbells\n";
        if (driver_take_doorbell_count(&driver) != 0) driver.failure = "the count was not cleared";
    }
    driver_stop(&driver);
    return driver.failure;
}

} // namespace

int sc_main(int argc, char** argv) {
    add_interface("counting", counting_interface);
    Computer computer("computer");
    rnicsim::Nic nic(
        "nic", {.settings = {{"simulation.timing", argc > 1 ? argv[1] : "at"}, {"adapter.interface", "counting"}}});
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
