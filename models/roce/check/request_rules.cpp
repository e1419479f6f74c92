#include <rnicsim/check/request_rules.hpp>
#include <rnicsim/check/rules.hpp>

#include <algorithm>

namespace rnicsim::check {

using roce::PacketKind;

void RequestLayout::add_all(std::span<const Record> requests) {
    std::vector<const Record*> sorted;
    sorted.reserve(requests.size());
    for (const Record& request : requests) sorted.push_back(&request);
    std::stable_sort(sorted.begin(), sorted.end(),
                     [](auto* one, auto* other) { return one->position < other->position; });
    for (const Record* request : sorted) add(*request);
}

void RequestLayout::add(const Record& request) {
    if (mtu_ == 0 && request.continues_read()) return; // there is no telling which READ it belongs to
    const bool is_highest = originals_.empty() || originals_.rbegin()->first < request.position;
    const auto next = is_highest ? originals_.end() : originals_.upper_bound(request.position);
    const Record* previous = next != originals_.begin() ? std::prev(next)->second : nullptr;
    const Position previous_end = previous != nullptr ? end_of(*previous, largest_mtu) : 0;
    if (previous != nullptr && request.position < previous_end) {
        const std::size_t found_before = findings_.list.size();
        check_repeat(*previous, request);
        if (request.continues_read() && !request.selective.repeated) return;
        ++repeats_;
        has_retransmission_ = has_retransmission_ || findings_.list.size() == found_before;
        return;
    }
    const bool follows_on = previous != nullptr && request.position == previous_end;
    if (follows_on) check_sequence(*previous, request);
    if (request.is_selective()) check_placement(follows_on ? previous : nullptr, request);
    check_write_length(request, follows_on && previous == last_added_);
    originals_.emplace_hint(next, request.position, last_added_ = &request);
}

Position RequestLayout::end_of(const Record& request, std::uint32_t assumed_mtu) const {
    if (request.kind() != PacketKind::read) return request.position + 1;
    return request.position + packets_in(request.dma_length, mtu_ != 0 ? mtu_ : assumed_mtu);
}

const Record* RequestLayout::request_at(Position position) const {
    const bool is_latest = !originals_.empty() && originals_.rbegin()->first <= position;
    const auto after = is_latest ? originals_.end() : originals_.upper_bound(position);
    if (after == originals_.begin()) return nullptr;
    const Record* request = std::prev(after)->second;
    return position < furthest_end_of(*request) ? request : nullptr;
}

void RequestLayout::check_repeat(const Record& original, const Record& repeat) {
    if (original.kind() == PacketKind::read && repeat.kind() == PacketKind::read)
        return check_read_retry(original, repeat);
    const std::uint32_t psn = psn_at(repeat.position);
    if (original.opcode != repeat.opcode)
        findings_.add(repeat.frame, rules::psn_reused, "{} has PSN {}, which belongs to the {} in frame {}",
                      name_of(repeat.opcode), psn, name_of(original.opcode), original.frame);
    else if (original.headers() != repeat.headers())
        findings_.add(repeat.frame, rules::psn_reused, "PSN {} had another length or other headers in frame {}", psn,
                      original.frame);
    else if (original.payload_crc != repeat.payload_crc && original.payload_crc != 0 && repeat.payload_crc != 0)
        findings_.add(repeat.frame, rules::payload_changed, "PSN {} carried other data in frame {}", psn,
                      original.frame);
}

void RequestLayout::check_read_retry(const Record& original, const Record& retry) {
    if (mtu_ == 0 && retry.position != original.position) return;
    const std::uint64_t skipped = (retry.position - original.position) * mtu_;
    if (retry.is_selective() && retry.selective.offset != original.selective.offset + skipped)
        findings_.add(retry.frame, rules::placement, "it claims byte {} of its READ; by frame {}, PSN {} is at byte {}",
                      retry.selective.offset, original.frame, psn_at(retry.position),
                      original.selective.offset + skipped);
    if (retry.address == original.address + skipped && retry.key == original.key &&
        skipped + retry.dma_length <= original.dma_length)
        return;
    findings_.add(retry.frame, rules::read_retry,
                  "it asks for {:#x} + {} with key {:#x}; by frame {}, PSN {} stands for {:#x} + {} with key {:#x}",
                  retry.address, retry.dma_length, raw(retry.key), original.frame, psn_at(retry.position),
                  original.address + skipped, original.dma_length - skipped, raw(original.key));
}

void RequestLayout::check_sequence(const Record& previous, const Record& request) {
    if (may_follow(previous, request)) return;
    findings_.add(request.frame, rules::opcode_sequence, "{} with PSN {} follows the {} in frame {}",
                  name_of(request.opcode), psn_at(request.position), name_of(previous.opcode), previous.frame);
}

/// `previous` is the packet just before, if the capture has it.
void RequestLayout::check_placement(const Record* previous, const Record& request) {
    const roce::SelectiveHeaders& fields = request.selective;
    const auto expect = [&](std::string_view field, std::uint64_t found, std::uint64_t due) {
        if (found != due)
            findings_.add(request.frame, rules::placement, "{} with PSN {} has {} {:#x}, where {:#x} is due",
                          name_of(request.opcode), psn_at(request.position), field, found, due);
    };
    if (previous == nullptr) next_receive_.reset();
    if (request.kind() == PacketKind::send) {
        if (next_receive_) expect("receive number", fields.number, *next_receive_);
        next_receive_ = fields.number;
    }
    if (next_receive_ && request.is_last() && request.info().consumes_receive()) ++*next_receive_;

    if (request.is_first()) {
        if (previous != nullptr || request.kind() == PacketKind::send) expect("offset", fields.offset, 0);
    } else if (previous == nullptr || previous->is_last() || previous->kind() != request.kind()) {
        return;
    } else if (request.kind() == PacketKind::send) {
        expect("offset", fields.offset, previous->selective.offset + previous->payload_bytes);
    } else {
        expect("address", request.address, previous->address + previous->payload_bytes);
        expect("key", raw(request.key), raw(previous->key));
        expect("length", request.dma_length, previous->dma_length - previous->payload_bytes);
    }
}

void RequestLayout::check_write_length(const Record& request, bool follows_on) {
    const bool is_write = request.kind() == PacketKind::write;
    if (!is_write || !follows_on) open_write_ = nullptr;
    if (is_write && request.is_first()) {
        open_write_ = &request;
        written_ = 0;
    }
    if (open_write_ == nullptr) return;
    written_ += request.payload_bytes;
    const bool fits = request.is_last() ? written_ == open_write_->dma_length : written_ < open_write_->dma_length;
    if (!fits)
        findings_.add(request.frame, rules::write_length, "{} ends at byte {}; frame {} announced {}",
                      name_of(request.opcode), written_, open_write_->frame, open_write_->dma_length);
    if (!fits || request.is_last()) open_write_ = nullptr;
}

} // namespace rnicsim::check
