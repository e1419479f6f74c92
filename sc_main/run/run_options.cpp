#include <rnicsim/run/run_options.hpp>

#include <rnicsim/observe/rules/policy.hpp>
#include <rnicsim/scenario/scenario.hpp>
#include <rnicsim/support/input_error.hpp>
#include <rnicsim/support/output_file.hpp>
#include <rnicsim/tlm/parameter_table.hpp>
#include <rnicsim/workloads/patterns.hpp>

#include <fmt/core.h>

#include <list>

namespace rnicsim {
namespace {

/// Each output's option and path.
std::vector<std::pair<std::string, std::string>> outputs_of(const RunOptions& options) {
    std::vector<std::pair<std::string, std::string>> outputs{
        {"--pcap", options.pcap},         {"--vcd", options.waves.vcd}, {"--fst", options.waves.fst},
        {"--gtkw", options.waves.layout}, {"--report", options.report}, {"--trace", options.timeline},
        {"--record", options.record},     {"--series", options.series}};
    std::erase_if(outputs, [](const auto& output) { return output.second.empty(); });
    return outputs;
}

/// The path of the first parameter that `matters` accepts and that does not have its default.
template <typename Matters>
std::optional<std::string> first_changed(TrafficParameters traffic, const Matters& matters) {
    static TrafficParameters defaults;
    static const ParameterTable plain(defaults);
    const ParameterTable table(traffic);
    for (std::size_t index = 0; index < table.entries().size(); ++index) {
        const ParameterTable::Entry& entry = table.entries()[index];
        const std::string path = "traffic." + entry.path;
        if (matters(path) && entry.get() != plain.entries()[index].get()) return path;
    }
    return std::nullopt;
}

void refuse_what_the_pattern_leaves(const RunOptions& options, const Scenario& scenario) {
    bool replaces_pattern = false;
    for (const auto& [option, path, value] : options.assignments) {
        if (const std::string_view why = why_unused(path, scenario.traffic); !why.empty() && !value.empty())
            throw InputError(fmt::format("{}: {} has no effect {}", option, path, why));
        replaces_pattern =
            replaces_pattern || path == "traffic.pattern" || path == "traffic.flows" || path == "traffic.sizes";
    }
    // A file may describe the traffic that the command line replaces.
    if (replaces_pattern) return;
    const auto is_unused = [&scenario](std::string_view path) {
        // A scenario file of format 1 may name a target beside any pattern.
        return path != "traffic.target" && !why_unused(path, scenario.traffic).empty();
    };
    if (const auto path = first_changed(scenario.traffic, is_unused))
        throw InputError(fmt::format("{} has no effect {}", *path, why_unused(*path, scenario.traffic)));
}

void refuse_unused_traffic(const RunOptions& options, const Scenario& scenario) {
    if (options.runs_traffic && scenario.traffic.pattern != "demonstration")
        return refuse_what_the_pattern_leaves(options, scenario);
    const auto refuse = [&options](std::string_view what) {
        throw InputError(fmt::format("{} has no effect {}", what,
                                     options.runs_traffic ? "on the demonstration; choose a traffic.pattern"
                                                          : "here: only 'rnicsim run' makes a scenario's traffic"));
    };
    const auto is_unused = [&options](std::string_view path) {
        constexpr auto demonstrated = std::to_array<std::string_view>(
            {"traffic.pattern", "traffic.mtu", "traffic.priority", "traffic.ack_timeout", "traffic.retry_count"});
        return path.starts_with("traffic.") && !(options.runs_traffic && std::ranges::count(demonstrated, path) != 0);
    };
    for (const auto& [option, path, value] : options.assignments) {
        if (is_unused(path)) refuse(fmt::format("{}: {}", option, path));
    }
    // A file may describe traffic that this command leaves out, but not flows without a pattern.
    if (!options.runs_traffic || scenario.pattern_chosen) return;
    if (const auto path = first_changed(scenario.traffic, is_unused)) refuse(*path);
}

// A scenario may describe a fabric that the command line replaces.
void refuse_overruled_settings(const RunOptions& options, const Scenario& scenario) {
    for (const auto& [option, path, value] : options.assignments) {
        const std::string_view overruler = scenario.overruler_of(path);
        if (overruler.empty() || value.empty()) continue;
        const auto values = scenario.values();
        throw InputError(fmt::format(
            "{}: {} has no effect while {} is {}", option, path, overruler,
            std::ranges::find(values, overruler, [](auto& each) { return std::string_view(each.first); })->second));
    }
}

void refuse_what_the_topology_states(const RunOptions& options, const Scenario& scenario) {
    const TopologyFile* file = scenario.fabric.from_file();
    if (file == nullptr) return;
    for (const RunOptions::Assignment& assignment : options.assignments) {
        const auto takes_it = [&path = assignment.path, file](const Topology::Cable& cable) {
            const auto& [rate, delay, loss] = cable.properties;
            if (path == "link.delay") return !delay;
            if (path == "link.loss") return !loss;
            if (path == "adapter.mac.rate") return !rate;
            return path != "fabric.uplink_rate" || (!rate && !file->graph.is_host(cable.a));
        };
        if (std::ranges::any_of(file->graph.cables(), takes_it)) continue;
        throw InputError(fmt::format("{}: {} has no effect, because {} leaves it open for no link", assignment.option,
                                     assignment.path, scenario.fabric.file));
    }
}

bool shapes_frames(std::string_view path) {
    if (path.starts_with("host") && !path.starts_with("host.")) path.remove_prefix(path.find('.') + 1);
    constexpr auto groups =
        std::to_array<std::string_view>({"link.", "switch.", "fabric.", "adapter.mac.", "adapter.roce."});
    return path != "fabric.hosts" && path != "adapter.roce.mtu" &&
           std::ranges::any_of(groups, [path](std::string_view group) { return path.starts_with(group); });
}

} // namespace

bool RunOptions::has_outputs() const { return !outputs_of(*this).empty(); }

bool RunOptions::is_traced() const {
    return !pcap.empty() || !waves.vcd.empty() || !waves.fst.empty() || !series.empty() || needs_analysis();
}

Scrutiny RunOptions::scrutiny() const {
    if (is_traced() || !logged_modules.empty() || !fatal_rules.empty()) return Scrutiny::transactions;
    return statistics ? Scrutiny::counters : Scrutiny::results;
}

// A preset or a scenario may describe a fabric that goes unused, but not errors that then would not happen.
void RunOptions::check_backend(const Scenario& scenario) const {
    if (!external.verbs_backend || scenario.external.open_ports != 0 || !external.peer.empty()) return;
    const auto refuse = [](std::string_view what) {
        throw InputError(
            fmt::format("with --backend verbs no frame crosses the fabric, so {} has nothing to act on", what));
    };
    if (!pcap.empty()) refuse("--pcap");
    if (!series.empty()) refuse("--series");
    if (!scenario.faults.empty()) refuse("a fault");
    for (const Assignment& assignment : assignments) {
        if (shapes_frames(assignment.path)) refuse(assignment.path);
    }
    for (std::size_t host = 0; host < scenario.fabric.hosts; ++host) {
        const net::LinkParameters link = scenario.host(host).link;
        if (link.loss > 0 || link.corruption > 0) refuse(link.loss > 0 ? "link.loss" : "link.corruption");
    }
}

void RunOptions::check(const Scenario& scenario) const {
    const RulePolicy valid_rules(silenced_rules, fatal_rules);
    if (series_interval && series.empty() && report.empty())
        throw InputError("--series-interval needs --series or --report");
    refuse_unused_traffic(*this, scenario);
    refuse_what_the_topology_states(*this, scenario);
    if (needs_mailbox && scenario.has_netdev()) {
        throw InputError("adapter.mlx5.control_plane=firmware is for Linux's driver, under 'rnicsim vm'; "
                         "this command's driver speaks the mailbox");
    }
    check_backend(scenario);
    refuse_overruled_settings(*this, scenario);
    std::list<OutputFile> files;
    for (const auto& [option, path] : outputs_of(*this)) files.emplace_back(path, option);
}

} // namespace rnicsim
