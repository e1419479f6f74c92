#pragma once

#include <rnicsim/check/connection_rules.hpp>

#include <map>
#include <set>

namespace rnicsim::check {

/// A requester, its responder, and the UDP source port.
using Path = std::tuple<Gid, Gid, std::uint16_t>;

/// Searches for other readings of a row that has errors, under which it has none. `key` is that of the requests.
class Alternatives {
public:
    Alternatives(const ConnectionRules& rules, bool began_late) : rules_(rules), began_late_(began_late) {}

    /// Takes all streams of requests first, in the order in which they begin. They must outlive this.
    void note_requests(const Stream& requests);
    /// Comes before a row's searches. Each row pays for its own, so the work stays linear.
    void add_to_budget(Traffic traffic);

    /// A few responses from another UDP port may answer requests that passed before the capture began.
    bool may_be_mismatched(const StreamKey& key, Traffic traffic) const;
    /// The requests to other QPs, with the same UDP port, that the responses fit. None if the row's own are faulty.
    std::vector<StreamKey> find_rivals(const StreamKey& key, Traffic traffic);
    /// Whether the packets may be those of several correct connections. `first_error` is a frame.
    bool may_be_several(const StreamKey& key, Traffic traffic, std::uint64_t first_error);

private:
    /// The frame of its first request, and its numbers of requests and responses.
    using Part = std::tuple<std::uint64_t, std::size_t, std::size_t>;

    static constexpr std::size_t first_budget = 1 << 20;

    bool spend_on(Traffic traffic);
    bool can_be_correct(const StreamKey& key, Traffic traffic);

    ConnectionRules rules_;
    bool began_late_;
    std::size_t budget_ = first_budget; ///< the packets that may still be checked
    std::set<Part> faulty_parts_;       ///< however they are divided
    std::map<Path, std::vector<const Stream*>> requests_by_path_;
};

} // namespace rnicsim::check
