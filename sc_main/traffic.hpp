#pragma once

#include <rnicsim/driver/verbs.hpp>
#include <rnicsim/platform/flows.hpp>
#include <rnicsim/platform/platform.hpp>
#include <rnicsim/platform/split/meeting.hpp>

namespace rnicsim {

/// Runs flows with the reference driver on every host, and records when each ends.
class Traffic {
public:
    /// Starts the programs. Throws InputError. A run that is split has a lockstep.
    Traffic(Platform& platform, TrafficParameters parameters, std::vector<Flow> flows,
            split::Lockstep* lockstep = nullptr);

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

    struct OfferNews {
        std::uint32_t connection;
        bool from_source;
        Offer offer;
    };
    struct ResultNews {
        std::size_t flow;
        FlowResult result;
    };
    struct FabricEvents {
        std::uint64_t drops = 0;
        std::uint64_t pause_frames = 0;
        std::uint64_t ecn_marks = 0;
    };
    struct Step {
        Time at{};
        std::uint32_t flow = 0;
        std::uint32_t bytes = 0;
    };

    void plan();
    void run_host(std::uint32_t host);
    bool requests_here(const Flow& flow) const;
    void note_completion(std::uint32_t flow, std::uint32_t bytes, Time at, Time origin);
    void count_steps_before(Time time);

    Platform& platform_;
    const TrafficParameters parameters_;
    const std::vector<Flow> flows_;
    std::vector<FlowState> states_;
    std::vector<FlowResult> results_;
    std::vector<Connection> connections_;
    std::vector<std::vector<std::uint32_t>> connections_of_host_;
    split::Meeting meeting_;
    std::optional<Time> origin_; ///< when the traffic starts
    std::size_t flows_done_ = 0;
    Time first_end_ = never;
    Fifo<Step> recent_steps_; ///< which a flow on another rank may yet turn out to have ended before
    FabricEvents fabric_events_;

    split::Broadcast<OfferNews> offers_;
    split::Broadcast<Time> ends_;
    split::Broadcast<ResultNews> reported_results_;
    split::Broadcast<FabricEvents> reported_events_;
};

} // namespace rnicsim
