#include <rnicsim/support/random.hpp>
#include <rnicsim/support/text.hpp>
#include <rnicsim/workloads/all_reduce.hpp>
#include <rnicsim/workloads/formats/flow_file.hpp>
#include <rnicsim/workloads/patterns.hpp>
#include <rnicsim/workloads/poisson.hpp>

#include <numeric>

namespace rnicsim {
namespace {

void add_flow(Workload& workload, Flow flow, std::uint32_t source, std::uint32_t destination) {
    flow.source = source;
    flow.destination = destination;
    workload.add(flow);
}

void add_incast(Workload& workload, const Flow& model, std::uint32_t target) {
    if (target >= workload.hosts)
        throw InputError(fmt::format("traffic.target is {}, but there are {} hosts", target, workload.hosts));
    for (std::uint32_t host = 0; host < workload.hosts; ++host) {
        if (host != target) add_flow(workload, model, host, target);
    }
}

/// Sattolo's shuffle gives a single cycle, so nobody sends to itself.
void add_permutation(Workload& workload, const Flow& model, Random random) {
    std::vector<std::uint32_t> partner(workload.hosts);
    std::iota(partner.begin(), partner.end(), 0);
    for (std::uint32_t i = workload.hosts - 1; i > 0; --i) std::swap(partner[i], partner[random.below(i)]);
    for (std::uint32_t host = 0; host < workload.hosts; ++host) add_flow(workload, model, host, partner[host]);
}

void add_all_to_all(Workload& workload, const Flow& model) {
    const std::uint32_t hosts = workload.hosts;
    for (std::uint32_t distance = 1; distance < hosts; ++distance) {
        for (std::uint32_t host = 0; host < hosts; ++host) add_flow(workload, model, host, (host + distance) % hosts);
    }
}

Workload workload_of_file(const Scenario& scenario, const Flow& model) {
    if (scenario.traffic.flows.empty()) throw InputError("the pattern 'flows' needs a file in traffic.flows");
    FlowFileContext context{.defaults = model,
                            .hosts = scenario.fabric.hosts,
                            .may_add_hosts = !scenario.hosts_chosen && !scenario.fabric.capacity()};
    if (const TopologyFile* topology = scenario.fabric.from_file()) context.host_nodes = topology->host_nodes;
    return read_flow_file(scenario.traffic.flows, context);
}

} // namespace

std::string_view why_unused(std::string_view path, const TrafficParameters& traffic) {
    constexpr auto for_poisson =
        std::to_array<std::string_view>({"traffic.load", "traffic.sizes", "traffic.count", "traffic.duration"});
    if (path == "traffic.target" && traffic.pattern != "incast") return "unless traffic.pattern is \"incast\"";
    if (traffic.pattern != "poisson")
        return std::ranges::count(for_poisson, path) != 0 ? "unless traffic.pattern is \"poisson\"" : "";
    return path == "traffic.size" && !traffic.sizes.empty() ? "beside traffic.sizes" : "";
}

Workload make_workload(const Scenario& scenario) {
    const TrafficParameters& traffic = scenario.traffic;
    const std::string& pattern = traffic.pattern;
    const Flow model{.bytes = traffic.size,
                     .operation = static_cast<FlowOperation>(parse_choice(traffic.operation, flow_operation_names)),
                     .priority = static_cast<std::uint8_t>(traffic.priority)};
    if (pattern == "flows") return workload_of_file(scenario, model);
    if (scenario.fabric.hosts < 2) throw InputError("a traffic pattern needs at least 2 hosts");
    if (pattern.ends_with("all-reduce") && model.operation == FlowOperation::read)
        throw InputError(pattern + " needs the operation write or send");
    Workload workload;
    workload.hosts = scenario.fabric.hosts;
    if (pattern == "incast") add_incast(workload, model, traffic.target);
    if (pattern == "permutation") add_permutation(workload, model, Random(scenario.simulation.seed, "permutation"));
    if (pattern == "all-to-all") add_all_to_all(workload, model);
    if (pattern == "ring-all-reduce") add_ring_all_reduce(workload, model);
    if (pattern == "tree-all-reduce") add_tree_all_reduce(workload, model);
    if (pattern == "halving-doubling-all-reduce") add_halving_doubling_all_reduce(workload, model);
    if (pattern == "poisson") add_poisson_flows(workload, model, scenario);
    workload.seal();
    return workload;
}

} // namespace rnicsim
