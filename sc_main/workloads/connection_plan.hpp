#pragma once

#include <rnicsim/scenario/queueing.hpp>
#include <rnicsim/workloads/workload.hpp>

namespace rnicsim {

/// A pair of QPs, and all the flows that will use it.
struct Connection {
    Flow first_flow;
    TaskId first_number = 0;
    std::uint32_t flows = 0;
    std::uint64_t bytes = 0;
    std::uint64_t messages = 0;
    std::uint32_t longest_message = 1;
    std::uint16_t mtu = 0;

    /// How many completions a host gets from it. A WRITE has one at its destination only for a flow's last message.
    std::uint64_t completions_at(std::uint32_t host) const {
        if (host == first_flow.requester() || first_flow.operation == FlowOperation::send) return messages;
        return first_flow.operation == FlowOperation::write ? flows : 0;
    }
};

/// What is known of a workload's connections before the run.
class ConnectionPlan {
public:
    /// Throws InputError.
    ConnectionPlan(const Scenario& scenario, const Workload& workload);

    /// Whether QPs are made as flows need them and then used again, or all before the traffic starts.
    bool pooled() const { return pooled_; }
    std::size_t size() const { return connections_.size(); }
    const Connection& operator[](std::uint32_t number) const { return connections_[number]; }
    const std::vector<std::uint32_t>& connections_of(std::uint32_t host) const { return of_host_[host]; }
    /// The QPs' attribute.
    std::uint8_t ack_timeout() const { return ack_timeout_; }
    /// The longest time-out that a requester's adapter makes of that.
    Duration effective_ack_timeout() const;

    /// Of a connection's send or receive queue at a host.
    std::uint32_t queue_depth(std::uint32_t number, std::uint32_t host) const;
    /// Enough for all of a host's connections at once.
    std::uint64_t cq_entries(std::uint32_t host) const;
    /// What a host's adapter will publish.
    Capabilities limits_of(std::uint32_t host) const;

private:
    std::uint64_t dedicated_buffer_bytes() const;
    bool fit_dedicated() const;
    bool choose_pool(const Workload& workload) const;
    Load load(const Workload& workload) const;

    const Scenario& scenario_;
    std::vector<Connection> connections_;
    std::vector<std::vector<std::uint32_t>> of_host_;
    bool pooled_ = false;
    std::uint8_t ack_timeout_ = 0;
};

} // namespace rnicsim
