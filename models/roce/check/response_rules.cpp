#include <rnicsim/check/response_rules.hpp>
#include <rnicsim/check/rules.hpp>
#include <rnicsim/roce/addressing.hpp>

#include <algorithm>

namespace rnicsim::check {

using roce::PacketKind;

void ResponseChecker::know_start() {
    knows_start_ = true;
    know_complete();
    msns_.start_at(start_);
}

void ResponseChecker::know_no_past() {
    know_start();
    has_no_past_ = true;
}

void ResponseChecker::suspect_earlier_start() {
    may_be_older_ = true;
    for (const auto& [position, request] : layout_.originals())
        if (request->is_last()) message_ends_.push_back(position);
}

void ResponseChecker::see_response(Record& response, const Record* next) {
    response.position = position_near(sent_end_ - 1, psn_at(response.position));
    check_pkey(response);
    if (response.info().has(roce::trait::sacketh)) check_sack(response);
    if (!check_was_sent(response, next)) return;
    naks_.see_response(response, uncaptured_copies_for(response));
    const std::size_t found_before = findings_.list.size();
    if (response.kind() != PacketKind::ack) check_data(response);
    if (response.info().has(roce::trait::aeth) && findings_.list.size() == found_before) {
        check_msn(response);
        // Packets that were missed may have ended messages, and a READ may hide them while the MTU is unknown.
        const bool may_hide_gap = response.is_selective() && mtu_ == 0 && !read_ends_.empty();
        if ((has_doubted_ || may_hide_gap) && findings_.list.size() != found_before) doubt_last_finding(response);
    }
    if (response.kind() == PacketKind::ack) check_acknowledge(response);
}

/// Keeps the damaged frames for which the capture holds no sound twin. Their receiver must not acknowledge them.
void ResponseChecker::admit_damaged(std::span<const Record> damaged, std::span<const Record> requests) {
    if (damaged.empty()) return;
    std::set<std::uint32_t> sound_icrcs;
    for (const Record& request : requests) sound_icrcs.insert(request.icrc);
    for (const Record& record : damaged) {
        const auto next = std::partition_point(requests.begin(), requests.end() - 1,
                                               [&](const Record& request) { return request.frame < record.frame; });
        const Position position = position_near(next->position, psn_at(record.position));
        if (position >= start_ - 1 && layout_.request_at(position) == nullptr && !sound_icrcs.contains(record.icrc))
            only_damaged_.emplace(position, &record);
    }
}

void ResponseChecker::see_request(const Record& request) {
    const Position end = layout_.furthest_end_of(request);
    if (first_frame_ == 0) first_frame_ = request.frame;
    const bool is_new = request.position >= sent_end_ || (mtu_ == 0 && request.position > newest_);
    newest_ = std::max(newest_, request.position);
    latest_request_ = &request;
    if (!is_new) repeated_end_ = std::max(repeated_end_, end);
    if (is_new && request.is_last() && may_lack_requests()) last_packets_.push_back(request.position);
    naks_.see_request(request, is_new);
    pkeys_.insert(request.pkey);
    cover(request.position, end);
    if (request.kind() == PacketKind::read) read_ends_.insert(end);
}

void ResponseChecker::check_pkey(const Record& response) {
    const auto matches = [&response](std::uint16_t pkey) { return roce::pkeys_match(pkey, response.pkey); };
    if (pkeys_.empty() || (response.pkey & 0x7fff) == 0 || std::ranges::any_of(pkeys_, matches)) return;
    findings_.add(response.frame, rules::pkey_mismatch, "{} has P_Key {:#06x}, and the requests {:#06x}",
                  name_of(response.opcode), response.pkey, *pkeys_.rbegin());
}

void ResponseChecker::check_sack(const Record& response) {
    const Position base = position_near(response.position, response.selective.sack_base.value());
    for (std::uint32_t bit = 0; bit < roce::SelectiveHeaders::sack_bits; ++bit) {
        const Position position = base + bit;
        if (!response.selective.sacks(bit) || position < gapless_end_) continue;
        const auto after = beyond_gap_.upper_bound(position);
        if (after != beyond_gap_.begin() && position < std::prev(after)->second) continue;
        findings_.add(response.frame, rules::sack_unsent, "the bitmap names PSN {}, which the capture has not shown",
                      psn_at(position));
        doubt_last_finding(response);
        cover(position, position + 1);
    }
}

void ResponseChecker::check_msn(const Record& response) {
    const bool is_bare = response.kind() == PacketKind::ack;
    const bool is_nak = is_bare && !is_ack(response.syndrome);
    const bool falls = is_bare && !is_nak && furthest_ack_ != nullptr && response.position > furthest_ack_->position &&
                       roce::Psn{response.message_number}.before(roce::Psn{furthest_ack_->message_number});
    if (falls)
        findings_.add(response.frame, rules::msn_order, "the MSN is {}, after {} in frame {}", response.message_number,
                      furthest_ack_->message_number, furthest_ack_->frame);
    // Only an ACK of a packet that has come once must be as old as its PSN. Others may carry the latest MSN.
    const Position arrived_end = response.position + (is_nak ? 0 : 1);
    const bool is_exact = is_bare && !is_nak && response.position >= repeated_end_;
    if (is_exact || !is_in_doubt())
        msns_.see(response, arrived_end, is_exact ? 0 : std::max<Position>(sent_end_ - arrived_end, 0), !falls);
}

void ResponseChecker::doubt_last_finding(const Record& response) {
    // However early the connection began, the MSN must count the messages that end before this PSN.
    const auto messages = std::ranges::lower_bound(message_ends_, response.position) - message_ends_.begin();
    const bool counts_too_few = response.info().has(roce::trait::aeth) && response.message_number < messages;
    if (!may_be_older_ || early_responses_ == 0 || counts_too_few) return;
    findings_.list.back().doubt = Doubt::late_start;
    has_doubted_ = true;
}

/// Whether its MSN counts more messages than the capture has shown up to `last`.
bool ResponseChecker::counts_uncaptured(const Record& response, Position last) const {
    return response.info().has(roce::trait::aeth) &&
           response.message_number > std::ranges::upper_bound(last_packets_, last) - last_packets_.begin();
}

std::uint32_t ResponseChecker::uncaptured_copies_for(const Record& response) const {
    constexpr std::uint32_t most_tries = 8;
    if (!is_in_doubt()) return 0;
    return counts_uncaptured(response, response.position - 1) ? most_tries : 1;
}

/// A capture that begins as the requester goes back to its very first PSN has the MSNs of a whole one. But each
/// duplicate gets the same ACK, whether it asks for one or not, and the requester then skips what that covers.
bool ResponseChecker::shows_earlier_pass(const Record& response, const Record* next) const {
    if (latest_request_ == nullptr || response.position < sent_end_) return false;
    if (next != nullptr && psn_at(next->position) == psn_at(response.position)) return true;
    if (!latest_request_->is_last() && !latest_request_->ack_requested) return true;
    return layout_.request_at(response.position) == nullptr && layout_.originals().rbegin()->first > response.position;
}

/// A capture that begins in mid-flow lacks requests whose responses it has: any, if the requester was going back or the
/// network reordered them. The MSN tells such a capture from one of a whole connection.
bool ResponseChecker::may_answer_uncaptured(const Record& response, const Record* next) const {
    if (gapless_end_ < passed_end_ && response.position < sent_end_) return true;
    if (!may_lack_requests()) return false;
    if (counts_uncaptured(response, response.position) || shows_earlier_pass(response, next)) return true;
    if (counts_from_start_) return false;
    if (!response.info().has(roce::trait::aeth)) return true;
    // Each duplicate gets the same ACK.
    if (next != nullptr && psn_at(next->position) == psn_at(response.position)) return true;
    const Record* first = layout_.request_at(start_);
    return first != nullptr && (!first->is_first() || first->frame != first_frame_);
}

void ResponseChecker::cover(Position start, Position end) {
    sent_end_ = std::max(sent_end_, end);
    if (start > gapless_end_) {
        Position& known_end = beyond_gap_.try_emplace(start, end).first->second;
        known_end = std::max(known_end, end);
        return;
    }
    gapless_end_ = std::max(gapless_end_, end);
    for (auto next = beyond_gap_.begin(); next != beyond_gap_.end() && next->first <= gapless_end_;
         next = beyond_gap_.erase(next))
        gapless_end_ = std::max(gapless_end_, next->second);
}

bool ResponseChecker::check_was_sent(const Record& response, const Record* next) {
    // A sequence NAK names the first PSN that did not arrive; any other response, one that did.
    const bool names_missing =
        response.kind() == PacketKind::ack && response.syndrome == roce::Syndrome::sequence_error;
    const Position arrived_end = response.position + (names_missing ? 0 : 1);
    while (!only_damaged_.empty() && only_damaged_.begin()->first < arrived_end) {
        const auto [position, record] = *only_damaged_.begin();
        if (position > gapless_end_) break;
        only_damaged_.erase(position);
        if (record->frame > response.frame) continue;
        findings_.add(record->frame, rules::icrc,
                      "the ICRC is wrong, yet frame {} acknowledges this only copy of PSN {}", response.frame,
                      psn_at(position));
        cover(position, position + (layout_.furthest_end_of(*record) - record->position));
    }

    const std::string_view name =
        response.kind() == PacketKind::ack ? name_of(response.syndrome) : response.info().name;
    if (response.position < start_) {
        // Before any request has arrived, a responder may send its credits under the PSN before the first.
        if (has_no_past_ && !response.only_grants_credits())
            findings_.add(response.frame, rules::ack_unsent, "{} names PSN {}; the capture has shown none before {}",
                          name, psn_at(response.position), psn_at(start_));
        return false;
    }
    if (arrived_end > gapless_end_ && may_answer_uncaptured(response, next)) {
        cover(gapless_end_, arrived_end);
        counts_from_start_ = false;
        ++excused_;
    } else if (early_responses_ != 0) {
        const Position reached = std::min(response.position, sent_end_); // a wild PSN must not stop the count
        if (response.is_last() && reached > fitted_) --early_responses_;
        fitted_ = std::max(fitted_, reached);
        counts_from_start_ |= is_ack(response.syndrome) && !last_packets_.empty() && arrived_end == sent_end_ &&
                              response.message_number == last_packets_.size() && repeated_end_ == INT64_MIN;
    }
    if (arrived_end > sent_end_) {
        findings_.add(response.frame, rules::ack_unsent, "{} names PSN {}; the capture has shown none after {}", name,
                      psn_at(response.position), psn_at(sent_end_ - 1));
        doubt_last_finding(response);
        return false;
    }
    if (arrived_end > gapless_end_) {
        findings_.add(response.frame, rules::ack_over_gap, "{} names PSN {}, but the capture has not shown {}", name,
                      psn_at(response.position),
                      gapless_end_ == response.position ? "it" : fmt::format("PSN {}", psn_at(gapless_end_)));
        doubt_last_finding(response);
        cover(gapless_end_, arrived_end);
    }
    return true;
}

void ResponseChecker::check_acknowledge(const Record& response) {
    // A READ can fail after later requests have been carried out.
    const Record* request = layout_.request_at(response.position);
    if (is_fatal_nak(response.syndrome) && request != nullptr && request->kind() != PacketKind::read)
        fatal_nak_ = &response;
    if (!is_ack(response.syndrome)) return;

    if (fatal_nak_ != nullptr && response.position >= fatal_nak_->position) {
        findings_.add(response.frame, rules::ack_after_fatal_nak, "it covers PSN {}, which frame {} refused with {}",
                      psn_at(fatal_nak_->position), fatal_nak_->frame, name_of(fatal_nak_->syndrome));
        fatal_nak_ = nullptr;
    }
    if (furthest_ack_ == nullptr || response.position > furthest_ack_->position) furthest_ack_ = &response;
}

void ResponseChecker::check_data(const Record& response) {
    const Record* request = layout_.request_at(response.position);
    // Without an MTU, the PSNs that a READ takes after its first are a guess.
    if (request == nullptr || (mtu_ == 0 && request->position != response.position)) return;
    const bool is_read = response.kind() == PacketKind::read_response;
    if (response.kind() != request->answer())
        return findings_.add(response.frame, rules::response_kind, "{} answers the {} in frame {}",
                             name_of(response.opcode), name_of(request->opcode), request->frame);
    if (request->info().has(roce::trait::placement)) {
        if (response.payload_bytes == 0 && response.is_first() && response.is_last()) return;
        return findings_.add(response.frame, rules::read_response,
                             "{} of {} bytes answers the {} in frame {}, which takes an empty READ_RESPONSE_ONLY",
                             name_of(response.opcode), response.payload_bytes, name_of(request->opcode),
                             request->frame);
    }
    if (is_read) return check_read_response(*request, response);
    const Record& first = *atomic_results_.try_emplace(response.position, &response).first->second;
    if (first.operand != response.operand)
        findings_.add(response.frame, rules::atomic_repeated, "PSN {} found {:#x}, but {:#x} in frame {}",
                      psn_at(response.position), response.operand, first.operand, first.frame);
}

void ResponseChecker::check_read_response(const Record& request, const Record& response) {
    const Position index = response.position - request.position;
    // Without an MTU there was no first or middle packet, so only a response that stands alone can be judged.
    if (mtu_ == 0 && !response.is_first()) return;
    const std::uint64_t left = request.dma_length - index * mtu_;
    const bool is_final = mtu_ == 0 || left <= mtu_;
    const std::uint64_t bytes = is_final ? left : mtu_;
    const bool may_end = is_final || read_ends_.contains(response.position + 1); // a retry may ask for less
    // The first request that a capture has may ask for the rest of a READ whose first answer is still coming.
    const bool may_go_on = index != 0 || (!knows_start_ && layout_.request_at(request.position - 1) == nullptr);
    if (response.payload_bytes == bytes && (response.is_last() ? may_end : !is_final) &&
        (may_go_on || response.is_first()))
        return;
    findings_.add(response.frame, rules::read_response,
                  "{} of {} bytes stands at byte {} of the {} that frame {} asks for", name_of(response.opcode),
                  response.payload_bytes, index * mtu_, request.dma_length, request.frame);
}

} // namespace rnicsim::check
