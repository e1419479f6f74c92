#pragma once

#include <rnicsim/driver/verbs.hpp>
#include <rnicsim/platform/barrier.hpp>
#include <rnicsim/platform/flows.hpp>
#include <rnicsim/platform/platform.hpp>

namespace rnicsim {

/// Runs flows with the reference driver on every host, and records when each ends.
class Traffic {
public:
    /// Starts the programs. Throws InputError.
    Traffic(Platform& platform, TrafficParameters parameters, std::vector<Flow> flows);

    std::string progress() const;
    /// With what the fabric did to the frames.
    Table summary() const;
    Table per_flow() const { return list_flows(flows_, results_); }

private:
    class HostProgram;

    /// What one end tells the other.
    struct Offer {
        driver::QpAddress qp;
        std::uint64_t address = 0;
        MemoryKey key{};
    };
    struct Connection {
        std::vector<std::uint32_t> flows;
        std::uint64_t messages = 0;
        std::uint64_t longest_message = 1;
        Offer source;
        Offer destination;
    };
    struct FlowState {
        std::uint64_t bytes_done = 0;
        bool arrived = false;
        std::optional<std::uint32_t> successor;
    };

    void plan();
    void note_completion(std::uint32_t flow, std::uint32_t bytes, Time at);

    const TrafficParameters parameters_;
    const std::vector<Flow> flows_;
    std::vector<FlowState> states_;
    std::vector<FlowResult> results_;
    std::vector<Connection> connections_;
    std::vector<std::vector<std::uint32_t>> connections_of_host_;
    Barrier barrier_;
    std::optional<Time> origin_; ///< when the traffic starts
    std::size_t flows_done_ = 0;
};

} // namespace rnicsim
