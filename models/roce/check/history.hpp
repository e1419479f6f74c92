#pragma once

#include <rnicsim/check/stream.hpp>

#include <map>

namespace rnicsim::check {

/// Follows packets in the order captured, on the assumption that they are all of one connection.
class History {
public:
    enum class Fit : std::uint8_t {
        possible,
        counted,    ///< a response whose MSN is the number of messages since the first packet
        impossible, ///< not within one correct connection
    };

    /// With `from_start`, the first packet is also the connection's first, so every MSN is known.
    explicit History(bool from_start) : from_start_(from_start) {}

    /// The packet must outlive the history. A response's position must count as the requests' do.
    Fit see(const Record& packet);

    /// Whether a request directly follows the previous one.
    bool continues(const Record& request) const;
    /// Whether a request repeats one that awaits its response, or asks for the rest of a READ.
    bool is_retransmission(const Record& request) const;
    /// The request with the lowest PSN, or null.
    const Record* first() const { return sent_.empty() ? nullptr : sent_.begin()->second; }
    bool has_copy_of(const Record& request) const;
    bool spans(Position position) const;
    bool has_accepted(Position position) const;

private:
    Fit see_request(const Record& request);
    Fit see_response(const Record& response);
    Fit see_nak(const Record& nak);
    Fit see_progress(const Record& response);
    Fit see_repeated_response(const Record& response);
    bool learn_mtu(const Record& packet);
    bool measure_reads();
    const Record* request_before(Position position) const;
    bool repeats(const Record& original, const Record& request) const;
    bool accept_through(Position position);
    Position end_of(const Record& request, std::uint32_t assumed_mtu) const;

    const bool from_start_;
    std::uint32_t mtu_ = 0;
    std::uint32_t longest_payload_ = 0;
    std::map<Position, const Record*> sent_;
    const Record* previous_ = nullptr;
    const Record* accepted_ = nullptr; ///< the last request that the responses show to have arrived
    std::uint32_t messages_ = 0;       ///< up to and with that
    const Record* furthest_ = nullptr; ///< of the responses that have an MSN and are no NAK
    const Record* fatal_nak_ = nullptr;
    std::map<Position, std::uint64_t> atomic_results_;
    bool requested_since_progress_ = false;
    bool counts_again_ = false;
};

} // namespace rnicsim::check
