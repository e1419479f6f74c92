#pragma once

#include <rnicsim/check/stream.hpp>

#include <array>
#include <map>

namespace rnicsim::check {

/// Checks that each NAK has a cause, and that the requester heeds it. Packets come in the order captured, and must
/// outlive the checker.
class NakChecker {
public:
    explicit NakChecker(Findings& findings) : findings_(findings) {}

    /// `is_new` if it lies beyond all earlier ones.
    void see_request(const Record& request, bool is_new);
    /// As many as `uncaptured_copies` of its request may have passed before the capture began.
    void see_response(const Record& response, std::uint32_t uncaptured_copies);
    /// The connection has ended, or the capture.
    void finish(RoundTrip round_trip);
    /// How often a request has come again that is not acknowledged yet.
    std::uint32_t repeats_at(Position position) const;

private:
    struct Naks {
        const Record* first = nullptr;
        std::uint32_t uncaptured_copies = 0;
        std::uint32_t count = 0;
    };

    void see_nak(const Record& nak, std::uint32_t uncaptured_copies);
    void check_rnr_wait(const Record& request);

    Findings& findings_;
    std::map<Position, std::uint32_t> repeats_;
    std::map<Position, std::array<Naks, 3>> naks_; ///< sequence, RNR and fatal ones
    const Record* furthest_ack_ = nullptr;
    const Record* rnr_nak_ = nullptr;

    const Record* unheeded_ = nullptr;
    std::uint64_t requests_since_ = 0; ///< new ones, since that NAK
    std::chrono::nanoseconds waiting_since_{};
    const Record* newest_request_ = nullptr;
    const Record* timed_request_ = nullptr;
    std::chrono::nanoseconds slowest_reaction_{}; ///< of either end
};

} // namespace rnicsim::check
