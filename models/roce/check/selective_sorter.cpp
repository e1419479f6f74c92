#include <rnicsim/check/selective_sorter.hpp>

#include <algorithm>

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
    stream.records.push_back(record);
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
