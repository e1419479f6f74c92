// Random traffic between two adapters whose MSI-X controllers are RTL. Every command and every armed CQ needs an
// interrupt, so the bench passes only if they work.
// Usage: rtl_in_the_adapter [lt|at]
#include "verilated_msix.hpp"

#include <rnicsim/kit/fixture.hpp>

#include <iostream>

extern "C" int sc_main(int argc, char** argv) {
    rnicsim::kit::Fixture bench("rtl_in_the_adapter");
    bench.set("simulation.timing", argc > 1 ? argv[1] : "at");
    bench.set("adapter.msix.moderation", "3 us");
    bench.replace_msix(make_verilated_msix);
    const bool passed = bench.run([&] {
        for (int round = 0; round < 20; ++round) bench.random_round({.mistake_rate = 0.2});
    });
    std::cout << "host0's RTL sent " << bench.statistic("host0.adapter.msix", "interrupts") << " interrupts in "
              << bench.statistic("host0.adapter.msix", "cycles") << " cycles\n";
    return passed ? 0 : 1;
}
