#include <rnicsim/observe/fault_audit.hpp>

#include <rnicsim/support/text.hpp>
#include <rnicsim/tlm/parameter_table.hpp>

namespace rnicsim {

FaultAudit::FaultAudit(const Scenario& scenario) : link_faults_(scenario.faults) {
    for (std::size_t host = 0; host < scenario.fabric.hosts; ++host) {
        adapter::DeviceFaults faults = scenario.host(host).node.adapter.faults;
        for (const std::string_view name : faults.armed()) {
            const std::string value = ParameterTable(faults).at(name).get();
            auto known = std::ranges::find_if(
                device_faults_, [&](const DeviceFault& fault) { return fault.name == name && fault.value == value; });
            if (known == device_faults_.end()) known = device_faults_.insert(known, {name, value});
            known->hosts.push_back(host);
        }
    }
    elsewhere_.assign(link_faults_.size() + device_faults_.size(), '0');
}

std::string FaultAudit::strikes(System& system) const {
    std::string marks;
    for (const Fault& fault : link_faults_) {
        const auto has_hit = [&](const Fabric::Hop& hop) {
            return fault.rule.id && hop.lane->fault_has_hit(*fault.rule.id);
        };
        // Both ends see a link go down, even if it loses no frame.
        const bool struck =
            fault.outage ? fault.rule.from <= now() : std::ranges::any_of(system.fabric().hops(), has_hit);
        marks += struck ? '1' : '0';
    }
    for (const DeviceFault& fault : device_faults_) {
        const auto has_fired = [&](std::size_t host) {
            return system.simulates(host) &&
                   std::ranges::count(system.node(host).adapter.faults().pending().armed(), fault.name) == 0;
        };
        marks += std::ranges::any_of(fault.hosts, has_fired) ? '1' : '0';
    }
    return marks;
}

void FaultAudit::merge(const std::string& strikes) {
    for (std::size_t i = 0; i < elsewhere_.size(); ++i) elsewhere_[i] = std::max(elsewhere_[i], strikes.at(i));
}

std::vector<std::string> FaultAudit::misses(System& system) const {
    const std::string here = strikes(system);
    std::size_t next = 0;
    const auto next_missed = [&] {
        const std::size_t index = next++;
        return here[index] == '0' && elsewhere_[index] == '0';
    };
    std::vector<std::string> sentences;
    for (const Fault& fault : link_faults_) {
        if (!next_missed()) continue;
        sentences.push_back(
            fmt::format("the fault {} {}", in_quotes(fault.text),
                        fault.rule.from > now() ? "hit nothing: the run ended before its start" : "hit nothing"));
    }
    for (const auto& [name, value, hosts] : device_faults_) {
        if (!next_missed()) continue;
        sentences.push_back(fmt::format("the fault {}adapter.fault.{}={} never fired",
                                        hosts.size() == 1 ? fmt::format("host{}.", hosts[0]) : "", name, value));
    }
    return sentences;
}

} // namespace rnicsim
