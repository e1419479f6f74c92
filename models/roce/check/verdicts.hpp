#pragma once

#include <rnicsim/check/alternatives.hpp>

#include <deque>
#include <map>
#include <set>

namespace rnicsim::check {

using Hosts = std::pair<Gid, Gid>; ///< a requester and its responder

/// Collects the verdicts on a capture's connections. An error must hold whatever the checker has had to guess: where
/// the capture began, and where one connection ends and the next begins. One that may not is left as a warning.
class Verdicts {
public:
    /// `start` is the time of the capture's first frame. With `began_late`, some connection was under way by then.
    Verdicts(const Options& options, std::chrono::nanoseconds start, bool began_late)
        : rules_(options, start, began_late), alternatives_(rules_, began_late), options_(options),
          began_late_(began_late) {}

    /// See Alternatives.
    void note_requests(const Stream& requests) { alternatives_.note_requests(requests); }
    /// Checks a connection, and returns its row. `key` is that of the requests.
    Connection& add(const StreamKey& key, Traffic traffic);
    void add_unmatched(const Stream& responses);
    /// Adds the rows and the findings, unsorted.
    void add_to(Report& report) &&;

private:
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

    ConnectionRules rules_;
    Alternatives alternatives_;
    Options options_;
    bool began_late_;
    std::set<StreamKey> unsettled_; ///< requests with errors, or without responses
    std::deque<Entry> entries_;
    std::map<Hosts, std::size_t> rows_with_requests_;
    std::set<Path> unanswered_; ///< of reliable connections whose responses may have been credited to others
};

} // namespace rnicsim::check
