#include <rnicsim/check/response_rules.hpp>
#include <rnicsim/check/rules.hpp>

#include <algorithm>

namespace rnicsim::check {

using roce::PacketKind;

void ResponseChecker::check(std::span<const Record> requests, std::vector<Record> responses) {
    start_ = gapless_end_ = sent_end_ = layout_.originals().begin()->first;
    admit_damaged(requests);
    auto request = requests.begin();
    for (Record& response : responses) {
        for (; request != requests.end() && request->frame < response.frame; ++request) see_request(*request);
        response.position = position_near(sent_end_ - 1, psn_at(response.position));
        if (!check_was_sent(response)) continue;
        if (response.kind() == PacketKind::ack)
            check_acknowledge(response);
        else
            check_data(response);
    }
    for (; request != requests.end(); ++request) see_request(*request);
}

/// Keeps the damaged frames for which the capture holds no sound twin. Their receiver must not acknowledge them.
void ResponseChecker::admit_damaged(std::span<const Record> requests) {
    if (damaged_.empty()) return;
    std::set<std::uint32_t> sound_icrcs;
    for (const Record& request : requests) sound_icrcs.insert(request.icrc);
    for (const Record& record : damaged_) {
        const auto next = std::partition_point(requests.begin(), requests.end() - 1,
                                               [&](const Record& request) { return request.frame < record.frame; });
        const Position position = position_near(next->position, psn_at(record.position));
        if (position >= start_ - 1 && layout_.request_at(position) == nullptr && !sound_icrcs.contains(record.icrc))
            only_damaged_.emplace(position, &record);
    }
}

void ResponseChecker::see_request(const Record& request) {
    const Position end = layout_.furthest_end_of(request);
    cover(request.position, end);
    if (request.kind() == PacketKind::read) read_ends_.insert(end);
    if (rnr_nak_ == nullptr || rnr_nak_->position != request.position) return;
    const std::chrono::nanoseconds waited = request.time - rnr_nak_->time;
    const auto asked = std::chrono::duration_cast<std::chrono::nanoseconds>(roce::rnr_delay(raw(rnr_nak_->syndrome)));
    if (waited < asked - 1us) // many captures count in microseconds
        findings_.add(request.frame, rules::rnr_wait,
                      "PSN {} comes {} us after the RNR NAK in frame {}, which asks for {}", psn_at(request.position),
                      waited / 1us, rnr_nak_->frame, asked / 1us);
    rnr_nak_ = nullptr;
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

bool ResponseChecker::check_was_sent(const Record& response) {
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
    if (response.position < start_) return false;
    if (arrived_end > sent_end_) {
        findings_.add(response.frame, rules::ack_unsent, "{} names PSN {}; the capture has shown none after {}", name,
                      psn_at(response.position), psn_at(sent_end_ - 1));
        return false;
    }
    if (arrived_end > gapless_end_) {
        findings_.add(response.frame, rules::ack_over_gap, "{} names PSN {}, but the capture has not shown PSN {}",
                      name, psn_at(response.position), psn_at(gapless_end_));
        cover(gapless_end_, arrived_end);
    }
    return true;
}

void ResponseChecker::check_acknowledge(const Record& response) {
    if (is_rnr_nak(response.syndrome)) rnr_nak_ = &response;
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
    if (furthest_ack_ != nullptr && response.position <= furthest_ack_->position) return;
    if (furthest_ack_ != nullptr && roce::Psn{response.message_number}.before(roce::Psn{furthest_ack_->message_number}))
        findings_.add(response.frame, rules::msn_order, "the MSN is {}, after {} in frame {}", response.message_number,
                      furthest_ack_->message_number, furthest_ack_->frame);
    furthest_ack_ = &response;
}

void ResponseChecker::check_data(const Record& response) {
    const Record* request = layout_.request_at(response.position);
    if (request == nullptr) return;
    const bool is_read = response.kind() == PacketKind::read_response;
    if (request->kind() != (is_read ? PacketKind::read : PacketKind::atomic))
        return findings_.add(response.frame, rules::response_kind, "{} answers the {} in frame {}",
                             name_of(response.opcode), name_of(request->opcode), request->frame);
    if (is_read) return check_read_response(*request, response);
    const Record& first = *atomic_results_.try_emplace(response.position, &response).first->second;
    if (first.operand != response.operand)
        findings_.add(response.frame, rules::atomic_repeated, "PSN {} found {:#x}, but {:#x} in frame {}",
                      psn_at(response.position), response.operand, first.operand, first.frame);
}

void ResponseChecker::check_read_response(const Record& request, const Record& response) {
    const Position index = response.position - request.position;
    // Without an MTU there was no first or middle packet, so only a response that stands alone can be judged.
    if (mtu_ == 0 && (index != 0 || !response.is_first())) return;
    const std::uint64_t left = request.dma_length - index * mtu_;
    const bool is_final = mtu_ == 0 || left <= mtu_;
    const std::uint64_t bytes = is_final ? left : mtu_;
    const bool may_end = is_final || read_ends_.contains(response.position + 1); // a retry may ask for less
    if (response.payload_bytes == bytes && (response.is_last() ? may_end : !is_final) &&
        (index != 0 || response.is_first()))
        return;
    findings_.add(response.frame, rules::read_response,
                  "{} of {} bytes stands at byte {} of the {} that frame {} asks for", name_of(response.opcode),
                  response.payload_bytes, index * mtu_, request.dma_length, request.frame);
}

} // namespace rnicsim::check
