#include <rnicsim/check/stream_sorter.hpp>

#include <algorithm>

namespace rnicsim::check {
namespace {

/// A PSN this far from all that a QP has seen means that its number serves a new connection.
constexpr Position new_connection_distance = 1 << 16;

} // namespace

/// A wrong guess does little harm: both parts are then matched to the same requests.
bool StreamSorter::may_answer_another(const StreamKey& key, const Latest& latest, const Record& response) const {
    const Record& previous = streams_[latest.stream].records.back();
    const auto reconnection = last_reconnection_.find({key.destination, key.source});
    if (reconnection != last_reconnection_.end() && reconnection->second > previous.frame) return true;
    const std::uint32_t count = response.message_number;
    const bool same_port = response.source_port == previous.source_port;
    const bool counts_anew = count == latest.message_number
                                 ? count == 1 && (response.is_first() || !same_port)
                                 : count < latest.message_number || response.position <= latest.furthest;
    const bool leaps = response.position - previous.position > static_cast<Position>(response.frame - previous.frame);
    const bool restarts = response.info().has(roce::trait::aeth)
                              ? counts_anew || leaps || is_fatal_nak(previous.syndrome)
                              : response.position <= latest.furthest;
    if ((same_port && !restarts) || count > response.frame - previous.frame) return false;
    if (!same_port && restarts && count < latest.message_number) return true;
    const auto found = last_jump_.find({key.destination, key.source});
    if (found == last_jump_.end() || found->second.frame < previous.frame) return false;
    const Record& jump = found->second;
    const Position ahead = position_near(jump.position, psn_at(response.position)) - jump.position;
    const bool answers_jump =
        ahead < static_cast<Position>(response.frame - jump.frame) + (furthest_reach_of(jump) - jump.position) &&
        (ahead >= 0 || count == 0);
    const bool repeats = count != 0 && response.position == previous.position && !jump.is_first();
    return !same_port || (answers_jump && !repeats);
}

void StreamSorter::add(const StreamKey& key, Record record) {
    auto [entry, is_new] = latest_.try_emplace(key);
    Latest& latest = entry->second;
    std::uint64_t since = 0;
    bool jumps = false;
    const Agreement* agreed =
        key.service != roce::Service::ud ? agreements_.find(key.destination, key.destination_qp) : nullptr;
    if (agreed != nullptr && agreed->other != key.source) agreed = nullptr;
    if (!is_new) {
        Stream& known = streams_[latest.stream];
        const Record& previous = known.records.back();
        record.position = position_near(previous.position, psn_at(record.position));
        jumps = record.position <= previous.position || record.position > furthest_reach_of(previous) + 1 ||
                record.source_port != previous.source_port;
        const bool is_far = may_reconnect_ && (record.position < known.lowest - new_connection_distance ||
                                               record.position > known.highest + new_connection_distance);
        const bool newly_agreed = agreed != nullptr && (!known.agreed || known.agreed->frame != agreed->frame);
        if (agreed != nullptr && !newly_agreed && is_far) { // the QP has been connected again, by other means
            agreements_.forget(key.destination, key.destination_qp);
            agreed = nullptr;
        }
        is_new = agreed != nullptr ? newly_agreed
                                   : may_reconnect_ && key.service != roce::Service::ud &&
                                         (is_far || (key.responses && may_answer_another(key, latest, record)));
        since = previous.frame;
        if (is_new) known.until = record.frame;
        if (is_new && is_far && !key.responses) last_reconnection_[{key.source, key.destination}] = record.frame;
    }
    if (is_new) {
        latest = {streams_.size(), record.position - 1};
        streams_.push_back({.key = key, .since = since, .lowest = record.position, .highest = record.position});
        if (agreed != nullptr) streams_.back().agreed = *agreed;
    }
    if (!key.responses && key.service != roce::Service::ud && (is_new || jumps))
        last_jump_[{key.source, key.destination}] = record;
    if (record.info().has(roce::trait::aeth) && is_ack(record.syndrome) && record.position > latest.furthest) {
        latest.furthest = record.position;
        latest.message_number = record.message_number;
    }
    Stream& stream = streams_[latest.stream];
    stream.lowest = std::min(stream.lowest, record.position);
    stream.highest = std::max(stream.highest, furthest_reach_of(record));
    stream.records.push_back(record);
}

} // namespace rnicsim::check
