// Random traffic between two adapters whose CQ ring engines are a design of our own.
// Usage: own_cq_engine [lt|at] [INTERFACE]
#include "simple_cq_engine.hpp"

#include <rnicsim/kit/fixture.hpp>

#include <iostream>

extern "C" int sc_main(int argc, char** argv) {
    using namespace rnicsim;
    kit::Fixture bench("own_cq_engine");
    bench.set("simulation.timing", argc > 1 ? argv[1] : "at");
    bench.set("adapter.interface", argc > 2 ? argv[2] : "pvrdma");
    bench.replace<adapter::CqBlock>(
        [](const char* name, const adapter::Setup& /*setup*/) { return std::make_unique<SimpleCqEngine>(name); });
    const bool passed = bench.run([&] {
        for (int round = 0; round < 20; ++round) bench.random_round({.mistake_rate = 0.2});
    });
    std::cout << "host0's engine wrote " << bench.statistic("host0.adapter.completions", "entries") << " entries\n";
    return passed ? 0 : 1;
}
