#include <rnicsim/check/selective_sorter.hpp>

#include <algorithm>
#include <utility>

namespace rnicsim::check {

void SelectiveSorter::add(const StreamKey& key, Record record) {
    Conversation& conversation = conversations_[{.source = key.responses ? key.destination : key.source,
                                                 .destination = key.responses ? key.source : key.destination,
                                                 .source_qp = QpNumber{record.selective.connection},
                                                 .service = key.service}];
    Stream& stream = key.responses ? conversation.responses : conversation.requests;
    if (stream.records.empty())
        stream.key = key;
    else
        record.position = position_near(stream.records.back().position, psn_at(record.position));
    if (key.responses && key.destination_qp != stream.key.destination_qp && conversation.first_stray == 0)
        conversation.first_stray = record.frame;
    if (record.time < std::exchange(latest_, record.time)) last_clock_step_ = record.frame;
    record.follows_clock_step = !stream.records.empty() && stream.records.back().frame < last_clock_step_;
    stream.records.push_back(record);
}

std::vector<std::uint64_t> find_possible_restarts(std::span<const Record> requests) {
    constexpr std::size_t most_found = 8;
    const auto origin_of = [](const Record& request) { return request.time - 1ns * request.selective.stamp; };
    std::multimap<std::chrono::nanoseconds, std::uint64_t, std::greater<>> by_shift;
    auto earliest = std::chrono::nanoseconds::max(); // of the later requests' origins
    for (std::size_t index = requests.size() - 1; index > 0; --index) {
        const Record& before = requests[index - 1];
        const Record& request = requests[index];
        earliest = std::min(earliest, origin_of(request));
        if (request.follows_clock_step) {
            earliest = std::chrono::nanoseconds::max();
            by_shift.emplace(earliest, request.frame);
        } else if (earliest >= before.time) {
            by_shift.emplace(earliest - origin_of(before), request.frame);
        }
    }
    std::vector<std::uint64_t> frames;
    for (auto next = by_shift.begin(); next != by_shift.end() && frames.size() < most_found; ++next)
        frames.push_back(next->second);
    return frames;
}

const Record* first_in_full_view(std::span<const Record> requests, std::chrono::nanoseconds start, bool began_late) {
    // Later PSNs than this packet's may have overtaken it, and passed before the capture began, by no more than this.
    constexpr std::chrono::nanoseconds longest_lead = 1ms;
    if (requests[0].opens_connection() && !began_late) return requests.data();
    const auto found = std::ranges::find_if(requests, [&](const Record& request) {
        return !request.selective.repeated && request.time >= start + longest_lead;
    });
    return found != requests.end() ? &*found : nullptr;
}

} // namespace rnicsim::check
