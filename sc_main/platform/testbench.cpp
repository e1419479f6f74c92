#include <rnicsim/platform/testbench_state.hpp>
#include <rnicsim/support/text.hpp>

namespace rnicsim {

Testbench::Testbench() : state_(std::make_unique<State>()) {}
Testbench::~Testbench() = default;

void Testbench::load_scenario(const std::string& file) { state_->before_run().scenario.load(file); }
void Testbench::apply_preset(const std::string& name) { state_->before_run().scenario.apply_preset(name); }
void Testbench::set(const std::string& path, const std::string& value) {
    state_->before_run().scenario.set(path, value);
}
void Testbench::add_fault(const std::string& rule) { state_->before_run().scenario.add_fault(rule, "fault"); }
WaveOptions& Testbench::wave_options() { return state_->before_run().options.waves; }
void Testbench::write_waves(const WaveOptions& options) { wave_options() = options; }
void Testbench::write_capture(const std::string& pcap_file) { state_->before_run().options.pcap = pcap_file; }

void Testbench::replace_msix(const pcie::MsixRtl::Factory& make_rtl) {
    state_->before_run().scenario.every_host.node.adapter.msix.make_rtl = make_rtl;
}

adapter::Factories& Testbench::blocks() { return state_->before_run().scenario.every_host.node.blocks; }

std::size_t Testbench::attach(AnyInitiator& wire_out, AnyTarget& wire_in) {
    Scenario& scenario = state_->before_run().scenario;
    const std::size_t port = scenario.ports();
    ++scenario.external.foreign_ports;
    state_->foreign_ports.push_back({port, wire_out, wire_in});
    return port;
}

Session& Testbench::State::open_session() {
    for (std::size_t i = 0; i < foreign_ports.size(); ++i) {
        if (foreign_ports[i].number != scenario.fabric.hosts + i)
            throw InputError("fabric.hosts has changed since attach(), and with it that port's addresses");
    }
    session = std::make_unique<Session>(options, scenario, [this](System& system) {
        for (const ForeignPort& port : foreign_ports) {
            bind_sockets(port.wire_out, system.fabric().lane_from(port.number).in);
            bind_sockets(system.fabric().lane_to(port.number).out, port.wire_in);
        }
        return nullptr;
    });
    return *session;
}

void Testbench::add_program(std::size_t host, std::function<void(driver::Device&)> program) {
    if (state_->before_run().programs.emplace(host, std::move(program)).second) return;
    throw InputError(fmt::format("host{} already has a program", host));
}

void Testbench::meet(driver::Device& device) { state_->barrier.meet(device.machine()); }

bool Testbench::run() {
    State& state = state_->before_run();
    const std::uint32_t hosts = state.scenario.fabric.hosts;
    if (const auto beyond = state.programs.lower_bound(hosts); beyond != state.programs.end()) {
        throw InputError(fmt::format("there is no host{}, because fabric.hosts is {}", beyond->first, hosts));
    }
    state.barrier = Barrier(state.programs.size());
    state.open_session();
    for (const auto& [host, program] : state.programs) state.session->system().spawn_driver(host, program);
    state.session->simulate();
    return state.session->finish() == 0;
}

double Testbench::statistic(const std::string& module, const std::string& name) const {
    const auto* found =
        state_->session ? dynamic_cast<const Module*>(sc_core::sc_find_object(module.c_str())) : nullptr;
    if (found == nullptr) throw InputError("there is no module " + in_quotes(module));
    for (const NamedStatistic& statistic : statistics_of(*found)) {
        if (statistic.name == name) return statistic.value;
    }
    throw InputError(fmt::format("{} has no statistic {}", module, in_quotes(name)));
}

} // namespace rnicsim
