#include <rnicsim/check/nak_rules.hpp>
#include <rnicsim/check/rules.hpp>

#include <algorithm>

namespace rnicsim::check {

std::uint32_t NakChecker::repeats_at(Position position) const {
    const auto found = repeats_.find(position);
    return found != repeats_.end() ? found->second : 0;
}

void NakChecker::see_request(const Record& request, bool is_new) {
    check_rnr_wait(request);
    if (is_new) {
        newest_request_ = &request;
        if (timed_request_ == nullptr && request.is_last()) timed_request_ = &request;
    }
    if (!is_new || naks_.contains(request.position)) ++repeats_[request.position];
    if (unheeded_ == nullptr) return;
    if (request.position > unheeded_->position) {
        // The requester may have gone back, and the first packet been lost again.
        if (!is_new) waiting_since_ = request.time;
        if (is_new) ++requests_since_;
        return;
    }
    if (!is_rnr_nak(unheeded_->syndrome))
        slowest_reaction_ = std::max(slowest_reaction_, request.time - unheeded_->time);
    unheeded_ = nullptr;
}

void NakChecker::check_rnr_wait(const Record& request) {
    if (rnr_nak_ == nullptr || rnr_nak_->position != request.position) return;
    const std::chrono::nanoseconds waited = request.time - rnr_nak_->time;
    const auto asked = std::chrono::duration_cast<std::chrono::nanoseconds>(roce::rnr_delay(raw(rnr_nak_->syndrome)));
    if (waited < asked - 1us) // many captures count in microseconds
        findings_.add(request.frame, rules::rnr_wait,
                      "PSN {} comes {} us after the RNR NAK in frame {}, which asks for {}", psn_at(request.position),
                      waited / 1us, rnr_nak_->frame, asked / 1us);
    rnr_nak_ = nullptr;
}

void NakChecker::see_response(const Record& response, std::uint32_t uncaptured_copies) {
    const bool is_nak = response.kind() == roce::PacketKind::ack && !is_ack(response.syndrome);
    if (timed_request_ != nullptr && (is_nak || response.position >= timed_request_->position))
        slowest_reaction_ = std::max(slowest_reaction_, response.time - std::exchange(timed_request_, nullptr)->time);
    if (is_nak) return see_nak(response, uncaptured_copies);
    if (unheeded_ != nullptr && response.position >= unheeded_->position) unheeded_ = nullptr;
    if (furthest_ack_ == nullptr || response.position > furthest_ack_->position) furthest_ack_ = &response;
}

void NakChecker::see_nak(const Record& nak, std::uint32_t uncaptured_copies) {
    const std::string_view name = name_of(nak.syndrome);
    if (name == "RESERVED") return;
    if (is_rnr_nak(nak.syndrome)) rnr_nak_ = &nak;
    if (furthest_ack_ != nullptr && nak.position <= furthest_ack_->position) {
        // A repeated READ can still fail, or have to wait.
        if (nak.syndrome == roce::Syndrome::sequence_error)
            findings_.add(nak.frame, rules::nak_stale, "{} names PSN {}, which frame {} has acknowledged", name,
                          psn_at(nak.position), furthest_ack_->frame);
        return;
    }
    if (unheeded_ == nullptr) {
        unheeded_ = &nak;
        requests_since_ = 0;
        waiting_since_ = nak.time;
    }
    // Only another copy of the packet that a NAK names is cause for another NAK.
    const bool is_rnr = is_rnr_nak(nak.syndrome);
    Naks& naks = naks_[nak.position][is_rnr ? 1 : is_fatal_nak(nak.syndrome) ? 2 : 0];
    if (naks.first == nullptr) naks = {&nak, is_rnr ? uncaptured_copies : 0};
    if (naks.count <= repeats_at(nak.position) + naks.uncaptured_copies) {
        ++naks.count;
        return;
    }
    findings_.add(nak.frame, rules::nak_repeated, "{} names PSN {} as frame {} did, and that PSN has not come since",
                  name, psn_at(nak.position), naks.first->frame);
}

// Requests that were under way when the NAK left are no fault, and the capture may end among them.
void NakChecker::finish(RoundTrip round_trip) {
    constexpr std::uint64_t least_requests = 4;
    constexpr std::uint64_t least_requests_without_clock = 16;
    constexpr std::chrono::nanoseconds least_patience = 20us;
    if (unheeded_ == nullptr || requests_since_ < least_requests) return;
    const std::chrono::nanoseconds span = newest_request_->time - unheeded_->time;
    const std::chrono::nanoseconds patience = round_trip.value_or(std::max(least_patience, 4 * slowest_reaction_));
    if (span == 0ns ? requests_since_ < least_requests_without_clock
                    : newest_request_->time - waiting_since_ < patience)
        return;
    findings_.add(
        newest_request_->frame, rules::nak_ignored,
        "{} new requests have followed the {} in frame {}, over {} us{}; it was ignored, lost, or is still on its way",
        requests_since_, name_of(unheeded_->syndrome), unheeded_->frame, span / 1us,
        is_fatal_nak(unheeded_->syndrome) ? "" : fmt::format(", and not PSN {}", psn_at(unheeded_->position)));
}

} // namespace rnicsim::check
