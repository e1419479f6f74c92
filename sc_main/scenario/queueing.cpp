#include <rnicsim/scenario/queueing.hpp>

#include <numeric>

namespace rnicsim {
namespace {

/// A packet's headers and its gap on the wire, at most.
constexpr double packet_overhead = 120;

// Times are in seconds here, because a bound may be beyond what a Duration holds.
double seconds_for(double bytes, BitRate rate) { return bytes * 8 / rate.bits_per_second; }

Duration duration_of(double seconds) {
    constexpr double longest = 1e4;
    return std::chrono::ceil<Duration>(std::chrono::duration<double>(std::min(seconds, longest)));
}

double dma_round_trip(const NodeParameters& node) {
    const host::Host::Parameters& host = node.host;
    const host::DmaCache::Parameters& cache = host.memory.cache;
    const adapter::DmaEngine::Parameters& engine = node.adapter.dma;
    const Duration hit = cache.size != 0 ? std::max(cache.read_latency, cache.write_latency) : 0ns;
    return to_seconds(engine.latency + engine.request_time + engine.burst_time + 2 * node.pcie.one_way() +
                      node.pcie.ordered_write_time + host.root_complex.dma_latency +
                      std::max({host.memory.read_latency, host.memory.write_latency, hit}) +
                      (host.iommu.enabled ? host.iommu.walk_latency : 0ns));
}

/// The slowest of the stages between the adapter's memory and the host's, for a packet and its completion entry.
double dma_transfer(const NodeParameters& node, std::uint64_t packet_bytes) {
    constexpr std::uint64_t entry_bytes = 64;
    const double frame = static_cast<double>(packet_bytes) + packet_overhead;
    const host::Memory::Parameters& memory = node.host.memory;
    const adapter::DmaEngine::Parameters& engine = node.adapter.dma;
    const auto ordered = static_cast<double>(node.pcie.relaxed_ordering ? 1 : node.pcie.write_packets(0, packet_bytes));
    return std::max({seconds_for(frame, pcie_payload_rate(node)), seconds_for(frame, memory.bandwidth),
                     memory.cache.size != 0 ? seconds_for(frame, memory.cache.bandwidth) : 0,
                     to_seconds(2 * engine.request_time + engine.bus_time(packet_bytes) + engine.bus_time(entry_bytes)),
                     (ordered + 1) * to_seconds(node.pcie.ordered_write_time)});
}

/// The longest time between two packets that a host takes in.
double packet_interval(const NodeParameters& node, const Load& load) {
    const adapter::RoceParameters& engine = node.adapter.roce;
    const auto payload = static_cast<double>(load.packet_bytes);
    const double frame = payload + packet_overhead;
    const auto tlps = static_cast<double>(node.pcie.write_packets(0, load.packet_bytes));
    const double transfer = dma_transfer(node, load.packet_bytes);
    const double dma = dma_round_trip(node) + transfer;
    const bool contexts_miss = load.connections > node.adapter.qp_cache.entries;
    // A packet's share of the read credits is at least that of one request.
    const double reads = static_cast<double>(std::max(load.packet_bytes, node.pcie.max_read_request)) /
                         static_cast<double>(node.pcie.longest_read(0));
    return std::max({seconds_for(frame, node.adapter.mac.rate), seconds_for(frame, engine.buffer_rate),
                     to_seconds(engine.packet_time), to_seconds(engine.receive_time), transfer,
                     dma * tlps / node.pcie.posted_header_credits,
                     dma * payload / static_cast<double>(std::min(engine.write_window, node.pcie.posted_data_credits)),
                     dma * payload / static_cast<double>(engine.translation_span),
                     node.pcie.has_read_credits() ? dma * reads : 0,
                     contexts_miss ? dma / node.adapter.qp_cache.concurrent_misses : 0});
}

/// The worst of the hosts that take part.
struct Edge {
    double interval = 0; ///< between two packets that a host takes in
    double latency = 0;  ///< through a host's adapter and its link
    double stall = 0;    ///< the longest of a host's memory
    double window = 0;   ///< bytes that a sender has made and not yet sent
    double buffer = 0;   ///< bytes in a receiver's MAC
    double in_flight = 0;
    double pacing = 0; ///< between two packets of a QP that congestion control has slowed down

    void include(const Scenario::Host& host, const Load& load, Duration switch_latency) {
        const adapter::RoceParameters& engine = host.node.adapter.roce;
        const net::Mac::Parameters& port = host.node.adapter.mac;
        const auto raise = [](double& value, double other) { value = std::max(value, other); };
        const auto in_bytes = [&port](Duration delay) {
            return static_cast<double>(net::bytes_in_flight(port.rate, delay));
        };
        raise(interval, packet_interval(host.node, load));
        raise(latency, to_seconds(host.link.delay + engine.transmit_latency + engine.receive_latency +
                                  engine.gather_latency + engine.response_latency + engine.atomic_latency +
                                  engine.atomic_time + engine.message_gap + engine.read_gap + engine.receive_time) +
                           2 * dma_round_trip(host.node));
        // Memory stalls for at most its interval.
        if (host.node.host.noise.enabled) raise(stall, to_seconds(host.node.host.noise.memory.interval));
        raise(window, std::max(to_seconds(engine.prefetch_time) * port.rate.bits_per_second / 8,
                               2.0 * static_cast<double>(engine.mtu * (engine.gather_packets - 1))));
        raise(buffer, static_cast<double>(port.buffer_size()));
        raise(in_flight, in_bytes(2 * host.link.delay + port.pause_response + switch_latency));
        if (engine.transport.congestion_control == "none") return;
        raise(pacing, seconds_for(static_cast<double>(load.packet_bytes) + packet_overhead,
                                  engine.transport.dcqcn.minimum_rate));
    }
};

/// A switch port on a packet's way.
struct Hop {
    double inputs;   ///< that may feed it
    double interval; ///< between two packets at its own rate
    double in_flight;
    double extra_delay = 0; ///< of its link, beyond link.delay
};

double longest_queue(const net::Switch::Parameters& switches, const Hop& hop) {
    if (switches.shared_buffer != 0)
        return static_cast<double>(switches.shared_buffer) + (switches.pfc ? hop.inputs * hop.in_flight : 0);
    return switches.pfc ? hop.inputs * (static_cast<double>(switches.pause_above) + hop.in_flight)
                        : static_cast<double>(switches.queue_limit);
}

/// For any graph: a longest route, with the widest switch and the slowest and longest link at each step.
std::vector<Hop> hops_of_graph(const Scenario& scenario, const Load& load, const Edge& edge, double frame) {
    const Topology graph = scenario.fabric.graph(scenario.ports());
    std::size_t switches = 1;
    double inputs = 1;
    for (Topology::Device device = graph.hosts(); device < graph.devices(); ++device) {
        const auto ports = graph.ports_of(device);
        inputs = std::max(inputs, static_cast<double>(ports.size()) - 1);
        if (!graph.has_hosts(device)) continue;
        const std::vector<std::uint32_t> distances = graph.distances_from({device});
        switches = std::max<std::size_t>(switches, std::ranges::max(std::span(distances).first(graph.hosts())));
    }
    Hop inner{std::min(inputs, static_cast<double>(load.hosts.size())), 0, edge.in_flight};
    for (const auto& [a, b, stated] : std::span(graph.cables()).subspan(graph.hosts())) {
        const BitRate rate = stated.rate.value_or(scenario.fabric.uplink_rate);
        const Duration delay = stated.delay.value_or(scenario.every_host.link.delay);
        inner.interval = std::max(inner.interval, seconds_for(frame, rate));
        inner.in_flight = std::max(
            inner.in_flight, static_cast<double>(net::bytes_in_flight(rate, 2 * delay + scenario.switches.latency)));
        inner.extra_delay = std::max(inner.extra_delay, to_seconds(delay - scenario.every_host.link.delay));
    }
    std::vector<Hop> hops(switches, inner);
    // A sprayed flow comes in by many ports.
    hops[0] = {scenario.switches.routing == "ecmp" ? std::min(inputs, static_cast<double>(load.fan_in)) : inputs,
               edge.interval, inner.in_flight};
    return hops;
}

/// From the last to the first.
std::vector<Hop> hops_of(const Scenario& scenario, const Load& load, const Edge& edge, double frame) {
    const Fabric::Parameters& fabric = scenario.fabric;
    const auto fan_in = static_cast<double>(load.fan_in);
    if (fabric.is_direct(scenario.ports())) return {};
    if (fabric.topology == "auto" || fabric.topology == "star" ||
        (fabric.topology == "leaf-spine" && fabric.hosts <= fabric.hosts_per_leaf)) {
        return {{fan_in, edge.interval, edge.in_flight}};
    }
    if (fabric.topology != "leaf-spine" || scenario.switches.routing != "ecmp")
        return hops_of_graph(scenario, load, edge, frame);
    const double per_leaf = fabric.hosts_per_leaf;
    const double other_leaves = std::ceil(fabric.hosts / per_leaf) - 1;
    const double interval = seconds_for(frame, fabric.uplink_rate);
    const auto in_flight = static_cast<double>(
        net::bytes_in_flight(fabric.uplink_rate, 2 * scenario.every_host.link.delay + scenario.switches.latency));
    return {{std::min(fan_in, per_leaf + fabric.spines), edge.interval, std::max(edge.in_flight, in_flight)},
            {std::min(other_leaves, fan_in * per_leaf), interval, in_flight},
            {std::min(per_leaf, static_cast<double>(load.hosts.size())), interval, edge.in_flight}};
}

} // namespace

void pace_loose_dma(NodeParameters& node) {
    const double port = node.adapter.mac.rate.bits_per_second;
    if (const BitRate rate = pcie_payload_rate(node); rate.bits_per_second < port) node.adapter.roce.pcie_rate = rate;
    if (const BitRate rate = node.host.memory.bandwidth; rate.bits_per_second < 2 * port)
        node.adapter.roce.memory_rate = rate;
}

BitRate pcie_payload_rate(const NodeParameters& node) {
    const pcie::LinkParameters& link = node.pcie;
    const double efficiency = static_cast<double>(link.max_payload) /
                              static_cast<double>(link.max_payload + link.request_overhead(node.host.memory.base));
    return {link.tlp_rate().bits_per_second * efficiency};
}

Duration idle_round_trip_of(const Scenario& scenario) {
    constexpr std::size_t full_frame = 4 * KiB + 128;
    const Topology graph = scenario.fabric.graph(scenario.ports());
    const auto time_over = [&](BitRate rate, Duration delay) { return rate.time_for(full_frame) + delay; };
    Duration host_link{};
    for (std::size_t host = 0; host < graph.hosts(); ++host) {
        const Scenario::Host own = scenario.cabled_host(host);
        host_link = std::max(host_link, time_over(own.node.adapter.mac.rate, own.link.delay));
    }
    if (graph.devices() == graph.hosts()) return 2 * host_link;

    Duration between_switches{};
    std::vector<Topology::Device> switches(graph.devices() - graph.hosts());
    std::iota(switches.begin(), switches.end(), graph.hosts());
    for (Topology::Device edge = graph.hosts(); edge < graph.devices(); ++edge) {
        if (!graph.has_hosts(edge)) continue;
        const std::vector<std::uint32_t> distances = graph.distances_from({edge});
        std::ranges::sort(switches, {}, [&distances](Topology::Device device) { return distances[device]; });
        std::vector<Duration> slowest(graph.devices());
        for (const Topology::Device device : switches) {
            for (const auto& [cable, peer] : graph.ports_of(device)) {
                if (distances[peer] >= distances[device]) continue;
                const Topology::Properties& stated = graph.cables()[cable].properties;
                slowest[device] =
                    std::max(slowest[device], slowest[peer] + scenario.switches.latency +
                                                  time_over(stated.rate.value_or(scenario.fabric.uplink_rate),
                                                            stated.delay.value_or(scenario.every_host.link.delay)));
            }
            if (graph.has_hosts(device)) between_switches = std::max(between_switches, slowest[device]);
        }
    }
    return 2 * (2 * host_link + scenario.switches.latency + between_switches);
}

RoundTrip round_trip_of(const Scenario& scenario, const Load& load) {
    const net::Switch::Parameters& switches = scenario.switches;
    Edge edge;
    for (const std::uint32_t host : load.hosts) edge.include(scenario.cabled_host(host), load, switches.latency);
    const double frame = static_cast<double>(load.packet_bytes) + packet_overhead;

    // Going upstream, flow control leaves each input only its share of the rate at which the next queue drains.
    double interval = edge.interval;
    double slowest = edge.interval;
    double queueing = edge.buffer / frame * interval;
    double latency = 2 * edge.latency + interval;
    for (const Hop& hop : hops_of(scenario, load, edge, frame)) {
        interval = std::max(switches.pfc ? interval : 0, hop.interval);
        slowest = std::max(slowest, hop.interval);
        queueing += longest_queue(switches, hop) / frame * interval;
        latency += to_seconds(switches.latency + scenario.every_host.link.delay) + hop.extra_delay + hop.interval;
        if (switches.pfc) interval *= hop.inputs;
    }
    // The answer to a READ also waits for the turns of the responder's other QPs.
    queueing += (edge.window / frame + 2 + static_cast<double>(load.reads ? load.connections : 0)) * interval;
    queueing = std::min(queueing, static_cast<double>(load.outstanding_packets) * slowest);
    queueing += static_cast<double>(load.favoured_packets) * slowest + (load.reads ? edge.pacing : 0);

    // Each way, a packet may wait out a pause before it joins the queue that caused it.
    return {duration_of(2 * latency), duration_of(2 * (2 * (queueing + edge.stall) + latency))};
}

std::uint8_t ack_timeout_for(Duration round_trip, std::uint8_t least) {
    constexpr std::uint8_t greatest = 31;
    std::uint8_t exponent = least;
    while (exponent < greatest && roce::ack_timeout(exponent) < round_trip) ++exponent;
    return exponent;
}

} // namespace rnicsim
