#include <rnicsim/workloads/ideal_time.hpp>
#include <rnicsim/workloads/idle_host.hpp>
#include <rnicsim/workloads/test_pattern.hpp>

#include <numeric>
#include <unordered_set>

namespace rnicsim {
namespace {

constexpr std::size_t route_bytes = 14 + 20 + 8;         ///< Ethernet, IPv4 and UDP
constexpr std::size_t bare_frame = route_bytes + 12 + 4; ///< with the BTH and the ICRC
constexpr std::size_t reth_bytes = 16;
constexpr std::size_t aeth_bytes = 4;
constexpr std::size_t immediate_bytes = 4;

/// The links and switches from one host to another.
class IdlePath {
public:
    /// Takes the way that brings so many bytes soonest.
    IdlePath(System& system, std::uint32_t from, std::uint32_t to, std::uint64_t bytes)
        : hops_(std::ranges::min(system.fabric().best_ways(from, to), {},
                                 [bytes](const Fabric::Way& way) {
                                     return to_seconds(way.delay) + 8 * static_cast<double>(bytes) / way.rate;
                                 })
                    .hops),
          links_(hops_.size()), switch_latency_(system.scenario().switches.latency) {}

    Duration first_slot(std::size_t frame_bytes) const { return slot(*hops_[0], frame_bytes); }
    /// When the frame has left its host, and when it has reached the other.
    std::pair<Time, Time> carry(Time at, std::size_t frame_bytes) {
        const Time left = links_[0].pass(at, first_slot(frame_bytes));
        at = left + hops_[0]->lane->delay();
        for (std::size_t i = 1; i < hops_.size(); ++i)
            at = links_[i].pass(at + switch_latency_, slot(*hops_[i], frame_bytes)) + hops_[i]->lane->delay();
        return {left, at};
    }

private:
    static Duration slot(const Fabric::Hop& hop, std::size_t frame_bytes) {
        // Only its size and its type count.
        static constexpr auto ipv4_frame = [] {
            std::array<std::uint8_t, net::longest_frame> bytes{};
            bytes[12] = 0x08;
            return bytes;
        }();
        return hop.rate.time_for(net::wire_bytes(ConstBytes(ipv4_frame).first(frame_bytes), hop.framing));
    }

    std::vector<const Fabric::Hop*> hops_;
    std::vector<Server> links_;
    Duration switch_latency_;
};

/// The entries that earlier flows have left in a host's translation cache; null if everything hits.
using Translations = std::unordered_set<std::uint64_t>*;

/// One end of a lone flow.
struct LoneEnd {
    IdleHost host;
    IdlePath path; ///< to the other
    Translations translations;
    std::uint64_t buffer;
    bool context_misses;
    bool first_access_misses = false; ///< though its entry is among the translations

    /// When a range of its buffer is translated.
    Time translate(Time at, std::uint64_t offset, std::uint64_t bytes) {
        if (translations == nullptr) return at;
        const adapter::Parameters& adapter = host.node().adapter;
        const std::uint64_t span = adapter.roce.translation_span;
        Time done = at;
        for (std::uint64_t key = (buffer + offset) / span; key <= (buffer + offset + bytes - 1) / span; ++key) {
            if (std::exchange(first_access_misses, false) || translations->insert(key).second)
                done = host.read(at, adapter.translation_cache.entry_size);
        }
        return done;
    }
    /// When a frame that has come is before the transport.
    Time admit(Time at, std::size_t frame_bytes) {
        at = host.receive(at, frame_bytes);
        return std::exchange(context_misses, false) ? host.read(at, host.node().adapter.qp_cache.entry_size) : at;
    }
};

/// Follows a flow's packets through the stages that they pass, each of which serves them in turn.
class LoneFlow {
public:
    LoneFlow(const Flow& flow, const TrafficParameters& traffic, std::uint16_t mtu, LoneEnd& source,
             LoneEnd& destination, bool has_cold_connection)
        : flow_(flow), message_size_(traffic.message_size), mtu_(mtu), reads_(flow.operation == FlowOperation::read),
          source_(source), destination_(destination), requester_(reads_ ? destination : source),
          engine_(source.host.node().adapter.roce), lacks_receive_(has_cold_connection && !reads_),
          depth_(reads_ ? std::min({traffic.depth, source.host.node().adapter.limits.max_reads,
                                    destination.host.node().adapter.limits.max_reads})
                        : traffic.depth),
          window_bytes_(engine_.transmit_window(source.host.node().adapter.mac.rate)) {}

    Duration time(Time start) {
        const std::uint64_t messages = std::max<std::uint64_t>(1, divide_rounding_up(flow_.bytes, message_size_));
        for (std::uint64_t message = 0; message < messages; ++message) {
            if (message >= depth_) {
                while (completions_.empty()) read_deferred();
                start = completions_.pop();
            }
            take_message(message, issue(start), message + 1 == messages);
        }
        while (!deferred_.empty()) read_deferred();
        return end_;
    }

private:
    struct Packet {
        std::uint64_t offset = 0; ///< in its message
        std::uint64_t source_address = 0;
        std::uint64_t bytes = 0;
        std::size_t frame_bytes = 0;
        bool ends_message = false;
        bool ends_flow = false;
        Time on_chip = never;
    };

    /// When the source's transport may begin a message.
    Time issue(Time at) {
        at = requester_.host.post(at, std::exchange(requester_.context_misses, false),
                                  flow_.bytes == 0 && flow_.operation == FlowOperation::send, reads_);
        if (!reads_) return at;
        constexpr std::size_t request = bare_frame + reth_bytes;
        return source_.admit(destination_.path.carry(destination_.host.transmit(at, request), request).second, request);
    }

    void take_message(std::uint64_t message, Time at, bool is_last) {
        const std::uint64_t length = std::min(message_size_, flow_.bytes - message * message_size_);
        for (std::uint64_t offset = 0; offset == 0 || offset < length; offset += mtu_) {
            Packet packet{.offset = offset, .bytes = std::min<std::uint64_t>(mtu_, length - offset)};
            packet.source_address = source_.buffer + source_offset(message) + offset;
            packet.ends_message = offset + mtu_ >= length;
            packet.ends_flow = packet.ends_message && is_last;
            packet.frame_bytes = bare_frame + round_up(packet.bytes, 4) + header_bytes(packet);
            // The read of a packet whose translation was missing goes behind those that were asked for meanwhile.
            const auto room = [&] { return std::max({at, taken_, window_.down_to(window_bytes_ - 1)}); };
            while (!deferred_.empty() && deferred_.front().first <= room()) read_deferred();
            // The headers of small packets can fill the window, which ends the burst.
            if (room() == never) send_burst(outgoing_.size());
            taken_ = room();
            window_.take(packet.frame_bytes);
            const Time translated =
                packet.bytes == 0 ? taken_ : source_.translate(taken_, source_offset(message) + offset, packet.bytes);
            if (translated != taken_) {
                deferred_.push({translated, sent_ + outgoing_.size()});
            } else {
                packet.on_chip =
                    packet.bytes == 0 ? taken_ : source_.host.gather(taken_, packet.bytes, packet.source_address);
            }
            outgoing_.push(packet);
            send_ready_packets();
        }
    }

    std::size_t header_bytes(const Packet& packet) const {
        if (reads_) return packet.offset == 0 || packet.ends_message ? aeth_bytes : 0;
        return (flow_.operation == FlowOperation::write && packet.offset == 0 ? reth_bytes : 0) +
               (packet.ends_flow ? immediate_bytes : 0);
    }

    void read_deferred() {
        const auto [at, number] = deferred_.pop();
        Packet& packet = outgoing_[number - sent_];
        packet.on_chip = source_.host.gather(at, packet.bytes, packet.source_address);
        send_ready_packets();
    }

    void send_ready_packets() {
        for (std::size_t count = 0; count < outgoing_.size() && outgoing_[count].on_chip != never;) {
            if (outgoing_[count++].ends_message || count == engine_.gather_packets) send_burst(std::exchange(count, 0));
        }
    }

    void send_burst(std::size_t count) {
        Time on_chip{};
        for (std::size_t i = 0; i < count; ++i) on_chip = std::max(on_chip, outgoing_[i].on_chip);
        for (; count > 0; --count, ++sent_) {
            const Packet packet = outgoing_.pop();
            Time at = source_.host.transmit(on_chip, packet.frame_bytes) +
                      (packet.bytes != 0 ? engine_.gather_latency : 0ns) + (reads_ ? engine_.response_latency : 0ns);
            const Duration gap = engine_.message_gap + (reads_ ? engine_.read_gap : 0ns);
            const Duration slot = source_.path.first_slot(packet.frame_bytes) + (packet.ends_message ? gap : 0ns);
            at = egress_.pass(at, slot) - slot;
            const auto [left, arrived] = source_.path.carry(at, packet.frame_bytes);
            window_.give_back(left, packet.frame_bytes);
            place(packet, destination_.admit(arrived, packet.frame_bytes));
        }
    }

    void place(const Packet& packet, Time at) {
        IdleHost& host = destination_.host;
        at = std::max({at, receiver_free_, writes_.down_to(host.node().adapter.roce.write_window - 1)});
        if (flow_.operation == FlowOperation::send ? packet.offset == 0 : packet.ends_flow && !reads_)
            at += host.node().adapter.roce.receive_time;
        if ((flow_.operation == FlowOperation::send || packet.ends_flow) && std::exchange(lacks_receive_, false))
            at = host.find_receive(at);
        receiver_free_ = at;
        if (packet.bytes != 0) {
            receiver_free_ = destination_.translate(at, packet.offset, packet.bytes);
            writes_.take(packet.bytes);
            const std::uint64_t address = destination_.buffer + packet.offset;
            writes_.give_back(host.write(receiver_free_, packet.bytes, address, packet.ends_message), packet.bytes);
        }
        if (!packet.ends_message) return;
        const Time seen = host.complete(receiver_free_);
        completions_.push(reads_ ? seen : acknowledge(at));
        end_ = std::max(seen, completions_.back());
    }

    Time acknowledge(Time at) {
        constexpr std::size_t ack = bare_frame + aeth_bytes;
        return source_.host.complete(
            source_.admit(destination_.path.carry(destination_.host.transmit(at, ack), ack).second, ack));
    }

    const Flow& flow_;
    const std::uint64_t message_size_;
    const std::uint16_t mtu_;
    const bool reads_;
    LoneEnd& source_;
    LoneEnd& destination_;
    LoneEnd& requester_;
    const adapter::RoceParameters& engine_; ///< the source's
    bool lacks_receive_;
    const std::uint32_t depth_;
    const std::uint64_t window_bytes_;

    Credits window_; ///< of packets that have been made and have not left
    Credits writes_;
    Server egress_;
    Fifo<Packet> outgoing_;
    Fifo<std::pair<Time, std::uint64_t>> deferred_; ///< when a packet's translation comes, and its number
    Fifo<Time> completions_;
    std::uint64_t sent_ = 0;
    Time taken_{};
    Time receiver_free_{};
    Time end_{};
};

} // namespace

void find_ideal_times(System& system, const Workload& workload, const ConnectionPlan& plan,
                      std::span<FlowResult> results) {
    const Scenario& scenario = system.scenario();
    const bool loose = scenario.simulation.timing == "lt";
    const bool starts_cold = !loose && !plan.pooled();
    std::vector<NodeParameters> nodes;
    nodes.reserve(system.size());
    for (std::size_t host = 0; host < system.size(); ++host) nodes.push_back(scenario.cabled_host(host).node);
    std::vector<std::unordered_set<std::uint64_t>> translations(system.size());
    std::vector<std::unique_ptr<host::DmaCache>> caches(system.size());
    for (std::size_t host = 0; host < system.size() && !loose; ++host) {
        const host::DmaCache::Parameters& cache = nodes[host].host.memory.cache;
        if (cache.size != 0) caches[host] = std::make_unique<host::DmaCache>(cache);
    }
    std::vector<bool> used(plan.size());

    std::vector<TaskId> order(results.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [results](TaskId flow) { return results[flow].start; });
    std::vector<bool> source_misses(results.size());
    auto next_to_start = order.begin();
    for (const TaskId number : order) {
        // Of flows that start together, every source reads before any destination writes.
        for (; starts_cold && next_to_start != order.end() && results[*next_to_start].start == results[number].start;
             ++next_to_start) {
            const Flow& starting = workload.flows()[*next_to_start];
            const std::uint64_t entry =
                results[*next_to_start].source_page * page_size / nodes[starting.source].adapter.roce.translation_span;
            source_misses[*next_to_start] = starting.bytes != 0 && translations[starting.source].insert(entry).second;
        }
        const Flow& flow = workload.flows()[number];
        FlowResult& result = results[number];
        if (!result.end()) continue;
        const bool is_new = !plan.pooled() && !used[flow.connection];
        used[flow.connection] = true;
        const auto end_at = [&](std::uint32_t host, std::uint32_t peer, std::uint64_t page) {
            return LoneEnd{{nodes[host], loose, caches[host].get()},
                           {system, host, peer, host == flow.source ? flow.bytes : 0},
                           starts_cold ? &translations[host] : nullptr,
                           page * page_size,
                           starts_cold && is_new};
        };
        LoneEnd source = end_at(flow.source, flow.destination, result.source_page);
        source.first_access_misses = source_misses[number];
        LoneEnd destination = end_at(flow.destination, flow.source, result.destination_page);
        // A program that wakes for a flow's start polls once before it posts.
        const IdleHost& requester = (flow.requester() == flow.source ? source : destination).host;
        const Duration waking = workload.needs(number) == 0 ? requester.empty_poll() : 0ns;
        result.ideal =
            LoneFlow(flow, scenario.traffic, plan[flow.connection].mtu, source, destination, is_new).time(waking);
    }
}

} // namespace rnicsim
