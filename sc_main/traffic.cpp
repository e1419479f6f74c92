#include <rnicsim/abi/names.hpp>
#include <rnicsim/platform/test_pattern.hpp>
#include <rnicsim/platform/traffic.hpp>
#include <rnicsim/tlm/quantities.hpp>

namespace rnicsim {
namespace {

constexpr std::uint64_t most_buffer_bytes = 8 * GiB;

/// Consecutive messages start at different places of the source buffer, so their bytes differ.
constexpr std::uint64_t source_offset(std::uint64_t message) { return message % 61 * 64; }

std::uint32_t requester_of(const Flow& flow) {
    return flow.operation == FlowOperation::read ? flow.destination : flow.source;
}

std::uint64_t total_of(std::string_view statistic_name) {
    double total = 0;
    for (const Module* module : all_modules()) {
        for (const Statistic& statistic : module->statistics())
            total += statistic.name == statistic_name ? statistic.value : 0;
    }
    return static_cast<std::uint64_t>(total);
}

} // namespace

/// One host's share of the traffic. The last message of a written or sent flow carries the flow's number as
/// immediate data, which tells the destination that the flow has arrived.
class Traffic::HostProgram {
public:
    HostProgram(Traffic& traffic, std::uint32_t host, driver::Device& device)
        : traffic_(traffic), depth_(traffic.parameters_.depth), host_(host), machine_(device.machine()), pd_(device),
          source_(machine_, traffic.parameters_.message_size + page_size), source_region_(pd_, source_),
          cq_(device, completions_needed()) {
        if (simulation_settings().payload) fill_with_pattern(source_.bytes(), host);
        for (const std::uint32_t number : traffic.connections_of_host_[host]) open(number);
    }

    void run() {
        meet();
        for (auto& [number, end] : ends_) connect(end);
        origin_ = std::chrono::ceil<std::chrono::milliseconds>(meet());
        if (!std::exchange(traffic_.origin_, origin_) && traffic_.on_start) traffic_.on_start();
        std::array<Completion, 16> completions;
        while (completions_due_ > 0) {
            while (!starts_.empty() && origin_ + starts_.begin()->first <= machine_.now()) {
                post_messages(*starts_.extract(starts_.begin()).mapped());
            }
            const Duration patience = starts_.empty() ? never : origin_ + starts_.begin()->first - machine_.now();
            for (const Completion& completion : std::span(completions).first(cq_.wait(completions, patience))) {
                take(completion);
            }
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
    };

    Time meet() { return traffic_.meeting_.attend(traffic_.platform_.node(host_).host.cpu); }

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
        traffic_.offers_.tell(
            {number, end.is_source, {end.qp->address(), region_of(end).address(), region_of(end).remote_key()}});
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
        end.qp->connect(peer_of(end).qp, {.mtu = static_cast<std::uint16_t>(traffic_.parameters_.mtu),
                                          .timeout = static_cast<std::uint8_t>(traffic_.parameters_.ack_timeout),
                                          .min_rnr_timer = 1,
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
        for (; end.outstanding < depth_ && end.next_flow < end.connection.flows.size(); ++end.outstanding) {
            const std::uint32_t number = end.connection.flows[end.next_flow];
            const Flow& flow = traffic_.flows_[number];
            if (flow.after && !traffic_.states_[*flow.after].arrived) return;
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
        traffic_.note_completion(number, static_cast<std::uint32_t>(completion.id >> 32), machine_.now(), origin_);
        if (!end.is_source && traffic_.results_[number].end) note_arrival(end, number);
        --end.outstanding;
        post_messages(end);
    }

    void note_arrival(const End& end, std::uint32_t number) {
        FlowState& state = traffic_.states_.at(number);
        state.arrived = true;
        if (number == end.connection.flows.back() && simulation_settings().payload)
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
    const std::uint32_t depth_;
    const std::uint32_t host_;
    driver::Machine& machine_;
    driver::ProtectionDomain pd_;
    driver::HostBuffer source_;
    driver::MemoryRegion source_region_;
    driver::CompletionQueue cq_;
    std::map<std::uint32_t, End> ends_; ///< by connection
    std::multimap<Duration, End*> starts_;
    std::uint64_t completions_due_ = 0;
    Time origin_{};
};

Traffic::Traffic(Platform& platform, TrafficParameters parameters, std::vector<Flow> flows, split::Lockstep* lockstep)
    : platform_(platform), parameters_(std::move(parameters)), flows_(std::move(flows)), states_(flows_.size()),
      results_(flows_.size()), connections_of_host_(platform.size()), meeting_(platform.size(), lockstep),
      offers_(lockstep,
              [this](const OfferNews& news) {
                  Connection& connection = connections_[news.connection];
                  (news.from_source ? connection.source : connection.destination) = news.offer;
              }),
      ends_(lockstep, [this](Time end) { first_end_ = std::min(first_end_, end); }),
      reported_results_(lockstep, [this](const ResultNews& news) { results_[news.flow] = news.result; }),
      reported_events_(lockstep, [this](const FabricEvents& more) {
          fabric_events_.drops += more.drops;
          fabric_events_.pause_frames += more.pause_frames;
          fabric_events_.ecn_marks += more.ecn_marks;
      }) {
    plan();
    for (std::uint32_t host = 0; host < platform.size(); ++host) {
        if (platform.simulates(host)) platform.spawn(host, [this, host] { run_host(host); });
    }
}

void Traffic::run_host(std::uint32_t host) {
    Node& node = platform_.node(host);
    {
        driver::Device device(node.machine(), node.driver_options());
        HostProgram(*this, host, device).run();
    }
    meeting_.attend(node.host.cpu); // so that every rank ends at one instant
}

bool Traffic::requests_here(const Flow& flow) const { return platform_.simulates(requester_of(flow)); }

void Traffic::plan() {
    for (std::uint32_t number = 0; number < flows_.size(); ++number) {
        const Flow& flow = flows_[number];
        if (flow.connection == connections_.size()) {
            connections_.emplace_back();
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

void Traffic::note_completion(std::uint32_t flow, std::uint32_t bytes, Time at, Time origin) {
    if (at <= first_end_) recent_steps_.push({at, flow, bytes});
    count_steps_before(now() - split::longest_window);
    if ((states_[flow].bytes_done += bytes) < flows_[flow].bytes) return;
    results_[flow].end = at - origin;
    if (++flows_done_ == flows_.size() && on_end) on_end();
    if (at < first_end_) ends_.tell(at);
}

void Traffic::count_steps_before(Time time) {
    while (!recent_steps_.empty() && recent_steps_.front().at < time) {
        const Step step = recent_steps_.pop();
        if (step.at <= first_end_) results_[step.flow].bytes_at_first_end += step.bytes;
    }
}

void Traffic::report() {
    count_steps_before(never);
    for (std::size_t i = 0; i < flows_.size(); ++i) {
        if (requests_here(flows_[i])) reported_results_.tell({i, results_[i]});
    }
    reported_events_.tell(
        {total_of("buffer_drops") + total_of("rx_buffer_drops"), total_of("tx_pause_frames"), total_of("ecn_marks")});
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
    table.columns.insert(table.columns.end(), {{"drops"}, {"pause_frames"}, {"ecn_marks"}, {"started_us", 0}});
    table.rows[0].insert(table.rows[0].end(),
                         {fabric_events_.drops, fabric_events_.pause_frames, fabric_events_.ecn_marks,
                          origin_ ? to_microseconds(*origin_) : Table::Cell{}});
    return table;
}

} // namespace rnicsim
