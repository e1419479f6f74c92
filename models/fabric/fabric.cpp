#include <rnicsim/fabric/addresses.hpp>
#include <rnicsim/fabric/fabric.hpp>
#include <rnicsim/support/text.hpp>

namespace rnicsim {
namespace {

/// Keeps the way with this hop added, unless another to the same device is as good.
void extend(const Fabric::Way& way, const Fabric::Hop& hop,
            std::map<Topology::Device, std::vector<Fabric::Way>>& reached) {
    Fabric::Way longer{
        {}, std::min(way.rate, hop.rate.bits_per_second), way.delay + hop.lane->delay() + hop.rate.time_for(4 * KiB)};
    const auto beats = [](const Fabric::Way& a, const Fabric::Way& b) {
        return a.rate >= b.rate && a.delay <= b.delay;
    };
    std::vector<Fabric::Way>& known = reached[hop.to];
    if (std::ranges::any_of(known, [&](const Fabric::Way& other) { return beats(other, longer); })) return;
    std::erase_if(known, [&](const Fabric::Way& other) { return beats(longer, other); });
    longer.hops = way.hops;
    longer.hops.push_back(&hop);
    known.push_back(std::move(longer));
}

} // namespace

class Fabric::SwitchRoutes final : public net::Routes {
public:
    SwitchRoutes(const Fabric& fabric, Topology::Device device) : fabric_(fabric), device_(device) {}

    std::optional<Ports> ports_to(const std::uint8_t* address) const override {
        const std::uint32_t host = host_with_address(address);
        if (!fabric_.topology_.is_host(host)) return std::nullopt;
        return fabric_.current_.ports_towards(device_, host);
    }
    bool floods(std::size_t port) const override {
        return fabric_.current_.floods(fabric_.topology_.ports_of(device_)[port].cable);
    }

private:
    const Fabric& fabric_;
    const Topology::Device device_;
};

Fabric::Fabric(const sc_core::sc_module_name& name, const Parameters& parameters, std::span<const Attachment> hosts,
               const net::Switch::Parameters& switches, const net::LinkParameters& uplinks)
    : Module(name), topology_(parameters.graph(hosts.size())), routes_are_alike_(parameters.from_file() == nullptr),
      reroute_after_(parameters.reroute_after), intact_(topology_), current_(intact_),
      links_(topology_.cables().size()) {
    // What the sender of each hop has: a host its own port and link, a switch the like of its cable's.
    std::vector<Attachment> senders;
    for (const auto& [a, b, stated] : topology_.cables()) {
        Attachment inner{{.rate = stated.rate.value_or(parameters.uplink_rate), .pause_response = 0ns}, uplinks};
        if (!hosts.empty()) inner.port.framing = hosts[0].port.framing;
        inner.link.delay = stated.delay.value_or(uplinks.delay);
        inner.link.loss = stated.loss.value_or(uplinks.loss);
        senders.push_back(topology_.is_host(a) ? hosts[a] : inner);
        hops_.push_back({nullptr, a, b, senders.back().port.rate, senders.back().port.wire_framing()});
        senders.push_back(topology_.is_host(b) ? hosts[b] : Attachment(senders.back()));
        hops_.push_back({nullptr, b, a, senders.back().port.rate, senders.back().port.wire_framing()});
    }
    if (parameters.is_direct(hosts.size())) add_link(0, senders[0].link, senders[1].link);
    for (Topology::Device device = topology_.hosts(); device < topology_.devices(); ++device) {
        std::vector<net::Switch::PortSpec> ports;
        for (const auto& [cable, peer] : topology_.ports_of(device)) {
            const auto& [port, link] = senders[hop_of(cable, device)];
            ports.push_back(
                {port.rate, port.wire_framing(), 2 * link.delay + port.pause_response, !topology_.is_host(peer)});
        }
        routes_.push_back(std::make_unique<SwitchRoutes>(*this, device));
        switches_.emplace_back(topology_.name_of(device).c_str(), switches, ports, *routes_.back());
        for (const auto& [cable, peer] : topology_.ports_of(device)) {
            if (peer < device)
                add_link(cable, senders[hop_of(cable, device)].link, senders[hop_of(cable, device)].link);
        }
    }
    pfc_watch_ = std::make_unique<PfcWatch>(topology_, switches_);
}

Fabric::~Fabric() {
    // SystemC looks for each port that goes from the newest backwards.
    pfc_watch_.reset();
    for (Topology::Device device = topology_.devices(); device-- > topology_.hosts(); switches_.pop_back()) {
        const auto ports = topology_.ports_of(device);
        for (auto port = ports.rbegin(); port != ports.rend(); ++port) links_[port->cable].reset();
    }
}

void Fabric::add_link(std::uint32_t cable, const net::LinkParameters& from_a, const net::LinkParameters& from_b) {
    const auto& [a, b, stated] = topology_.cables()[cable];
    const std::string stem = topology_.is_host(b)   ? "link"
                             : topology_.is_host(a) ? fmt::format("link{}", a)
                                                    : topology_.name_of(a) + '_' + topology_.name_of(b);
    // A file may join two switches by several cables, or call a switch as a cable would be called.
    const auto is_taken = [&, inner = !topology_.is_host(a)](const std::string& wanted) {
        return inner && (sc_core::sc_find_object(fmt::format("{}.{}", name(), wanted).c_str()) != nullptr ||
                         topology_.has_switch(wanted));
    };
    std::string unique = stem;
    for (unsigned copy = 2; is_taken(unique); ++copy) unique = fmt::format("{}_{}", stem, copy);

    links_[cable] = std::make_unique<net::Link>(unique.c_str(), from_a, from_b);
    const std::size_t there = hop_of(cable, a);
    hops_[there].lane = &links_[cable]->a_to_b;
    hops_[there ^ 1].lane = &links_[cable]->b_to_a;
    for (const std::size_t hop : {there, there ^ 1}) {
        net::EthernetPort* port = switch_port_of(hop);
        if (port == nullptr) continue;
        port->wire_out.bind(hops_[hop].lane->in);
        hops_[hop ^ 1].lane->out.bind(port->wire_in);
    }
}

net::EthernetPort* Fabric::switch_port_of(std::size_t hop) {
    const Topology::Device sender = hops_.at(hop).from;
    if (topology_.is_host(sender)) return nullptr;
    return &switches_[sender - topology_.hosts()].port(
        topology_.port_number(static_cast<std::uint32_t>(hop / 2), sender));
}

std::vector<Fabric::Way> Fabric::best_ways(std::size_t source, std::size_t destination) const {
    std::map<Topology::Device, std::vector<Way>> reached;
    extend(Way{}, hops_[first_hop_of(source)], reached);
    while (!topology_.is_host(reached.begin()->first)) {
        for (const auto& [here, ways] : std::exchange(reached, {})) {
            const auto ports = intact_.ports_towards(here, static_cast<Topology::Device>(destination));
            for (const std::uint16_t port : routes_are_alike_ ? ports.first(1) : ports) {
                for (const Way& way : ways)
                    extend(way, hops_[hop_of(topology_.ports_of(here)[port].cable, here)], reached);
            }
        }
    }
    return std::move(reached.begin()->second);
}

void Fabric::inject(const Fault& fault) {
    const auto device_called = [this](const std::string& wanted) -> std::optional<Topology::Device> {
        if (wanted.empty()) return std::nullopt;
        if (const auto device = topology_.find(wanted)) return device;
        std::vector<std::string> names;
        for (Topology::Device each = 0; each < topology_.devices(); ++each) names.push_back(topology_.name_of(each));
        throw InputError(fmt::format("there is no host or switch {}; did you mean '{}'?", in_quotes(wanted),
                                     nearest_name(wanted, std::vector<std::string_view>(names.begin(), names.end()))));
    };
    const std::optional<Topology::Device> sender = device_called(fault.sender);
    const std::optional<Topology::Device> receiver = device_called(fault.receiver);
    bool found = false;
    for (std::size_t number = 0; number < hops_.size(); ++number) {
        const Hop& hop = hops_[number];
        const bool named = sender || receiver
                               ? sender.value_or(hop.from) == hop.from && receiver.value_or(hop.to) == hop.to
                               : topology_.is_host(hop.from);
        if (!named) continue;
        found = true;
        if (!fault.outage) {
            hop.lane->add_fault(fault.rule);
            continue;
        }
        links_[number / 2]->add_outage(fault.rule.from, fault.rule.until);
        if (switch_port_of(number) == nullptr || switch_port_of(number ^ 1) == nullptr) continue;
        for (const Time change : {fault.rule.from, fault.rule.until}) {
            if (change < never - reroute_after_) route_changes_.insert(change + reroute_after_);
        }
    }
    if (!found) throw InputError(fmt::format("no link joins {} and {}", fault.sender, fault.receiver));
    if (!route_changes_.empty()) next_reroute_.wake_at(*route_changes_.begin());
}

void Fabric::reroute() {
    std::vector<bool> dead(links_.size());
    for (std::size_t cable = topology_.hosts(); cable < dead.size(); ++cable)
        dead[cable] = links_[cable]->a_to_b.down_at(now() - reroute_after_);
    current_ = ShortestPaths(topology_, dead);
    for (net::Switch& each : switches_) each.forget_addresses();
    log("routes now avoid {} links", std::ranges::count(dead, true));
    if (const auto next = route_changes_.upper_bound(now()); next != route_changes_.end()) next_reroute_.wake_at(*next);
}

} // namespace rnicsim
