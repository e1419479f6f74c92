#include <rnicsim/support/quantities.hpp>
#include <rnicsim/workloads/connection_plan.hpp>

#include <set>

namespace rnicsim {
namespace {

constexpr std::uint64_t most_buffer_bytes = 8 * GiB;
/// Of those that "auto" makes dedicated. Each costs about 52 KB for the whole run.
constexpr std::size_t most_dedicated_connections = 131'072;

} // namespace

ConnectionPlan::ConnectionPlan(const Scenario& scenario, const Workload& workload)
    : scenario_(scenario), of_host_(scenario.fabric.hosts) {
    const TrafficParameters& traffic = scenario.traffic;
    connections_.reserve(workload.connections());
    for (TaskId number = 0; number < workload.flows().size(); ++number) {
        const Flow& flow = workload.flows()[number];
        if (flow.connection == connections_.size()) {
            connections_.push_back({.first_flow = flow,
                                    .first_number = number,
                                    .mtu = scenario.traffic_mtu(flow.source, flow.destination)});
            of_host_.at(flow.source).push_back(flow.connection);
            of_host_.at(flow.destination).push_back(flow.connection);
        }
        Connection& connection = connections_.at(flow.connection);
        ++connection.flows;
        connection.bytes += flow.bytes;
        connection.messages += std::max<std::uint64_t>(1, divide_rounding_up(flow.bytes, traffic.message_size));
        connection.longest_message =
            std::max<std::uint32_t>(connection.longest_message, std::min(flow.bytes, traffic.message_size));
    }
    pooled_ = choose_pool(workload);
    if (!pooled_ && dedicated_buffer_bytes() > most_buffer_bytes) {
        throw InputError(fmt::format("dedicated connections need more than {} of buffers for these flows; pool them, "
                                     "or lower traffic.message_size",
                                     format_size(most_buffer_bytes)));
    }
    ack_timeout_ = traffic.ack_timeout ? *traffic.ack_timeout
                                       : ack_timeout_for(round_trip_of(scenario, load(workload)).worst,
                                                         TrafficParameters::least_automatic_timeout);
}

Duration ConnectionPlan::effective_ack_timeout() const {
    Duration longest = roce::ack_timeout(ack_timeout_);
    for (std::uint32_t host = 0; host < of_host_.size(); ++host) {
        const auto requests = [&](std::uint32_t number) { return connections_[number].first_flow.requester() == host; };
        if (std::ranges::none_of(of_host_[host], requests)) continue;
        const roce::AckTimerSettings timer = scenario_.host(host).node.adapter.roce.transport.ack_timer;
        longest = std::max(longest, timer.timeout_for(ack_timeout_));
    }
    return longest;
}

std::uint32_t ConnectionPlan::queue_depth(std::uint32_t number, std::uint32_t host) const {
    // Receives are posted twice as deep as requests, so that one is there while another is being replaced.
    const Connection& connection = connections_[number];
    const std::uint64_t most = scenario_.traffic.depth * (connection.first_flow.requester() == host ? 1 : 2);
    return static_cast<std::uint32_t>(std::clamp<std::uint64_t>(connection.completions_at(host), 1, most));
}

std::uint64_t ConnectionPlan::cq_entries(std::uint32_t host) const {
    std::uint64_t total = 1;
    for (const std::uint32_t number : of_host_[host]) total += queue_depth(number, host);
    return total;
}

Capabilities ConnectionPlan::limits_of(std::uint32_t host) const {
    const NodeParameters node = scenario_.host(host).node;
    return interfaces::make_interface(node.interface).formats->limit(node.adapter.limits);
}

std::uint64_t ConnectionPlan::dedicated_buffer_bytes() const {
    std::uint64_t bytes = of_host_.size() * scenario_.traffic.message_size;
    for (const Connection& connection : connections_) bytes += round_up(connection.longest_message, page_size);
    return bytes;
}

bool ConnectionPlan::fit_dedicated() const {
    if (size() > most_dedicated_connections || dedicated_buffer_bytes() > most_buffer_bytes) return false;
    for (std::uint32_t host = 0; host < of_host_.size(); ++host) {
        const Capabilities limits = limits_of(host);
        if (of_host_[host].size() >= limits.max_qps || cq_entries(host) > limits.max_cq_entries) return false;
    }
    return true;
}

bool ConnectionPlan::choose_pool(const Workload& workload) const {
    const std::string& wanted = scenario_.traffic.connections;
    if (scenario_.external.verbs_backend) {
        if (wanted == "pooled") throw InputError("traffic.connections: a real device's QPs cannot be pooled");
        return false;
    }
    return wanted == "auto" ? workload.prefers_pool || !fit_dedicated() : wanted == "pooled";
}

Load ConnectionPlan::load(const Workload& workload) const {
    const TrafficParameters& traffic = scenario_.traffic;
    Load load{.outstanding_packets = 0};
    const auto packets_for = [&traffic](std::uint64_t bytes, const Connection& connection) {
        const std::uint64_t packet = std::min<std::uint64_t>(connection.mtu, traffic.message_size);
        return std::max<std::uint64_t>(divide_rounding_up(bytes, packet), 1);
    };
    std::uint8_t lowest_priority = net::priorities;
    for (const Flow& flow : workload.flows()) lowest_priority = std::min(lowest_priority, flow.priority);
    std::uint64_t outstanding_bytes = 0;
    for (const Connection& connection : connections_) {
        const Flow& first = connection.first_flow;
        if (first.priority > lowest_priority) load.favoured_packets += packets_for(connection.bytes, connection);
        load.reads = load.reads || first.operation == FlowOperation::read;
        const std::uint64_t bytes = std::min(connection.bytes, traffic.depth * traffic.message_size);
        outstanding_bytes += bytes;
        load.outstanding_packets += packets_for(bytes, connection);
    }
    load.packet_bytes = outstanding_bytes / std::max<std::uint64_t>(load.outstanding_packets, 1);
    for (std::uint32_t host = 0; host < of_host_.size(); ++host) {
        if (of_host_[host].empty()) continue;
        std::set<std::uint32_t> senders;
        for (const std::uint32_t number : of_host_[host]) {
            if (const Flow& flow = connections_[number].first_flow; flow.destination == host)
                senders.insert(flow.source);
        }
        load.hosts.push_back(host);
        load.fan_in = std::max<std::uint64_t>(load.fan_in, senders.size());
        load.connections = std::max<std::uint64_t>(load.connections, of_host_[host].size());
    }
    return load;
}

} // namespace rnicsim
