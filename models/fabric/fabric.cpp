#include <rnicsim/fabric/addresses.hpp>
#include <rnicsim/fabric/fabric.hpp>
#include <rnicsim/support/text.hpp>

namespace rnicsim {
namespace {

Duration shortest_frame_time(BitRate rate, net::Framing framing) {
    return rate.time_for(net::wire_bytes(std::array<std::uint8_t, net::shortest_frame>{}, framing));
}

Duration shortest_frame_time(const net::Mac::Parameters& port) {
    return shortest_frame_time(port.rate, port.wire_framing());
}

} // namespace

void Fabric::Parameters::declare(ParameterList& list) {
    list.add("hosts", hosts, {1, 4096}, "Number of hosts");
    list.add_choice("topology", topology, {"auto", "direct", "star", "leaf-spine"},
                    "auto is a direct link for two hosts and a star otherwise");
    list.add("hosts_per_leaf", hosts_per_leaf, {1, 4096}, "For leaf-spine");
    list.add("spines", spines, {1, 64}, "For leaf-spine; each has one link to each leaf");
    list.add("uplink_rate", uplink_rate, {gigabits_per_second(0.001), gigabits_per_second(3200)},
             "Data rate between a leaf and a spine");
}

Fabric::Fabric(const sc_core::sc_module_name& name, const Parameters& parameters, std::span<const Attachment> hosts,
               const net::Switch::Parameters& switches, const net::LinkParameters& uplinks)
    : Module(name), switch_parameters_(switches) {
    if (parameters.is_direct(hosts.size())) {
        build_direct(hosts);
    } else if (parameters.topology == "leaf-spine") {
        build_leaf_spine(parameters, hosts, uplinks);
    } else {
        build_star(hosts);
    }
}

void Fabric::add_hops(net::Link& link, Place a, Place b, Duration shortest_from_a, Duration shortest_from_b) {
    hops_.push_back({&link.a_to_b, a, b, shortest_from_a});
    hops_.push_back({&link.b_to_a, b, a, shortest_from_b});
}

void Fabric::build_direct(std::span<const Attachment> hosts) {
    if (hosts.size() != 2) throw InputError(fmt::format("a direct link joins 2 hosts, not {}", hosts.size()));
    cables_.push_back({std::make_unique<net::Link>("link", hosts[0].link, hosts[1].link), "host0", "host1"});
    net::Link& link = *cables_.back().link;
    host_lanes_ = {{&link.a_to_b, &link.b_to_a}, {&link.b_to_a, &link.a_to_b}};
    add_hops(link, {0}, {1}, shortest_frame_time(hosts[0].port), shortest_frame_time(hosts[1].port));
}

void Fabric::build_star(std::span<const Attachment> hosts) { add_edge_switch("switch", hosts, {}); }

void Fabric::build_leaf_spine(const Parameters& parameters, std::span<const Attachment> hosts,
                              const net::LinkParameters& uplinks) {
    const std::size_t per_leaf = parameters.hosts_per_leaf;
    const std::size_t leaves = divide_rounding_up(hosts.size(), per_leaf);
    // Floods go through spine 0 alone, which leaves no loop.
    std::vector<net::Switch::PortSpec> to_spines;
    for (std::size_t spine = 0; spine < parameters.spines; ++spine) {
        to_spines.push_back({parameters.uplink_rate, hosts[0].port.wire_framing(), spine == 0, 2 * uplinks.delay});
        switches_.emplace_back(fmt::format("spine{}", spine).c_str(), switch_parameters_,
                               std::vector(leaves, to_spines.back()));
        for (std::size_t host = 0; host < hosts.size(); ++host) {
            switches_.back().add_route(address_of_host(host).mac, host / per_leaf);
        }
    }
    for (std::size_t number = 0; number < leaves; ++number) {
        const auto own = hosts.subspan(number * per_leaf, std::min(per_leaf, hosts.size() - number * per_leaf));
        net::Switch& leaf = add_edge_switch(fmt::format("leaf{}", number), own, to_spines);
        for (std::size_t host = 0; host < hosts.size(); ++host) {
            if (host / per_leaf != number) leaf.add_route(address_of_host(host).mac, own.size(), parameters.spines);
        }
        for (std::size_t spine = 0; spine < parameters.spines; ++spine) {
            const std::string link_name = fmt::format("leaf{}_spine{}", number, spine);
            cables_.push_back({std::make_unique<net::Link>(link_name.c_str(), uplinks), leaf.basename(),
                               switches_[spine].basename()});
            cables_.back().link->connect(leaf.port(own.size() + spine), switches_[spine].port(number));
            const Duration shortest = shortest_frame_time(to_spines[spine].rate, to_spines[spine].framing);
            add_hops(*cables_.back().link, {number * per_leaf}, {spine, true}, shortest, shortest);
        }
    }
}

net::Switch& Fabric::add_edge_switch(const std::string& name, std::span<const Attachment> hosts,
                                     std::span<const net::Switch::PortSpec> uplinks) {
    std::vector<net::Switch::PortSpec> ports;
    for (const auto& [port, link] : hosts)
        ports.push_back({port.rate, port.wire_framing(), true, 2 * link.delay + port.pause_response});
    ports.insert(ports.end(), uplinks.begin(), uplinks.end());
    net::Switch& edge = switches_.emplace_back(name.c_str(), switch_parameters_, ports);
    for (std::size_t port = 0; port < hosts.size(); ++port) {
        const std::size_t host = host_lanes_.size();
        cables_.push_back({std::make_unique<net::Link>(fmt::format("link{}", host).c_str(), hosts[port].link),
                           fmt::format("host{}", host), name});
        net::Link& link = *cables_.back().link;
        link.a_to_b.out.bind(edge.port(port).wire_in);
        edge.port(port).wire_out.bind(link.b_to_a.in);
        edge.add_route(address_of_host(host).mac, port);
        host_lanes_.push_back({&link.a_to_b, &link.b_to_a});
        const Duration shortest = shortest_frame_time(hosts[port].port);
        add_hops(link, {host}, {host - port}, shortest, shortest);
    }
    return edge;
}

void Fabric::require_device(const std::string& name) const {
    std::vector<std::string_view> names;
    for (const Cable& cable : cables_) names.insert(names.end(), {cable.a, cable.b});
    if (name.empty() || std::find(names.begin(), names.end(), name) != names.end()) return;
    throw InputError(
        fmt::format("there is no host or switch {}; did you mean '{}'?", in_quotes(name), nearest_name(name, names)));
}

void Fabric::inject(const Fault& fault) {
    require_device(fault.sender);
    require_device(fault.receiver);
    const auto names_lane = [&fault](const std::string& sender, const std::string& receiver) {
        if (fault.sender.empty() && fault.receiver.empty()) return sender.starts_with("host");
        return (fault.sender.empty() || fault.sender == sender) &&
               (fault.receiver.empty() || fault.receiver == receiver);
    };
    bool found = false;
    for (const Cable& cable : cables_) {
        const bool forward = names_lane(cable.a, cable.b);
        const bool backward = names_lane(cable.b, cable.a);
        found = found || forward || backward;
        if (fault.outage && (forward || backward)) cable.link->add_outage(fault.rule.from, fault.rule.until);
        if (!fault.outage && forward) cable.link->a_to_b.add_fault(fault.rule);
        if (!fault.outage && backward) cable.link->b_to_a.add_fault(fault.rule);
    }
    if (!found) throw InputError(fmt::format("no link joins {} and {}", fault.sender, fault.receiver));
}

} // namespace rnicsim
