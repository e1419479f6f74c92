#pragma once

#include <rnicsim/check/connection_rules.hpp>

#include <deque>
#include <map>
#include <set>

namespace rnicsim::check {

/// Collects the verdicts on a capture's connections. An error must hold whatever the checker has had to guess: where
/// the capture began, and where one connection ends and the next begins. One that may not is left as a warning.
class Verdicts {
public:
    /// `start` is the time of the capture's first frame. With `began_late`, some connection was under way by then.
    Verdicts(const Options& options, std::chrono::nanoseconds start, bool began_late)
        : rules_(options, start, began_late), options_(options), began_late_(began_late) {}

    /// Takes all streams of requests first, in the order in which they begin. They must outlive this.
    void note_requests(const Stream& requests);
    /// Checks a connection, and returns its row. `key` is that of the requests.
    Connection& add(const StreamKey& key, Traffic traffic);
    void add_unmatched(const Stream& responses);
    /// Adds the rows and the findings, unsorted.
    void add_to(Report& report) &&;

private:
    /// A requester, its responder, and the UDP source port.
    using Path = std::tuple<Gid, Gid, std::uint16_t>;

    static constexpr std::size_t first_budget = 1 << 20;

    struct Entry : Verdict {
        bool may_be_older = false;   ///< whatever the other connections show
        bool may_be_several = false; ///< likewise
        /// From this frame on, its packets may be another connection's, if its QPs have had several.
        std::uint64_t unsure_from = UINT64_MAX;
        bool has_foreign_response = false;
        std::vector<StreamKey> rivals{};   ///< other requests that its responses fit
        std::optional<Path> answered_on{}; ///< if it has responses
        std::uint64_t first_unmatched = 0; ///< the frame of a response whose request should be in the capture
    };

    bool may_be_mismatched(const StreamKey& key, Traffic traffic) const;
    std::vector<StreamKey> find_rivals(const StreamKey& key, Traffic traffic);
    bool may_be_several(const StreamKey& key, Traffic traffic, std::uint64_t first_error);
    void add_to_budget(Traffic traffic);
    bool spend_on(Traffic traffic);
    bool can_be_correct(const StreamKey& key, Traffic traffic);

    ConnectionRules rules_;
    Options options_;
    bool began_late_;
    /// The packets that searches for an explanation may still check. Each row adds its share, so the work stays linear.
    std::size_t budget_ = first_budget;
    std::map<Path, std::vector<const Stream*>> requests_by_path_;
    std::set<StreamKey> unsettled_; ///< requests with errors, or without responses
    std::deque<Entry> entries_;
    std::multiset<std::pair<Gid, Gid>> asked_; ///< requesters and their responders
    std::set<Path> unanswered_; ///< of reliable connections whose responses may have been credited to others
};

} // namespace rnicsim::check
