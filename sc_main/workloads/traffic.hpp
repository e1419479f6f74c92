#pragma once

#include <rnicsim/driver/verbs.hpp>
#include <rnicsim/scenario/queueing.hpp>
#include <rnicsim/system/split/meeting.hpp>
#include <rnicsim/system/system.hpp>
#include <rnicsim/workloads/concurrent_shares.hpp>
#include <rnicsim/workloads/flows.hpp>

namespace rnicsim {

/// Runs flows with the reference driver on every host, and records when each ends.
class Traffic {
public:
    /// Starts the programs. Throws InputError. A run that is split has a lockstep.
    Traffic(System& system, std::vector<Flow> flows, split::Lockstep* lockstep = nullptr);

    /// Called when the first flow may start, and when all have ended; in a run that is not split.
    std::function<void()> on_start;
    std::function<void()> on_end;

    std::string progress() const;
    /// After the simulation: tells every rank what became of the flows here. The tables show what has been told.
    void report();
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
        std::uint8_t max_reads = 0;
    };
    struct Connection {
        std::vector<std::uint32_t> flows;
        std::uint64_t messages = 0;
        std::uint64_t longest_message = 1;
        std::uint16_t mtu = 0;
        Offer source;
        Offer destination;
    };
    struct FlowState {
        std::uint64_t bytes_done = 0;
        std::optional<std::uint32_t> successor;
    };

    struct OfferNews {
        std::uint32_t connection;
        bool from_source;
        Offer offer;
    };
    struct ResultNews {
        std::size_t flow;
        FlowResult result;
    };
    /// What the fabric did to the frames, and what the transports did about it.
    using Events = std::array<std::uint64_t, 6>;

    void plan();
    Load load() const;
    void run_host(std::uint32_t host);
    bool requests_here(const Flow& flow) const;
    void take_result(const ResultNews& news);
    void note_completion(std::uint32_t flow, std::uint32_t bytes, Duration time);

    System& system_;
    const TrafficParameters& parameters_;
    const std::vector<Flow> flows_;
    std::vector<FlowState> states_;
    std::vector<FlowResult> results_;
    std::vector<Connection> connections_;
    std::vector<std::vector<std::uint32_t>> connections_of_host_;
    split::Meeting meeting_;
    std::optional<Time> origin_; ///< when the traffic starts
    std::size_t flows_done_ = 0;
    std::uint8_t ack_timeout_ = 0;
    std::optional<ConcurrentShares> shares_; ///< if the flows start together
    Events events_{};

    split::Broadcast<OfferNews> offers_;
    split::Broadcast<ResultNews> reported_results_;
    split::Broadcast<Events> reported_events_;
};

} // namespace rnicsim
