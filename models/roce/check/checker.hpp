#pragma once

#include <rnicsim/check/nak_rules.hpp>
#include <rnicsim/check/request_rules.hpp>
#include <rnicsim/check/selective_sorter.hpp>
#include <rnicsim/check/stream_sorter.hpp>

#include <map>

namespace rnicsim::check {

/// Checks RoCE traffic against the transport's rules. The frames may have been captured anywhere on a path that loses,
/// repeats, reorders and damages them.
class Checker {
public:
    Checker() = default;
    explicit Checker(RoundTrip round_trip) : round_trip_(round_trip) {}

    void add(const CapturedFrame& frame);
    Report finish() &&;

private:
    struct Sender {
        std::uint64_t sound = 0;
        std::uint64_t bad_icrcs = 0;
        std::uint64_t first_bad_frame = 0;
    };

    /// Of one connection, in the order captured.
    struct Traffic {
        std::span<const Record> requests;
        std::span<const Record> responses;
        std::span<const Record> damaged;
        const Agreement* agreed = nullptr;
        std::span<const Record> earlier_pass{}; ///< what the capture began with, if that may be of this connection
    };

    void add_faulty(const CapturedFrame& frame, const roce::Packet& packet, roce::FrameFault fault);
    void add_sound(const CapturedFrame& frame, const roce::Packet& packet);
    void check_stream(const Stream& requests, const std::vector<const Stream*>& answers, Report& report);
    Connection check_conversation(const SelectiveSorter::Conversation& conversation);
    Connection check_unmatched(const Stream& responses);
    Connection check_connection(const StreamKey& key, Traffic traffic);
    std::uint32_t check_mtus(std::span<const Record> requests, std::span<const Record> responses,
                             const Agreement* agreed);
    void check_responses(const RequestLayout& layout, const Connection& connection, Traffic traffic);
    void check_senders();

    RoundTrip round_trip_;
    Totals totals_;
    Findings findings_;
    std::vector<ManagementMessage> management_;
    StreamSorter sorter_;
    SelectiveSorter selective_;
    std::chrono::nanoseconds start_{}; ///< the first frame's time
    bool began_late_ = false;          ///< some connection was under way by then
    std::map<StreamKey, std::vector<Record>> damaged_;
    std::map<Gid, Sender> senders_;
    std::map<StreamKey, const Stream*> unasked_; ///< a QP's first responses, if the capture lacks their requests
};

/// Checks a pcap or pcapng file, and closes it. Throws InputError if it cannot be read.
Report check_capture(std::FILE* file, RoundTrip round_trip = {});

} // namespace rnicsim::check
