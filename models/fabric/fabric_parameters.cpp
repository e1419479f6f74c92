#include <rnicsim/fabric/fabric_parameters.hpp>
#include <rnicsim/support/input_error.hpp>

#include <fmt/core.h>

namespace rnicsim {
namespace {

std::uint32_t hosts_of_fat_tree(std::uint32_t radix) { return radix * radix * radix / 4; }

} // namespace

void FabricParameters::declare(ParameterList& list) {
    list.add("hosts", hosts, {1, Topology::most_hosts},
             "Number of hosts; unless set, all that fabric.radix or fabric.file has room for");
    list.add_choice("topology", topology,
                    {"auto", "direct", "star", "leaf-spine", "rail-optimised", "fat-tree", "file"},
                    "The network's shape; auto is a direct link for two hosts and a star otherwise");
    list.add("hosts_per_leaf", hosts_per_leaf, {1, Topology::most_hosts},
             "Hosts on each leaf switch, for leaf-spine and rail-optimised");
    list.add("spines", spines, {1, 64},
             "Spine switches, for leaf-spine and rail-optimised; each has one link to each leaf");
    list.add("uplink_rate", uplink_rate, {gigabits_per_second(0.001), gigabits_per_second(3200)},
             "Data rate between switches; in a fat tree or a file, unless set, adapter.mac.rate");
    list.add("rails", rails, {1, 64}, "For rail-optimised: the adapters of a server, each of which is a host");
    list.add("radix", radix, {2, 64}, "For fat-tree: the ports of a switch; auto is the least that fits the hosts");
    list.add("oversubscription", oversubscription, {1, 64},
             "An edge switch's bandwidth to its hosts over that of its uplinks; for leaves, it sets uplink_rate");
    list.add_choice("file", file, {}, "A topology in TOML or the ns-3 RDMA format; setting it chooses 'file'");
    list.add("reroute_after", reroute_after, {0ns, never},
             "How long the routes take to follow a link between switches that goes down or comes up");
}

bool FabricParameters::is_direct(std::size_t ports) const {
    if (const TopologyFile* source = from_file()) return source->graph.devices() == source->graph.hosts();
    return topology == "direct" || (topology == "auto" && ports == 2);
}

std::optional<std::uint32_t> FabricParameters::capacity() const {
    if (const TopologyFile* source = from_file()) return source->graph.hosts();
    return topology == "fat-tree" && radix ? std::optional(hosts_of_fat_tree(*radix)) : std::nullopt;
}

bool FabricParameters::takes(std::string_view name) const {
    // Whoever names a star or a direct link knows that it has no leaves.
    if (name == "hosts_per_leaf" || name == "spines") return has_leaves() || topology == "star" || topology == "direct";
    if (name == "oversubscription") return has_leaves() || topology == "fat-tree";
    if (name == "rails") return topology == "rail-optimised";
    if (name == "radix") return topology == "fat-tree";
    return name != "file" || topology == "file";
}

void FabricParameters::validate(std::size_t ports) const {
    if (is_direct(ports) && ports != 2) throw InputError(fmt::format("a direct link joins 2 hosts, not {}", ports));
    if (topology == "file" && !loaded) throw InputError("fabric.topology is 'file', but fabric.file names none");
    if (topology != "file" && !file.empty())
        throw InputError(fmt::format("fabric.file has no effect, because fabric.topology is '{}'", topology));
    const FabricParameters usual;
    if (topology == "auto" && (radix || oversubscription != usual.oversubscription)) {
        throw InputError(
            fmt::format("fabric.{} needs fabric.topology = \"fat-tree\"", radix ? "radix" : "oversubscription"));
    }
    if (topology == "auto" && rails != usual.rails)
        throw InputError("fabric.rails needs fabric.topology = \"rail-optimised\"");
    if (topology == "fat-tree" && radix.value_or(0) % 2 != 0) throw InputError("fabric.radix must be even");
    if (hosts > Topology::most_hosts) {
        throw InputError(fmt::format("this topology has {} hosts, and the limit is {}; set fabric.hosts to use fewer",
                                     hosts, Topology::most_hosts));
    }
    if (const auto room = capacity(); room && ports > *room) {
        throw InputError(fmt::format("{} has room for {} hosts, not {}{}",
                                     from_file() != nullptr ? file : "a fat tree of this fabric.radix", *room, ports,
                                     ports > hosts ? " with the real peers and modules; lower fabric.hosts" : ""));
    }
}

Topology FabricParameters::graph(std::size_t ports) const {
    validate(ports);
    const auto count = static_cast<std::uint32_t>(ports);
    if (const TopologyFile* source = from_file()) return source->graph.first_hosts(count);
    if (is_direct(ports)) return Topology::direct();
    if (has_leaves()) return Topology::leaf_spine(count, hosts_per_leaf, spines, takes("rails") ? rails : 1);
    if (topology != "fat-tree") return Topology::star(count);
    std::uint32_t least = 4;
    while (hosts_of_fat_tree(least) < count) least += 2;
    return Topology::fat_tree(count, radix.value_or(least), oversubscription, uplink_rate);
}

} // namespace rnicsim
