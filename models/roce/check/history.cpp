#include <rnicsim/check/history.hpp>

#include <algorithm>
#include <utility>

namespace rnicsim::check {

using roce::PacketKind;

History::Fit History::see(const Record& packet) {
    const bool same_mtu = learn_mtu(packet);
    const Fit fit = packet.info().is_response() ? see_response(packet) : see_request(packet);
    return same_mtu ? fit : Fit::impossible;
}

bool History::learn_mtu(const Record& packet) {
    const std::uint32_t bytes = packet.payload_bytes;
    const std::uint32_t longest = std::exchange(longest_payload_, std::max(longest_payload_, bytes));
    if (packet.is_last() || !is_path_mtu(bytes)) return mtu_ == 0 || bytes <= mtu_;
    if (mtu_ != 0) return bytes == mtu_;
    mtu_ = bytes;
    return measure_reads() && longest <= mtu_;
}

/// The MTU tells how many PSNs the READs so far have taken. False if another request lies among those.
bool History::measure_reads() {
    bool fit = true;
    const Record* before = nullptr;
    for (auto next = sent_.begin(); next != sent_.end();) {
        const bool is_within = before != nullptr && next->first < end_of(*before, mtu_);
        if (is_within && repeats(*before, *next->second)) {
            next = sent_.erase(next);
        } else {
            fit = fit && !is_within;
            before = next++->second;
        }
    }
    return fit;
}

Position History::end_of(const Record& request, std::uint32_t assumed_mtu) const {
    if (request.kind() != PacketKind::read) return request.position + 1;
    return request.position + packets_in(request.dma_length, mtu_ != 0 ? mtu_ : assumed_mtu);
}

const Record* History::request_before(Position position) const {
    const auto after = sent_.lower_bound(position);
    return after == sent_.begin() ? nullptr : std::prev(after)->second;
}

bool History::continues(const Record& request) const {
    return previous_ != nullptr && request.position >= end_of(*previous_, largest_mtu) &&
           request.position <= end_of(*previous_, smallest_mtu);
}

bool History::is_retransmission(const Record& request) const {
    if (!has_copy_of(request)) return false;
    const Record* original = request_before(request.position + 1);
    const bool is_answered =
        fatal_nak_ != nullptr || (furthest_ != nullptr && furthest_->position >= end_of(*original, largest_mtu) - 1);
    return request.position != original->position || !is_answered;
}

bool History::has_copy_of(const Record& request) const {
    const Record* original = request_before(request.position + 1);
    return original != nullptr && request.position < end_of(*original, largest_mtu) && repeats(*original, request);
}

bool History::spans(Position position) const {
    return !sent_.empty() && position >= sent_.begin()->first &&
           position < end_of(*sent_.rbegin()->second, smallest_mtu);
}

bool History::has_accepted(Position position) const {
    return accepted_ != nullptr && position < end_of(*accepted_, smallest_mtu);
}

bool History::repeats(const Record& original, const Record& request) const {
    if (original.kind() == PacketKind::read && request.kind() == PacketKind::read) {
        const std::uint64_t skipped = (request.position - original.position) * mtu_;
        return request.address == original.address + skipped && request.key == original.key &&
               skipped + request.dma_length == original.dma_length;
    }
    return original.position == request.position && original.headers() == request.headers() &&
           (original.payload_crc == request.payload_crc || original.payload_crc == 0 || request.payload_crc == 0);
}

History::Fit History::see_request(const Record& request) {
    previous_ = &request;
    requested_since_progress_ = true;
    const Record* before = request_before(request.position + 1);
    if (before != nullptr && request.position < end_of(*before, largest_mtu))
        return repeats(*before, request) ? Fit::possible : Fit::impossible;
    if (before == nullptr && (accepted_ != nullptr || fatal_nak_ != nullptr)) return Fit::impossible;

    const auto next = std::next(sent_.emplace(request.position, &request).first);
    const auto clash = [this](const Record& one, const Record& later) {
        const Position end = end_of(one, largest_mtu);
        return later.position < end || (later.position == end && !may_follow(one, later));
    };
    const bool clashes =
        (before != nullptr && clash(*before, request)) || (next != sent_.end() && clash(request, *next->second));
    return clashes ? Fit::impossible : Fit::possible;
}

/// Counts the messages up to a position. False if some packet before it has not been seen.
bool History::accept_through(Position position) {
    bool gapless = true;
    auto next = accepted_ == nullptr ? sent_.begin() : sent_.upper_bound(accepted_->position);
    for (; next != sent_.end() && next->first <= position; ++next) {
        const Record& request = *next->second;
        gapless = gapless && (accepted_ == nullptr ? request.is_first() || !from_start_
                                                   : request.position <= end_of(*accepted_, smallest_mtu));
        accepted_ = &request;
        if (request.is_last()) ++messages_;
    }
    return gapless && (accepted_ == nullptr || position < end_of(*accepted_, smallest_mtu));
}

History::Fit History::see_response(const Record& response) {
    const bool is_nak = response.kind() == PacketKind::ack && !is_ack(response.syndrome);
    // A sequence NAK names a packet that did not arrive, and any other NAK one that was not carried out.
    if (!accept_through(response.position - (is_nak ? 1 : 0))) return Fit::impossible;
    if (is_nak) return see_nak(response);
    if (!spans(response.position)) return from_start_ && response.message_number != 0 ? Fit::impossible : Fit::possible;
    if (fatal_nak_ != nullptr && response.position >= fatal_nak_->position) {
        fatal_nak_ = nullptr;
        return Fit::impossible;
    }
    if (response.kind() == PacketKind::atomic_ack &&
        atomic_results_.try_emplace(response.position, response.operand).first->second != response.operand)
        return Fit::impossible;
    if (!response.info().has(roce::trait::aeth)) return Fit::possible;
    return furthest_ == nullptr || response.position > furthest_->position ? see_progress(response)
                                                                           : see_repeated_response(response);
}

History::Fit History::see_nak(const Record& nak) {
    const bool is_fatal = is_fatal_nak(nak.syndrome);
    if (is_fatal) fatal_nak_ = &nak;
    if (!from_start_) {
        const bool falls = furthest_ != nullptr && nak.position > furthest_->position &&
                           nak.message_number < furthest_->message_number;
        return falls ? Fit::impossible : Fit::possible;
    }
    // A READ can fail after later requests have been carried out.
    if (nak.message_number > (is_fatal ? sent_.size() : messages_)) return Fit::impossible;
    const bool names_request = nak.syndrome != roce::Syndrome::sequence_error && spans(nak.position);
    return names_request && nak.message_number == messages_ ? Fit::counted : Fit::possible;
}

History::Fit History::see_progress(const Record& response) {
    const Record* earlier = std::exchange(furthest_, &response);
    counts_again_ = requested_since_progress_ = false;
    if (!from_start_) {
        const bool falls =
            earlier != nullptr && roce::Psn{response.message_number}.before(roce::Psn{earlier->message_number});
        return falls ? Fit::impossible : Fit::possible;
    }
    // Responders differ in whether a READ's own responses count it.
    const std::uint32_t slack = response.kind() == PacketKind::read_response ? 1 : 0;
    if (messages_ - response.message_number <= slack) return Fit::counted;
    return response.position < accepted_->position && response.message_number <= messages_ ? Fit::possible
                                                                                           : Fit::impossible;
}

/// A responder answers a repeated request with its latest MSN. ACKs that count up again to where a finished connection
/// ended are those of a new one with the same requests.
History::Fit History::see_repeated_response(const Record& response) {
    if (from_start_) return response.message_number <= messages_ ? Fit::possible : Fit::impossible;
    if (!requested_since_progress_) return Fit::possible; // only late, then
    if (end_of(*sent_.rbegin()->second, largest_mtu) > furthest_->position + 1) return Fit::possible;
    if (response.position == furthest_->position)
        return std::exchange(counts_again_, false) ? Fit::impossible : Fit::possible;
    counts_again_ =
        counts_again_ || (response.kind() == PacketKind::ack && response.message_number < furthest_->message_number);
    return Fit::possible;
}

} // namespace rnicsim::check
