#include <rnicsim/platform/nic.hpp>

#include <rnicsim/scenario/queueing.hpp>
#include <rnicsim/support/text.hpp>

namespace rnicsim {
namespace {

bool is_for_a_nic(const std::string& path) {
    return path.starts_with("adapter.") || path.starts_with("pcie.") || path == "simulation.timing" ||
           path == "simulation.quantum" || path == "simulation.seed";
}

Scenario::Simulation simulation_of_first_nic() {
    for (const Module* module : all_modules()) {
        if (dynamic_cast<const Nic*>(module) == nullptr) continue;
        const SimulationSettings& first = module->settings();
        return {.timing = first.timing == Timing::lt ? "lt" : "at",
                .seed = first.seed,
                .quantum = first.quantum.value_or(default_quantum),
                .quantum_chosen = first.quantum.has_value()};
    }
    return {};
}

adapter::Adapter::Design design_of(const Nic::Options& options) {
    Scenario scenario;
    scenario.simulation = simulation_of_first_nic();
    for (const auto& [path, value] : options.settings) {
        scenario.set(path, value);
        if (!is_for_a_nic(path)) throw InputError(in_quotes(path) + " is no parameter of the adapter");
        constexpr auto of_the_link = std::to_array<std::string_view>(
            {"pcie.latency", "pcie.ecrc", "pcie.split_completions", "pcie.ordered_write_time", "pcie.fec_latency"});
        if (!options.with_link && std::ranges::count(of_the_link, path) != 0)
            throw InputError(in_quotes(path) + " is a parameter of the link, which needs with_link");
    }
    SimulationSettings settings;
    scenario.simulation.apply(settings);

    NodeParameters& node = scenario.every_host.node;
    if (options.with_link && settings.timing == Timing::lt) {
        pace_loose_dma(node);
        node.adapter.roce.memory_rate.reset(); // the memory is the platform's
    }
    node.adapter.msix.make_rtl = options.make_msix;
    node.blocks = options.blocks;
    adapter::Adapter::Design design = node.design(options.mac);
    design.with_link = options.with_link;
    design.memory_keeps_order = options.memory_keeps_order;
    design.simulation = settings;
    return design;
}

} // namespace

Nic::Nic(const sc_core::sc_module_name& name, const Options& options) : Adapter(name, design_of(options)) {}
Nic::Nic(const sc_core::sc_module_name& name) : Nic(name, Options{}) {}

} // namespace rnicsim
