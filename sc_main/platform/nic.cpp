#include <rnicsim/platform/nic.hpp>

#include <rnicsim/scenario/scenario.hpp>
#include <rnicsim/support/text.hpp>

namespace rnicsim {
namespace {

NodeParameters nic_parameters(const Nic::Options& options) {
    static std::optional<Scenario::Simulation> shared;
    Scenario scenario;
    scenario.simulation = shared.value_or(scenario.simulation);
    for (const auto& [path, value] : options.settings) {
        scenario.set(path, value);
        if (path.starts_with("adapter.") || path.starts_with("pcie.") ||
            (path.starts_with("simulation.") && !path.ends_with("limit")))
            continue;
        throw InputError(in_quotes(path) + " is no parameter of the adapter");
    }
    scenario.validate();
    const Scenario::Simulation& asked = scenario.simulation;
    if (shared && (asked.timing != shared->timing || asked.quantum != shared->quantum || asked.seed != shared->seed))
        throw InputError("all adapters of a process share simulation.timing, quantum and seed");
    shared = asked;
    asked.apply();
    scenario.every_host.node.adapter.msix.make_rtl = options.make_msix;
    return scenario.every_host.node;
}

} // namespace

struct Nic::State {
    State(const std::string& name, const NodeParameters& parameters, const MacAddress& mac)
        : adapter(name.c_str(), parameters.adapter, parameters.pcie, mac,
                  interfaces::make_interface(parameters.interface)) {}

    adapter::Adapter adapter;
};

Nic::Nic(const std::string& name, const Options& options)
    : state_(std::make_unique<State>(name, nic_parameters(options), options.mac)),
      config(state_->adapter.endpoint.config), mmio(state_->adapter.endpoint.mmio), dma(state_->adapter.endpoint.dma),
      wire_out(state_->adapter.mac.wire_out), wire_in(state_->adapter.mac.wire_in),
      intx(state_->adapter.endpoint.intx) {}

Nic::~Nic() = default;

} // namespace rnicsim
