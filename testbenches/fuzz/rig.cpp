#include "rig.hpp"

#include <csignal>

namespace rnicsim::fuzz {

Rig::Rig(Timing timing, const std::vector<std::string_view>& interfaces, const interfaces::Parameters& chosen) {
    setenv("SYSTEMC_DISABLE_COPYRIGHT_MESSAGE", "1", 1);
    std::signal(SIGPIPE, SIG_IGN);
    SimulationContext::outermost().settings.timing = timing;
    SimulationContext::outermost().set_observer(this);
    NodeParameters parameters;
    parameters.interface = chosen;
    parameters.host.memory.size = 16 * MiB;
    parameters.adapter.check_ownership = true;
    for (const std::string_view name : interfaces) {
        parameters.interface.name = name;
        nodes.emplace_back(parameters.interface.name.c_str(), parameters, address_of_host(nodes.size()));
    }
    for (Module* module : all_modules()) module->enable_log(logging_);

    sc_core::sc_spawn_options options;
    options.set_stack_size(1 * MiB);
    const auto serve = [this] {
        for (;; sc_core::wait(start_)) {
            (*body_)();
            body_ = nullptr;
            sc_core::sc_pause();
        }
    };
    sc_core::sc_spawn(serve, "fuzzer", &options);
}

void Rig::simulate(const std::function<void()>& body) {
    body_ = &body;
    if (sc_core::sc_start_of_simulation_invoked()) start_.notify(sc_core::SC_ZERO_TIME);
    sc_core::sc_start();
    check(body_ == nullptr, "the input is still waiting, and nothing is left to simulate");
}

void Rig::check_that_nothing_is_left() {
    for (Node& node : nodes) {
        for (const auto& [kind, count] : node.adapter.firmware().census()) check(count == 0, "an object has leaked");
    }
}

void Rig::diagnose(const Module& module, Time at, const Diagnosis& diagnosis) {
    if (logging_) Observer::diagnose(module, at, diagnosis);
}

} // namespace rnicsim::fuzz

/// The SystemC library refers to this, but the fuzzer has the main function.
extern "C" int sc_main(int /*argc*/, char** /*argv*/) { return EXIT_FAILURE; }
