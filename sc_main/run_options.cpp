#include <rnicsim/platform/run_options.hpp>

#include <rnicsim/platform/rules/policy.hpp>
#include <rnicsim/platform/scenario.hpp>
#include <rnicsim/support/input_error.hpp>
#include <rnicsim/tlm/output_file.hpp>

#include <fmt/core.h>

#include <list>

namespace rnicsim {
namespace {

/// Each output's option and path.
std::vector<std::pair<std::string, std::string>> outputs_of(const RunOptions& options) {
    std::vector<std::pair<std::string, std::string>> outputs{
        {"--pcap", options.pcap},         {"--vcd", options.waves.vcd}, {"--fst", options.waves.fst},
        {"--gtkw", options.waves.layout}, {"--report", options.report}, {"--trace", options.timeline},
        {"--record", options.record}};
    std::erase_if(outputs, [](const auto& output) { return output.second.empty(); });
    return outputs;
}

void refuse_unused_traffic(const RunOptions& options, const Scenario& scenario) {
    if (options.runs_traffic && scenario.traffic.pattern != "demonstration") return;
    for (const auto& [option, path, value] : options.assignments) {
        if (!path.starts_with("traffic.") || (options.runs_traffic && path == "traffic.pattern")) continue;
        throw InputError(fmt::format("{}: {} has no effect {}", option, path,
                                     options.runs_traffic ? "on the demonstration; choose a traffic.pattern"
                                                          : "here: only 'rnicsim run' makes a scenario's traffic"));
    }
}

} // namespace

bool RunOptions::has_outputs() const { return !outputs_of(*this).empty(); }

void RunOptions::check(const Scenario& scenario) const {
    const RulePolicy valid_rules(silenced_rules, fatal_rules);
    refuse_unused_traffic(*this, scenario);
    if (joins.verbs_backend && scenario.joins.open_ports == 0 && joins.peer.empty() &&
        !(pcap.empty() && faults.empty()))
        throw InputError(
            "with --backend verbs no frame crosses the fabric, so --pcap and --fault have nothing to act on");
    std::list<OutputFile> files;
    for (const auto& [option, path] : outputs_of(*this)) files.emplace_back(path, option);
}

} // namespace rnicsim
