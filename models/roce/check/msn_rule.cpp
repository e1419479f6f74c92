#include <rnicsim/check/msn_rule.hpp>
#include <rnicsim/check/rules.hpp>

#include <algorithm>

namespace rnicsim::check {

void MsnChecker::start_at(Position position) {
    counted_end_ = position;
    origin_ = Origin{};
}

void MsnChecker::count_to(Position end) {
    Position reach = std::exchange(counted_end_, end).value_or(end);
    auto next = layout_.originals().lower_bound(reach);
    if (const Record* open = layout_.request_at(reach - 1)) reach = layout_.furthest_end_of(*open);
    for (; next != layout_.originals().end() && next->first < end; ++next) {
        if (next->first > reach) origin_.reset(); // the capture lacks packets, which may have ended messages
        reach = layout_.furthest_end_of(*next->second);
        if (next->second->is_last()) ++messages_;
    }
    if (reach < end) origin_.reset();
}

void MsnChecker::see(const Record& response, Position arrived_end, std::int64_t most_later, bool reports) {
    if (arrived_end < counted_end_.value_or(arrived_end)) return;
    count_to(arrived_end);
    // Responders differ in whether a request counts while its own response is being sent.
    const Record* last = layout_.request_at(arrived_end - 1);
    const bool is_open =
        response.kind() != roce::PacketKind::ack || (last != nullptr && last->kind() == roce::PacketKind::read);
    const std::int64_t least_counted = messages_ - (is_open ? 1 : 0);
    const std::int64_t most_counted = messages_ + most_later;

    const std::int64_t msn = position_near(origin_.value_or(Origin{}).least + messages_, response.message_number);
    const Origin implied{msn - most_counted, msn - least_counted};
    const Origin before = origin_.value_or(implied);
    origin_ = {std::max(before.least, implied.least), std::min(before.most, implied.most)};
    if (origin_->least <= origin_->most) return;
    origin_ = implied;
    if (!reports) return;
    const bool is_low = implied.most < before.least;
    findings_.add(response.frame, rules::msn_count, "the MSN is {}; the messages up to PSN {} make it {} {}",
                  response.message_number, psn_at(arrived_end - 1), is_low ? "at least" : "at most",
                  psn_at(is_low ? before.least + least_counted : before.most + most_counted));
}

} // namespace rnicsim::check
