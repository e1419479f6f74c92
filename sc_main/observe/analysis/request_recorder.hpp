#pragma once

#include <rnicsim/roce/transport.hpp>
#include <rnicsim/tlm/module.hpp>
#include <rnicsim/tlm/trace_point.hpp>

#include <deque>
#include <map>

namespace rnicsim {

/// The points that a send request passes. For a long message, they are those of its last packet.
enum class Milestone : std::uint8_t {
    posted,
    doorbell,
    fetched,
    issued,
    taken,
    taken_again, ///< for the last time, if the target had yet to accept it; the next ones are of that try
    gathered,
    sent,
    arrived,
    processed,
    delivered, ///< in the target's memory; READs and atomics skip it
    answered,  ///< the answer to a READ or an atomic leaves the target
    answer_arrived,
    completed,
    visible, ///< its completion is in memory
};
inline constexpr std::size_t milestone_count = raw(Milestone::visible) + 1;

struct Stage {
    std::string_view name;
    std::string_view module; ///< where it is mostly spent
    bool at_target;
};

/// What leads up to each milestone.
inline constexpr std::array<Stage, milestone_count> stages{{
    {},
    {"post and doorbell", "system.cpu", false},
    {"descriptor fetch", "adapter.dma", false},
    {"processing unit", "adapter.work_queues", false},
    {"earlier packets", "adapter.roce", false},
    {"loss recovery", "adapter.roce", false},
    {"payload read", "adapter.dma", false},
    {"transmit pipeline", "adapter.roce", false},
    {"port, wire and switches", "adapter.mac", false},
    {"receive pipeline", "adapter.roce", true},
    {"write to memory", "adapter.dma", true},
    {"answer: read and transmit", "adapter.roce", true},
    {"answer: wire", "adapter.mac", true},
    {"answer or ACK: receive", "adapter.roce", false},
    {"completion write", "adapter.completions", false},
}};

struct RequestRecord {
    RequestRecord() { times.fill(never); }
    Time& at(Milestone milestone) { return times[raw(milestone)]; }
    Time at(Milestone milestone) const { return times[raw(milestone)]; }
    Time start() const { return *std::min_element(times.begin(), times.end()); }
    Milestone last_milestone() const;
    /// The time of each stage up to `last`. They add up to the time from start() to there: a stage that was skipped,
    /// or that overlaps the next, is cut short.
    std::array<Duration, milestone_count> stage_times(Milestone last) const;

    std::array<Time, milestone_count> times;
    const sc_core::sc_object* host = nullptr;
    const sc_core::sc_object* target = nullptr;
    std::uint64_t id = 0;
    std::uint64_t bytes = 0;
    QpNumber qp{};
    Opcode opcode{};
};

/// Follows every send request through the trace points of the modules that were built before it. Each QP's requests
/// pass each point in order.
class RequestRecorder {
public:
    static constexpr std::size_t most_requests = 500'000; ///< later ones are not followed

    RequestRecorder();
    RequestRecorder(const RequestRecorder&) = delete;
    RequestRecorder& operator=(const RequestRecorder&) = delete;

    const std::deque<RequestRecord>& requests() const { return requests_; }
    bool full() const { return requests_.size() >= most_requests; }
    /// Hears of each request once its id is known.
    std::function<void(const RequestRecord&)> on_issued;
    std::function<void()> on_write_landed;
    /// Hears when the adapters begin to have requests, followed or not, and when they have none left.
    std::function<void(bool active)> on_activity;

private:
    /// The requests of one QP, each in the queue of the point that it passes next.
    struct QpTrack {
        std::deque<std::vector<RequestRecord*>> unrung;
        std::deque<RequestRecord*> unfetched, unissued, unsent, unanswered, uncompleted;
        std::deque<std::pair<roce::Psn, RequestRecord*>> unaccepted; ///< by the PSN of the last packet
        std::uint64_t unfinished = 0;
        Time last_doorbell = never;
        std::optional<roce::Psn> last_sent, last_answer;
    };
    struct HostTrack {
        std::map<QpHandle, QpTrack> qps;
        std::uint64_t writes_posted = 0;
        std::uint64_t writes_landed = 0;
        Time last_landing{};
        std::deque<std::pair<std::uint64_t, Time*>> awaiting_writes;
        Time entries_due{}; ///< of the latest completion that the CQ ring engine has held back
        std::deque<std::pair<Time, Time*>> awaiting_entries;
    };
    using Endpoint = std::pair<Gid, QpNumber>;
    using PacketKey = std::tuple<Gid, QpNumber, std::uint32_t, bool>; ///< destination, PSN, and whether it is an answer

    void subscribe_to(Module& module);
    void posted(const Module& at, QpHandle qp, std::size_t count, Time start);
    void doorbell_rung(const Module& at, QpHandle qp);
    void descriptor_arrived(const Module& at, QpHandle qp);
    void issued(const Module& at, QpHandle qp, QpNumber number, const SendRequest& request);
    void packet_sent(const Module& at, const roce::OutgoingPacket& packet, Time taken, Time leaves);
    void packet_received(const Module& at, const roce::Packet& packet, Time arrived);
    void completed(const Module& at, QpHandle qp);
    void queue_reset(const Module& at, QpHandle qp);
    void entries_held(const Module& at, Time until);
    void write_posted(const Module& at);
    void write_landed(const Module& at, Time time);

    HostTrack& track(const Module& module);
    RequestRecord* add_request(const Module& at);
    void finish(QpTrack& qp, std::uint64_t count);
    static RequestRecord* first_try(QpTrack& qp, roce::Psn psn, Time taken);
    static RequestRecord* further_try(QpTrack& qp, roce::Psn psn, Time taken);
    void response_sent(const roce::Packet& packet, Time leaves);
    void note_when_writes_land(const Module& at, Time& time);

    std::vector<Subscription> subscriptions_;
    std::deque<RequestRecord> requests_;
    std::uint64_t unfinished_ = 0;
    std::map<const sc_core::sc_object*, HostTrack> hosts_;
    std::map<Endpoint, QpTrack*> requesters_;
    std::map<PacketKey, RequestRecord*> on_the_wire_;
};

/// The top of the hierarchy that holds a module.
const sc_core::sc_object* host_of(const sc_core::sc_object& module);

} // namespace rnicsim
