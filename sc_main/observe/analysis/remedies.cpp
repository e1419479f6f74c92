#include <rnicsim/observe/analysis/remedies.hpp>

#include <rnicsim/observe/analysis/request_recorder.hpp>
#include <rnicsim/support/quantities.hpp>

#include <charconv>

namespace rnicsim {
namespace {

using Paths = std::vector<std::string_view>;

/// The number that follows `word` in `name`, as in "leaf3".
std::optional<std::size_t> number_after(std::string_view word, std::string_view name) {
    const std::size_t place = name.find(word);
    std::size_t number = 0;
    if (place == std::string_view::npos) return std::nullopt;
    const bool read = std::from_chars(name.data() + place + word.size(), name.end(), number).ec == std::errc{};
    return read ? std::optional(number) : std::nullopt;
}

double statistic_of(std::size_t host, std::string_view module, std::string_view statistic) {
    const auto* found =
        dynamic_cast<const Module*>(sc_core::sc_find_object(fmt::format("host{}.{}", host, module).c_str()));
    const std::vector<Statistic> all = found != nullptr ? found->statistics() : std::vector<Statistic>{};
    const auto named = std::ranges::find(all, statistic, &Statistic::name);
    return named != all.end() ? named->value : 0;
}

Paths joined(Paths first, const Paths& second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
}

/// The fixed delays on the way to a milestone. The first milestone stands for the software's time.
Paths delays_before(Milestone milestone, bool switched, bool cached) {
    const Paths dma{"pcie.latency", "root_complex.dma_latency", "adapter.dma.latency", "adapter.dma.request_time",
                    "adapter.dma.burst_time"};
    const std::string_view read = cached ? "memory.cache.read_latency" : "memory.read_latency";
    const std::string_view write = cached ? "memory.cache.write_latency" : "memory.write_latency";
    Paths transmit{"adapter.roce.transmit_latency", "adapter.roce.gather_latency", "adapter.roce.packet_time"};
    Paths wire = switched ? Paths{"link.delay", "switch.latency"} : Paths{"link.delay"};
    switch (milestone) {
    case Milestone::posted:
        return {"cpu.mmio_write", "cpu.post_call", "cpu.post_request", "cpu.poll_call", "cpu.poll_completion",
                "cpu.clock_read", "cpu.interrupt_latency",
                // The receiver learns of a message from its completion.
                "adapter.completions.latency", "adapter.notification_ring.latency", "adapter.msix.latency"};
    case Milestone::doorbell:
        return {"pcie.latency", "root_complex.mmio_latency", "adapter.doorbells.latency", "cpu.post_call",
                "cpu.post_request"};
    case Milestone::fetched:
    case Milestone::gathered: return joined(dma, {read});
    case Milestone::issued: return {"adapter.work_queues.latency", "adapter.work_queues.request_time"};
    case Milestone::taken:
    case Milestone::taken_again: return {};
    case Milestone::sent: return transmit;
    case Milestone::arrived:
    case Milestone::answer_arrived: return wire;
    case Milestone::processed:
        return {"adapter.roce.receive_latency", "adapter.roce.packet_time", "adapter.roce.receive_time"};
    case Milestone::delivered: return joined(dma, {write});
    case Milestone::visible: return joined(dma, {write, "adapter.completions.latency"});
    case Milestone::answered: return joined(joined(dma, transmit), {read, "adapter.roce.response_latency"});
    case Milestone::completed: return joined(wire, {"adapter.roce.receive_latency", "adapter.roce.transmit_latency"});
    }
    return {};
}

} // namespace

std::string Remedies::path_at(std::size_t host, std::string_view path) const {
    return scenario_.overrides(host, path) ? fmt::format("host{}.{}", host, path) : std::string(path);
}

std::pair<std::string, Duration> Remedies::longest_of(const Paths& paths, Duration most) const {
    std::pair<std::string, Duration> longest;
    for (const std::string_view wanted : paths) {
        for (const auto& [path, text] : values_) {
            const bool own = path.starts_with("host") && path.substr(path.find('.') + 1) == wanted;
            if (path != wanted && !own) continue;
            if (const Duration delay = parse_duration(text); delay > longest.second && delay <= most)
                longest = {path, delay};
        }
    }
    return longest;
}

Remedy Remedies::for_stage(std::string_view stage, Duration time) const {
    const auto found = std::ranges::find(stages, stage, &Stage::name);
    const auto milestone = static_cast<Milestone>(found != stages.end() ? found - stages.begin() : 0);
    // In a ping-pong a stage is the mean of both ways, of which only one may have the delay.
    const auto [path, delay] =
        longest_of(delays_before(milestone, !scenario_.fabric.is_direct(scenario_.ports()), mostly_cached()), 2 * time);
    return delay > time / 8 ? Remedy{"lower", path} : Remedy{};
}

Remedy Remedies::for_switch_port(std::string_view resource) const {
    const Topology graph = scenario_.fabric.graph(scenario_.ports());
    resource.remove_prefix(resource.find('.') + 1);
    const std::optional<Topology::Device> device = graph.find(resource.substr(0, resource.find('.')));
    const std::size_t number = number_after(".port", resource).value_or(0);
    if (!device || number >= graph.ports_of(*device).size()) return {};
    const auto& [cable, peer] = graph.ports_of(*device)[number];
    if (graph.is_host(peer)) return for_host_link(peer);
    if (scenario_.fabric.from_file() != nullptr && graph.cables()[cable].properties.rate)
        return {"raise a rate in", "fabric.file"};
    return {"raise", "fabric.uplink_rate"};
}

Remedy Remedies::for_host_link(std::size_t host) const {
    // A host's own setting wins over a topology file.
    if (scenario_.fabric.from_file() != nullptr) return {"raise", fmt::format("host{}.adapter.mac.rate", host)};
    return raise(host, "adapter.mac.rate");
}

Remedy Remedies::for_pcie(std::size_t host) const {
    const pcie::LinkParameters link = scenario_.host(host).node.pcie;
    if (link.lanes < 16) return raise(host, "pcie.lanes");
    // Flits need another platform, so they come last.
    const bool next_generation = link.generation < 5 || (!link.has_flits() && link.max_payload == 4 * KiB);
    return raise(host, next_generation ? "pcie.generation" : "pcie.max_payload");
}

Remedy Remedies::for_dma_engine(std::size_t host, std::string_view name) const {
    if (name != "outbound" && name != "inbound") return raise(host, fmt::format("pcie.{}", name));
    const adapter::DmaEngine::Parameters engine = scenario_.host(host).node.adapter.dma;
    // Only writes take data out.
    const auto count = std::bind_front(statistic_of, host, "adapter.dma");
    const double requests = (count("reads") + count("writes")) * to_seconds(engine.request_time);
    const double bursts = std::max(count("writes"), count("bytes_written") / static_cast<double>(engine.burst_size)) *
                          to_seconds(engine.burst_time);
    return lower(host, name == "outbound" && requests > bursts ? "adapter.dma.request_time" : "adapter.dma.burst_time");
}

Remedy Remedies::for_ordered_writes(std::size_t host, std::uint64_t message_bytes) const {
    const pcie::LinkParameters link = scenario_.host(host).node.pcie;
    // A message's last TLP stays ordered.
    if (link.relaxed_ordering || message_bytes <= link.max_payload) return lower(host, "pcie.ordered_write_time");
    return {"turn on", path_at(host, "pcie.relaxed_ordering")};
}

bool Remedies::mostly_cached() const {
    double surplus = 0;
    for (std::size_t host = 0; host < scenario_.fabric.hosts; ++host) {
        surplus += statistic_of(host, "system.memory", "cache_hit_bytes") -
                   statistic_of(host, "system.memory", "cache_missed_bytes");
    }
    return surplus > 0;
}

Remedy Remedies::for_processor(std::size_t host) const {
    const auto count = std::bind_front(statistic_of, host);
    const double receives = count("adapter.work_queues", "receive_requests");
    const double requests = count("adapter.work_queues", "send_requests") + receives;
    const double stores = count("system.cpu", "fenced_stores");
    const double completions = count("adapter.completions", "completions");
    const host::Cpu::Parameters cost = scenario_.host(host).node.host.cpu;
    using Total = std::pair<double, std::string_view>;
    const Total greatest = std::max(
        {Total{stores * to_seconds(cost.mmio_write), "cpu.mmio_write"},
         Total{(count("system.cpu", "mmio_writes") - stores) * to_seconds(cost.combined_line), "cpu.combined_line"},
         Total{std::min(requests, std::max(stores, receives)) * to_seconds(cost.post_call), "cpu.post_call"},
         Total{requests * to_seconds(cost.post_request), "cpu.post_request"},
         Total{completions * to_seconds(cost.poll_completion), "cpu.poll_completion"},
         Total{std::min(completions, stores) * to_seconds(cost.poll_call), "cpu.poll_call"},
         Total{std::min(requests, stores) * to_seconds(cost.clock_read), "cpu.clock_read"}});
    return lower(host, greatest.second);
}

Remedy Remedies::for_transport(std::size_t host, std::string_view name, std::uint64_t message_bytes) const {
    const Scenario::Host settings = scenario_.host(host);
    const adapter::RoceParameters& engine = settings.node.adapter.roce;
    if (name == "transmit" || name == "receive") {
        return engine.buffer_rate.time_for(std::min(message_bytes, engine.mtu)) > engine.packet_time
                   ? raise(host, "adapter.roce.buffer_rate")
                   : lower(host, "adapter.roce.packet_time");
    }
    if (name == "dma_reads" || name == "dma_writes") return for_pcie(host);
    if (name == "memory") return raise(host, "memory.bandwidth");
    if (name == "egress") {
        const bool answers_reads = statistic_of(host, "adapter.roce", "rx_read_requests") > 0;
        return lower(host, answers_reads && engine.read_gap > engine.message_gap ? "adapter.roce.read_gap"
                                                                                 : "adapter.roce.message_gap");
    }
    if (name == "matching") return lower(host, "adapter.roce.receive_time");
    if (name == "loopback") return raise(host, "adapter.mac.rate");
    if (name == "atomics") {
        const Paths parts{"adapter.roce.atomic_time", "pcie.latency",
                          mostly_cached() ? "memory.cache.read_latency" : "memory.read_latency"};
        return {"lower", longest_of(parts, never).first};
    }
    if (name == "outstanding_reads") {
        const auto limit_of = [this](std::size_t any) { return scenario_.host(any).node.adapter.limits.max_reads; };
        std::size_t lowest = host;
        for (std::size_t other = 0; other < scenario_.fabric.hosts; ++other)
            lowest = limit_of(other) < limit_of(lowest) ? other : lowest;
        return raise(lowest, software.outstanding_reads);
    }
    if (name == "receiver_not_ready") return {"raise", software.receive_depth};
    if (name == "ack_timeout") {
        if (engine.transport.ack_timer.floor >=
            scenario_.traffic.ack_timeout.value_or(TrafficParameters::least_automatic_timeout))
            return lower(host, "adapter.roce.min_ack_timeout");
        if (!software.ack_timeout.empty()) return {"lower", software.ack_timeout};
        return settings.link.loss > 0 ? lower(host, "link.loss") : Remedy{};
    }
    if (name != "pacing") return raise(host, fmt::format("adapter.roce.{}", name));
    return engine.transport.congestion_control == "none"
               ? Remedy{"raise", "static_rate"}
               : Remedy{"turn off", path_at(host, "adapter.roce.congestion_control")};
}

Remedy Remedies::for_resource(std::string_view resource, std::uint64_t message_bytes) const {
    if (resource.starts_with("fabric.")) return for_switch_port(resource);
    const std::size_t host = number_after("host", resource).value_or(0);
    const std::string_view path = resource.substr(resource.find('.') + 1);
    const std::string_view name = path.substr(path.rfind('.') + 1);

    if (name == "transmitter") {
        const bool held_by_peer =
            scenario_.cabled_host(host).node.adapter.mac.rate != scenario_.host(host).node.adapter.mac.rate;
        return for_host_link(held_by_peer ? 1 - host : host);
    }
    if (path.starts_with("adapter.roce.")) return for_transport(host, name, message_bytes);
    if (path == "pcie.ordered_writes") return for_ordered_writes(host, message_bytes);
    if (path.starts_with("pcie.")) return for_pcie(host);
    if (path.starts_with("adapter.dma.")) return for_dma_engine(host, name);
    if (path.starts_with("adapter.work_queues.unit"))
        return lower(host,
                     name.ends_with("_reads") ? "adapter.work_queues.read_time" : "adapter.work_queues.request_time");
    if (path == "adapter.firmware.busy") return lower(host, "adapter.firmware.command_time");
    if (name == "pipeline") {
        const std::string_view inner = path.substr(0, path.rfind('.'));
        const std::string_view block = inner.substr(inner.rfind('.') + 1);
        const std::string_view item = block == "msix" ? "message" : block == "registers" ? "access" : "entry";
        return lower(host, fmt::format("adapter.{}.{}_time", block, item));
    }
    if (path == "system.memory.channel") return raise(host, "memory.bandwidth");
    if (path == "system.memory.cache") return raise(host, "memory.cache.bandwidth");
    if (path == "system.iommu.walkers") return raise(host, "iommu.walkers");
    if (path == "system.cpu.doorbell_lock") return {"raise", "--doorbells"};
    if (path == "system.cpu.cores") return raise(host, "cpu.cores");
    if (path == "system.cpu.computing") return for_processor(host);
    if (path == "system.cpu.interrupt_latency") return lower(host, "cpu.interrupt_latency");
    if (path == "system.cpu.send_queue_depth") return {"raise", software.send_depth};
    // The remaining limits are named after their parameters.
    return std::ranges::count(values_, path, [](const auto& value) { return std::string_view(value.first); }) != 0
               ? raise(host, path)
               : Remedy{};
}

} // namespace rnicsim
