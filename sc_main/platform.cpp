#include <rnicsim/platform/platform.hpp>
#include <rnicsim/tlm/text.hpp>

namespace rnicsim {

Platform::Platform(const Scenario& scenario) {
    scenario.validate();
    SimulationSettings& settings = simulation_settings();
    settings.timing = scenario.simulation.timing == "lt" ? Timing::lt : Timing::at;
    settings.quantum = scenario.simulation.quantum;
    settings.seed = scenario.simulation.seed;
    Scheduler::instance();

    std::vector<Fabric::Attachment> attachments;
    for (std::size_t i = 0; i < scenario.fabric.hosts; ++i) {
        const Scenario::Host host = scenario.host(i);
        nodes_.emplace_back(fmt::format("host{}", i).c_str(), host.node, address_of_host(i));
        attachments.push_back({host.node.adapter.mac, host.link});
    }
    fabric_ =
        std::make_unique<Fabric>("fabric", scenario.fabric, attachments, scenario.switches, scenario.every_host.link);
    for (std::size_t i = 0; i < size(); ++i) {
        nodes_[i].wire_out.bind(fabric_->lane_from(i).in);
        fabric_->lane_to(i).out.bind(nodes_[i].wire_in);
    }
    for (const Fault& fault : scenario.faults) in_context(fault.place, [&] { fabric_->inject(fault); });
}

void Platform::spawn(std::size_t host, std::function<void()> program) {
    Node& machine = node(host);
    ++running_;
    machine.host.cpu.spawn(fmt::format("program{}", started_++), [this, &machine, program = std::move(program)] {
        try {
            program();
            machine.host.cpu.synchronize();
        } catch (const sc_core::sc_unwind_exception&) {
            throw;
        } catch (const std::exception& error) {
            if (error_.empty()) error_ = fmt::format("{}: {}", machine.name(), error.what());
        }
        if (--running_ == 0 || !error_.empty()) sc_core::sc_pause();
    });
}

void Platform::spawn_driver(std::size_t host, std::function<void(driver::Device&)> program) {
    spawn(host, [&owner = node(host), program = std::move(program)] {
        driver::Device device(owner.machine(), owner.driver_options());
        program(device);
    });
}

} // namespace rnicsim
