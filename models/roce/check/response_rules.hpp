#pragma once

#include <rnicsim/check/msn_rule.hpp>
#include <rnicsim/check/nak_rules.hpp>

#include <set>

namespace rnicsim::check {

/// Checks a connection's responses against the requests that the capture showed before them. Wherever on the path it
/// was taken, a request passes that point before its response does.
class ResponseChecker {
public:
    /// What lies before `start` may have been sent before the capture began.
    ResponseChecker(const RequestLayout& layout, std::uint32_t mtu, Findings& findings, Position start)
        : layout_(layout), mtu_(mtu), findings_(findings), start_(start), gapless_end_(start), sent_end_(start) {}

    /// The connection is known to begin at `start`.
    void know_start();
    /// The capture is known to hold all that arrived from `start` on.
    void know_complete() { is_complete_ = true; }
    /// Like know_start(), and no response is an earlier connection's either.
    void know_no_past();
    /// The connection may be older than it looks, so a packet that its first responses miss is a `Doubt::late_start`.
    void suspect_earlier_start();
    /// What seemed another connection may have been this one's earlier pass, which came as far as `psn`.
    void allow_for_pass_to(std::uint32_t psn) { passed_end_ = position_near(start_, psn) + 1; }
    /// `damaged` are the frames with a bad ICRC that claim to be among the `requests`.
    void admit_damaged(std::span<const Record> damaged, std::span<const Record> requests);

    // Packets come in the order captured, and must outlive the checker.
    void see_request(const Record& request);
    /// Changes its position to count as the requests' do. `next` is the response after it, if that is known.
    void see_response(Record& response, const Record* next = nullptr);
    void finish(RoundTrip round_trip = {}) { naks_.finish(round_trip); }
    /// The responses that were taken to answer requests from before the capture.
    std::uint64_t excused() const { return excused_; }

private:
    bool may_lack_requests() const { return early_responses_ != 0 && !is_complete_; }
    bool is_in_doubt() const { return may_lack_requests() && !counts_from_start_; }
    /// Follows the report of a missing request, which may have passed before the capture began.
    void doubt_last_finding(const Record& response);
    bool counts_uncaptured(const Record& response, Position last) const;
    std::uint32_t uncaptured_copies_for(const Record& response) const;
    bool shows_earlier_pass(const Record& response, const Record* next) const;
    bool may_answer_uncaptured(const Record& response, const Record* next) const;
    void check_pkey(const Record& response);
    void check_sack(const Record& response);
    void check_msn(const Record& response);
    void cover(Position start, Position end);
    bool check_was_sent(const Record& response, const Record* next);
    void check_acknowledge(const Record& response);
    void check_data(const Record& response);
    void check_read_response(const Record& request, const Record& response);

    const RequestLayout& layout_;
    const std::uint32_t mtu_;
    Findings& findings_;

    const Position start_;
    Position gapless_end_;                    ///< all positions before this have been seen
    Position sent_end_;                       ///< none from this on has
    std::map<Position, Position> beyond_gap_; ///< starts and ends
    std::set<Position> read_ends_;
    std::map<Position, const Record*> only_damaged_;
    std::map<Position, const Record*> atomic_results_;
    const Record* furthest_ack_ = nullptr;
    const Record* fatal_nak_ = nullptr;
    std::set<std::uint16_t> pkeys_;
    Position repeated_end_ = INT64_MIN; ///< no request from this on has come twice
    Position newest_ = INT64_MIN;
    const Record* latest_request_ = nullptr;
    std::uint64_t first_frame_ = 0;
    std::vector<Position> last_packets_; ///< of the messages seen while in doubt
    /// How many more whole responses must fit the capture before it is trusted to hold all that is being answered.
    std::uint32_t early_responses_ = 16;
    std::uint64_t excused_ = 0;
    Position passed_end_ = INT64_MIN;
    Position fitted_ = INT64_MIN;    ///< responses up to here show nothing new
    bool counts_from_start_ = false; ///< as it also seems to if the requester has gone back to its first PSN
    bool knows_start_ = false;
    bool has_no_past_ = false;
    bool is_complete_ = false;
    bool may_be_older_ = false;
    bool has_doubted_ = false;
    std::vector<Position> message_ends_; ///< in all the capture, if it may be older
    MsnChecker msns_{layout_, findings_};
    NakChecker naks_{findings_};
};

} // namespace rnicsim::check
