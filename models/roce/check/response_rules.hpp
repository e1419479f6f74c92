#pragma once

#include <rnicsim/check/request_rules.hpp>

#include <set>

namespace rnicsim::check {

/// Checks a connection's responses against the requests that the capture showed before them. Wherever on the path it
/// was taken, a request passes that point before its response does.
class ResponseChecker {
public:
    /// `damaged` are the frames with a bad ICRC that claim to be requests of this connection.
    ResponseChecker(const RequestLayout& layout, std::uint32_t mtu, std::span<const Record> damaged, Findings& findings)
        : layout_(layout), mtu_(mtu), damaged_(damaged), findings_(findings) {}

    /// Both are in the order captured.
    void check(std::span<const Record> requests, std::vector<Record> responses);

private:
    void admit_damaged(std::span<const Record> requests);
    void see_request(const Record& request);
    void cover(Position start, Position end);
    bool check_was_sent(const Record& response);
    void check_acknowledge(const Record& response);
    void check_data(const Record& response);
    void check_read_response(const Record& request, const Record& response);

    const RequestLayout& layout_;
    const std::uint32_t mtu_;
    const std::span<const Record> damaged_;
    Findings& findings_;

    Position start_ = 0;                      ///< what lies before may have been sent before the capture began
    Position gapless_end_ = 0;                ///< all positions before this have been seen
    Position sent_end_ = 0;                   ///< none from this on has
    std::map<Position, Position> beyond_gap_; ///< starts and ends
    std::set<Position> read_ends_;
    std::map<Position, const Record*> only_damaged_;
    std::map<Position, const Record*> atomic_results_;
    const Record* furthest_ack_ = nullptr;
    const Record* fatal_nak_ = nullptr;
    const Record* rnr_nak_ = nullptr;
};

} // namespace rnicsim::check
