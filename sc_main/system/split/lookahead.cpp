#include <rnicsim/system/split/lookahead.hpp>

namespace rnicsim::split {
namespace {

/// Null for another rank's host, and for a MAC that is not ours.
const net::EthernetPort* sending_port_of(System& system, std::size_t hop) {
    if (const net::EthernetPort* port = system.fabric().switch_port_of(hop)) return port;
    const Topology::Device host = system.fabric().hops()[hop].from;
    return system.simulates(host) ? dynamic_cast<const net::Mac*>(&system.node(host).adapter.mac()) : nullptr;
}

} // namespace

Duration shortest_passage_of(const Fabric::Hop& hop) {
    const std::size_t shortest = net::wire_bytes(std::array<std::uint8_t, net::shortest_frame>{}, hop.framing);
    return hop.rate.time_for(shortest) + hop.lane->delay();
}

Lookahead::Lookahead(System& system) {
    Fabric& fabric = system.fabric();
    const Topology& topology = fabric.topology();
    const std::vector<Fabric::Hop>& hops = fabric.hops();
    ways_.resize(hops.size());
    clocks_.resize(topology.devices() + 1);
    doubts_.resize(topology.devices());
    set_floor_elsewhere(0ns);
    for (Device device = 0; device < topology.devices(); ++device) {
        first_inlets_.push_back(inlets_.size());
        for (const auto& [cable, peer] : topology.ports_of(device)) {
            const std::size_t number = fabric.hop_of(cable, peer);
            const Fabric::Hop& hop = hops[number];
            const Fabric::Hop& back = hops[number ^ 1];
            const net::EthernetPort* port = sending_port_of(system, number);
            // A lane that holds frames back releases them by its own clock, and in bursts.
            const bool has_latency = !topology.is_host(device) && hop.lane->keeps_pace() && back.lane->keeps_pace();
            ways_[number] = {.inlet = static_cast<std::uint32_t>(inlets_.size()),
                             .sender = peer,
                             .receiver = device,
                             .delay = hop.lane->delay(),
                             .latency = has_latency ? fabric.switch_at(device).latency() : 0ns,
                             .shortest_passage = shortest_passage_of(hop),
                             .port = port};
            inlets_.push_back({{0ns, ways_[number].shortest_passage}, peer});
        }
    }
    first_inlets_.push_back(inlets_.size());
    for (Device device = 0; device < topology.devices(); ++device) find_least_lookahead(device);
    for (std::size_t hop = 0; hop < hops.size(); ++hop) note_reception(hop);
    for (Device device = 0; device < topology.devices(); ++device) review(device);
}

void Lookahead::review(Device device) {
    std::erase_if(doubts_[device], [this](std::size_t hop) {
        Way& way = ways_[hop];
        way.in_doubt = way.port == nullptr || way.port->may_send_pause(way.latency);
        const Duration lookahead = way.shortest_passage + (way.in_doubt ? 0ns : way.latency);
        const Duration before = std::exchange(inlets_[way.inlet].promise.lookahead, lookahead);
        Duration& least = clocks_[way.receiver].least_lookahead;
        if (lookahead > before && before == least) find_least_lookahead(way.receiver);
        least = std::min(least, lookahead);
        return !way.in_doubt;
    });
}

void Lookahead::find_least_lookahead(Device device) {
    const Duration before = clocks_[device].least_lookahead;
    Duration least = longest_lead;
    for (const Inlet& inlet : inlets_of(device)) {
        least = std::min(least, inlet.sender == clocks_.size() - 1 ? 0ns : inlet.promise.lookahead);
        if (least == before) break; // it only grows, so another inlet is as close as the one that was
    }
    clocks_[device].least_lookahead = least;
}

void Lookahead::cut(std::size_t hop) {
    inlets_[ways_[hop].inlet] = {{0ns, ways_[hop].shortest_passage}, static_cast<Device>(clocks_.size() - 1)};
    clocks_[ways_[hop].receiver].least_lookahead = 0ns;
    std::erase(doubts_[ways_[hop].sender], hop);
    ways_[hop].in_doubt = true; // so that it is never listed again
}

inline Time Lookahead::next_activity(Device device, Time floor) const {
    const Clock& clock = clocks_[device];
    return std::min(clock.due, std::max(clock.safe_until, floor + clock.least_lookahead));
}

Time Lookahead::next_effect(const Inlet& inlet, Time floor) const {
    return std::max(inlet.promise.start, next_activity(inlet.sender, floor)) + inlet.promise.lookahead;
}

Time Lookahead::extend(Device device, Time floor, Time end, std::size_t frames) {
    constexpr std::size_t inlets_per_frame = 16;
    Clock& clock = clocks_[device];
    Time safe = std::max(clock.safe_until, floor + clock.least_lookahead);
    const std::span<const Inlet> inlets = inlets_of(device);
    if (safe < end && (inlets.size() <= inlets_per_frame * (frames + 2) || clock.least_lookahead == 0ns)) {
        Time first = end;
        for (const Inlet& inlet : inlets) first = std::min(first, next_effect(inlet, floor));
        safe = std::max(safe, first);
    }
    return clock.safe_until = std::min(safe, end);
}

Lookahead::Promise Lookahead::promise_for(std::size_t hop, Time floor, Time end) const {
    const Inlet& inlet = inlets_[ways_[hop].inlet];
    return {std::max(inlet.promise.start, std::min(next_activity(inlet.sender, floor), end)), inlet.promise.lookahead};
}

} // namespace rnicsim::split
