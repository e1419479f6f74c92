#include <rnicsim/abi/names.hpp>
#include <rnicsim/support/quantities.hpp>
#include <rnicsim/workloads/test_pattern.hpp>
#include <rnicsim/workloads/traffic.hpp>

#include <set>
#include <unordered_map>

namespace rnicsim {
namespace {

constexpr std::uint64_t most_buffer_bytes = 8 * GiB;

/// Consecutive messages start at different places of the source buffer, so their bytes differ.
constexpr std::uint64_t source_offset(std::uint64_t message) { return message % 61 * 64; }

std::uint32_t requester_of(const Flow& flow) {
    return flow.operation == FlowOperation::read ? flow.destination : flow.source;
}

/// A column of the results, and the statistics that it sums over all modules.
struct EventColumn {
    std::string_view name;
    std::array<std::string_view, 2> statistics;
};
constexpr auto event_columns = std::to_array<EventColumn>({{"drops", {"buffer_drops", "rx_buffer_drops"}},
                                                           {"pause_frames", {"tx_pause_frames"}},
                                                           {"ecn_marks", {"ecn_marks"}},
                                                           {"timeouts", {"local_ack_timeout_err"}},
                                                           {"retransmissions", {"retransmitted_packets"}},
                                                           {"rnr_naks", {"rnr_nak_retry_err"}}});

} // namespace

/// One host's share of the traffic. The last message of a written or sent flow carries the flow's number as
/// immediate data, which tells the destination that the flow has arrived.
class Traffic::HostProgram {
public:
    HostProgram(Traffic& traffic, std::uint32_t host, driver::Device& device)
        : traffic_(traffic), depth_(traffic.parameters_.depth), host_(host), machine_(device.machine()), pd_(device),
          source_(machine_, traffic.parameters_.message_size + page_size), source_region_(pd_, source_),
          cq_(device, completions_needed()) {
        if (SimulationContext::outermost().settings.payload) fill_with_pattern(source_.bytes(), host);
        for (const std::uint32_t number : traffic.connections_of_host_[host]) open(number);
        if (!traffic.shares_) return;
        payloads_ =
            backend().payload_accepted.subscribe([this, &shares = *traffic.shares_](QpNumber qp, std::size_t bytes) {
                if (const auto flow = flow_into_.find(qp); flow != flow_into_.end())
                    shares.note_packet(flow->second, bytes);
            });
    }
    HostProgram(const HostProgram&) = delete;
    HostProgram& operator=(const HostProgram&) = delete;

    void run() {
        meet();
        for (auto& [number, end] : ends_) connect(end);
        origin_ = std::chrono::ceil<std::chrono::milliseconds>(meet());
        if (!std::exchange(traffic_.origin_, origin_) && traffic_.on_start) traffic_.on_start();
        if (traffic_.shares_ && !traffic_.flows_.empty()) traffic_.shares_->begin(origin_ + traffic_.flows_[0].start);
        std::array<Completion, 16> completions;
        while (completions_due_ > 0) {
            while (!starts_.empty() && origin_ + starts_.begin()->first <= machine_.now()) {
                post_messages(*starts_.extract(starts_.begin()).mapped());
            }
            const Duration patience = starts_.empty() ? never : origin_ + starts_.begin()->first - machine_.now();
            machine_.note_full_queues(ends_without_room_ != 0, machine_.now());
            const std::size_t count = cq_.wait(completions, patience);
            machine_.note_full_queues(false, machine_.now() - poll_time(count));
            for (const Completion& completion : std::span(completions).first(count)) take(completion);
        }
        meet();
    }

private:
    struct End {
        Connection& connection;
        const Flow& first_flow;
        bool is_source;
        bool is_requester;
        driver::HostBuffer buffer{}; ///< the destination's, like the next
        std::unique_ptr<driver::MemoryRegion> region{};
        std::unique_ptr<driver::QueuePair> qp{};
        std::size_t next_flow = 0;
        std::uint64_t bytes_posted = 0; ///< of that flow
        std::uint64_t messages_posted = 0;
        std::uint32_t outstanding = 0;
        std::uint64_t receives_to_post = 0;
        bool lacks_room = false;
    };

    adapter::Backend& backend() { return traffic_.system_.node(host_).adapter.backend(); }
    Duration poll_time(std::size_t completions) const {
        const host::Cpu::Parameters& cost = traffic_.system_.node(host_).host.cpu.parameters();
        return cost.poll_call + static_cast<std::int64_t>(completions) * cost.poll_completion;
    }
    Time meet() { return traffic_.meeting_.attend(traffic_.system_.node(host_).host.cpu); }

    const Flow& first_flow_of(std::uint32_t number) const {
        return traffic_.flows_[traffic_.connections_[number].flows[0]];
    }

    bool is_requester(const Flow& flow) const { return requester_of(flow) == host_; }

    /// How many completions this host gets from a connection.
    std::uint64_t completions_of(std::uint32_t number) const {
        const Connection& connection = traffic_.connections_[number];
        const Flow& flow = first_flow_of(number);
        if (is_requester(flow) || flow.operation == FlowOperation::send) return connection.messages;
        return flow.operation == FlowOperation::write ? connection.flows.size() : 0;
    }

    /// Receives are posted twice as deep as requests, so that one is there while another is being replaced.
    std::uint32_t queue_depth(std::uint32_t number) const {
        const std::uint64_t most = is_requester(first_flow_of(number)) ? depth_ : 2 * depth_;
        return static_cast<std::uint32_t>(std::clamp<std::uint64_t>(completions_of(number), 1, most));
    }

    std::uint32_t completions_needed() const {
        std::uint32_t total = 1;
        for (const std::uint32_t number : traffic_.connections_of_host_[host_]) total += queue_depth(number);
        return total;
    }

    void open(std::uint32_t number) {
        Connection& connection = traffic_.connections_[number];
        const Flow& flow = first_flow_of(number);
        End& end = ends_.emplace(number, End{connection, flow, flow.source == host_, is_requester(flow)}).first->second;
        if (!end.is_source) {
            end.buffer = driver::HostBuffer(machine_, connection.longest_message);
            end.region = std::make_unique<driver::MemoryRegion>(pd_, end.buffer);
        }
        const std::uint32_t depth = queue_depth(number);
        const QpCapacity capacity{end.is_requester ? depth : 1, end.is_requester ? 1 : depth};
        end.qp = std::make_unique<driver::QueuePair>(pd_, cq_, cq_, driver::QueuePair::Options{.capacity = capacity});
        traffic_.offers_.tell({number,
                               end.is_source,
                               {end.qp->address(), region_of(end).address(), region_of(end).remote_key(),
                                static_cast<std::uint8_t>(pd_.device().capabilities().max_reads)}});
        if (!end.is_source) flow_into_[end.qp->address().qp] = connection.flows[0];
        completions_due_ += completions_of(number);
        if (end.is_requester) {
            starts_.emplace(flow.start, &end);
        } else {
            end.receives_to_post = completions_of(number);
        }
    }

    const driver::MemoryRegion& region_of(const End& end) const { return end.is_source ? source_region_ : *end.region; }
    static const Offer& peer_of(const End& end) {
        return end.is_source ? end.connection.destination : end.connection.source;
    }

    void connect(End& end) {
        end.qp->connect(peer_of(end).qp,
                        {.mtu = end.connection.mtu,
                         .timeout = traffic_.ack_timeout_,
                         .min_rnr_timer = 1,
                         .max_reads = std::min(end.connection.source.max_reads, end.connection.destination.max_reads),
                         .traffic_class = static_cast<std::uint8_t>(end.first_flow.priority << 5)});
        for (std::uint32_t i = 0; i < queue_depth(end.first_flow.connection); ++i) post_receive(end);
    }

    static void post_receive(End& end) {
        if (end.receives_to_post == 0) return;
        --end.receives_to_post;
        const Sge sge = end.region->sge(0, static_cast<std::uint32_t>(end.connection.longest_message));
        require_posted(end.qp->post_receive({.id = end.connection.flows[0], .sges = {&sge, 1}}));
    }

    void post_messages(End& end) {
        if (std::exchange(end.lacks_room, false)) --ends_without_room_;
        for (; end.next_flow < end.connection.flows.size(); ++end.outstanding) {
            const std::uint32_t number = end.connection.flows[end.next_flow];
            const Flow& flow = traffic_.flows_[number];
            if (flow.after && !traffic_.results_[*flow.after].arrived) return;
            if (end.outstanding == depth_) {
                end.lacks_room = true;
                ++ends_without_room_;
                return;
            }
            const std::uint64_t length = std::min(traffic_.parameters_.message_size, flow.bytes - end.bytes_posted);
            end.bytes_posted += length;
            const bool last = end.bytes_posted == flow.bytes;
            post_message(end, number, static_cast<std::uint32_t>(length), last);
            if (!last) continue;
            ++end.next_flow;
            end.bytes_posted = 0;
        }
    }

    void post_message(End& end, std::uint32_t flow, std::uint32_t length, bool last) {
        constexpr std::array<std::array<Opcode, 2>, 3> opcodes{{{Opcode::write, Opcode::write_with_immediate},
                                                                {Opcode::send, Opcode::send_with_immediate},
                                                                {Opcode::read, Opcode::read}}};
        const std::uint64_t offset = source_offset(end.messages_posted++);
        const Sge sge = region_of(end).sge(end.is_source ? offset : 0, length);
        require_posted(end.qp->post_send({.id = std::uint64_t{length} << 32 | flow,
                                          .opcode = opcodes[raw(end.first_flow.operation)][last ? 1 : 0],
                                          .sges = {&sge, length == 0 ? 0U : 1U},
                                          .remote_address = peer_of(end).address + (end.is_source ? 0 : offset),
                                          .remote_key = peer_of(end).key,
                                          .immediate = flow}));
    }

    static void require_posted(Error error) {
        if (error != Error::none) throw driver::DriverError(error, "a request could not be posted");
    }

    void take(const Completion& completion) {
        const auto number = static_cast<std::uint32_t>(completion.id);
        const Flow& flow = traffic_.flows_.at(number);
        if (completion.status != Status::success) fail(flow, fmt::format("failed with {}", name_of(completion.status)));
        End& end = ends_.at(flow.connection);
        --completions_due_;
        if (!end.is_requester) {
            post_receive(end);
            if ((completion.flags & completion_flags::has_immediate) != 0) note_arrival(end, completion.immediate);
            return;
        }
        traffic_.note_completion(number, static_cast<std::uint32_t>(completion.id >> 32), machine_.now() - origin_);
        if (!end.is_source && traffic_.results_[number].completed) note_arrival(end, number);
        --end.outstanding;
        post_messages(end);
    }

    void note_arrival(const End& end, std::uint32_t number) {
        const FlowState& state = traffic_.states_.at(number);
        traffic_.results_[number].arrived = machine_.now() - origin_;
        if (traffic_.shares_ && traffic_.flows_[number].bytes != 0) traffic_.shares_->note_arrival(machine_.now());
        if (number == end.connection.flows.back() && SimulationContext::outermost().settings.payload)
            verify(end, traffic_.flows_[number]);
        if (!state.successor) return;
        traffic_.results_[*state.successor].start = machine_.now() - origin_;
        post_messages(ends_.at(traffic_.flows_[*state.successor].connection));
    }

    void verify(const End& end, const Flow& flow) const {
        const std::uint64_t length = flow.bytes == 0 ? 0 : (flow.bytes - 1) % traffic_.parameters_.message_size + 1;
        const std::uint64_t offset = source_offset(end.connection.messages - 1);
        if (!holds_pattern(end.buffer.bytes().first(length), flow.source, offset))
            fail(flow, "arrived with wrong bytes");
    }

    [[noreturn]] static void fail(const Flow& flow, std::string_view how) {
        throw std::runtime_error(fmt::format("the flow from host{} to host{} {}", flow.source, flow.destination, how));
    }

    Traffic& traffic_;
    Subscription payloads_;
    const std::uint32_t depth_;
    const std::uint32_t host_;
    driver::Machine& machine_;
    driver::ProtectionDomain pd_;
    driver::HostBuffer source_;
    driver::MemoryRegion source_region_;
    driver::CompletionQueue cq_;
    std::map<std::uint32_t, End> ends_; ///< by connection
    std::unordered_map<QpNumber, std::uint32_t> flow_into_;
    std::multimap<Duration, End*> starts_;
    std::size_t ends_without_room_ = 0;
    std::uint64_t completions_due_ = 0;
    Time origin_{};
};

Traffic::Traffic(System& system, std::vector<Flow> flows, split::Lockstep* lockstep)
    : system_(system), parameters_(system.scenario().traffic), flows_(std::move(flows)), states_(flows_.size()),
      results_(flows_.size()), connections_of_host_(system.size()), meeting_(system.size(), lockstep),
      offers_(lockstep,
              [this](const OfferNews& news) {
                  Connection& connection = connections_[news.connection];
                  (news.from_source ? connection.source : connection.destination) = news.offer;
              }),
      reported_results_(lockstep, [this](const ResultNews& news) { take_result(news); }),
      reported_events_(lockstep, [this](const Events& more) {
          for (std::size_t i = 0; i < more.size(); ++i) events_[i] += more[i];
      }) {
    plan();
    ack_timeout_ = parameters_.ack_timeout ? *parameters_.ack_timeout
                                           : ack_timeout_for(round_trip_of(system.scenario(), load()).worst,
                                                             TrafficParameters::least_automatic_timeout);
    if (start_together(flows_)) shares_.emplace(flows_.size(), lockstep);
    for (std::uint32_t host = 0; host < system.size(); ++host) {
        if (system.simulates(host)) system.spawn(host, [this, host] { run_host(host); });
    }
}

void Traffic::run_host(std::uint32_t host) {
    Node& node = system_.node(host);
    {
        driver::Device device(node.machine(), node.driver_options());
        HostProgram(*this, host, device).run();
    }
    meeting_.attend(node.host.cpu); // so that every rank ends at one instant
}

bool Traffic::requests_here(const Flow& flow) const { return system_.simulates(requester_of(flow)); }

void Traffic::plan() {
    for (std::uint32_t number = 0; number < flows_.size(); ++number) {
        const Flow& flow = flows_[number];
        if (flow.connection == connections_.size()) {
            connections_.push_back({.mtu = system_.scenario().traffic_mtu(flow.source, flow.destination)});
            connections_of_host_[flow.source].push_back(flow.connection);
            connections_of_host_[flow.destination].push_back(flow.connection);
        }
        Connection& connection = connections_.at(flow.connection);
        connection.flows.push_back(number);
        connection.messages += std::max<std::uint64_t>(1, divide_rounding_up(flow.bytes, parameters_.message_size));
        connection.longest_message =
            std::max(connection.longest_message, std::min(flow.bytes, parameters_.message_size));
        if (flow.after) states_[*flow.after].successor = number;
        results_[number].start = flow.start;
    }
    std::uint64_t buffer_bytes = connections_of_host_.size() * parameters_.message_size;
    for (const Connection& connection : connections_) buffer_bytes += round_up(connection.longest_message, page_size);
    if (buffer_bytes <= most_buffer_bytes) return;
    throw InputError(fmt::format("the flows need more than {} of buffers; use fewer, or lower traffic.message_size",
                                 format_size(most_buffer_bytes)));
}

Load Traffic::load() const {
    Load load{.outstanding_packets = 0};
    const auto packets_for = [this](std::uint64_t bytes, const Connection& connection) {
        const std::uint64_t packet = std::min<std::uint64_t>(connection.mtu, parameters_.message_size);
        return std::max<std::uint64_t>(divide_rounding_up(bytes, packet), 1);
    };
    std::uint8_t lowest_priority = net::priorities;
    for (const Flow& flow : flows_) lowest_priority = std::min(lowest_priority, flow.priority);
    std::uint64_t outstanding_bytes = 0;
    for (const Connection& connection : connections_) {
        std::uint64_t bytes = 0;
        for (const std::uint32_t number : connection.flows) bytes += flows_[number].bytes;
        const Flow& first = flows_[connection.flows[0]];
        if (first.priority > lowest_priority) load.favoured_packets += packets_for(bytes, connection);
        load.reads = load.reads || first.operation == FlowOperation::read;
        bytes = std::min(bytes, parameters_.depth * parameters_.message_size);
        outstanding_bytes += bytes;
        load.outstanding_packets += packets_for(bytes, connection);
    }
    load.packet_bytes = outstanding_bytes / std::max<std::uint64_t>(load.outstanding_packets, 1);
    for (std::uint32_t host = 0; host < connections_of_host_.size(); ++host) {
        if (connections_of_host_[host].empty()) continue;
        std::set<std::uint32_t> senders;
        for (const std::uint32_t number : connections_of_host_[host]) {
            if (const Flow& flow = flows_[connections_[number].flows[0]]; flow.destination == host)
                senders.insert(flow.source);
        }
        load.hosts.push_back(host);
        load.fan_in = std::max<std::uint64_t>(load.fan_in, senders.size());
        load.connections = std::max<std::uint64_t>(load.connections, connections_of_host_[host].size());
    }
    return load;
}

void Traffic::note_completion(std::uint32_t flow, std::uint32_t bytes, Duration time) {
    if ((states_[flow].bytes_done += bytes) < flows_[flow].bytes) return;
    results_[flow].completed = time;
    if (++flows_done_ == flows_.size() && on_end) on_end();
}

void Traffic::report() {
    for (std::uint32_t i = 0; i < flows_.size(); ++i) {
        if (!system_.simulates(flows_[i].source) && !system_.simulates(flows_[i].destination)) continue;
        if (shares_) results_[i].concurrent_bytes = shares_->bytes_of(i);
        reported_results_.tell({i, results_[i]});
    }
    static_assert(event_columns.size() == Events{}.size());
    Events events{};
    for (const Module* module : all_modules()) {
        for (const Statistic& statistic : module->statistics()) {
            for (std::size_t i = 0; i < events.size(); ++i) {
                if (std::ranges::count(event_columns[i].statistics, statistic.name) != 0)
                    events[i] += static_cast<std::uint64_t>(statistic.value);
            }
        }
    }
    reported_events_.tell(events);
}

/// The two ends of a flow may be on different ranks, and each knows a part.
void Traffic::take_result(const ResultNews& news) {
    FlowResult& known = results_[news.flow];
    known = {std::max(known.start, news.result.start), std::max(known.completed, news.result.completed),
             std::max(known.arrived, news.result.arrived),
             std::max(known.concurrent_bytes, news.result.concurrent_bytes)};
}

std::string Traffic::progress() const {
    if (!origin_) return "connecting";
    double done = 0;
    double all = 0;
    std::size_t flows = 0;
    for (std::size_t i = 0; i < flows_.size(); ++i) {
        if (!requests_here(flows_[i])) continue;
        ++flows;
        done += static_cast<double>(states_[i].bytes_done);
        all += static_cast<double>(flows_[i].bytes);
    }
    return fmt::format("{} of {} flows done, {:.0f}% of the bytes", flows_done_, flows,
                       100 * done / std::max(all, 1.0));
}

Table Traffic::summary() const {
    Table table = summarise_flows(flows_, results_);
    for (std::size_t i = 0; i < events_.size(); ++i) {
        table.columns.push_back({std::string(event_columns[i].name)});
        // A real device does not tell them.
        table.rows[0].push_back(system_.scenario().external.verbs_backend ? Table::Cell{} : events_[i]);
        if (event_columns[i].name != "ecn_marks") continue;
        table.columns.push_back({"started_us", 0});
        table.rows[0].push_back(origin_ ? to_microseconds(*origin_) : Table::Cell{});
    }
    return table;
}

} // namespace rnicsim
