#include <rnicsim/check/late_start.hpp>

#include <algorithm>
#include <set>

namespace rnicsim::check {
namespace {

bool lacks_beginning(const Stream& requests) {
    const Record& lowest = *std::ranges::min_element(requests.records, {}, &Record::position);
    if (lowest.opens_connection()) return false;
    // A first packet that was only lost would have been sent again.
    if (!lowest.is_first() || (lowest.is_selective() && !lowest.selective.repeated)) return true;
    // Under go-back-N, a whole message at a higher PSN may be of an earlier connection.
    constexpr Position most_lost = 3;
    const Record& first = requests.records[0];
    return first.position - lowest.position > most_lost && (first.is_selective() || !first.is_first());
}

bool answers_first(const Stream& responses, const Stream& requests) {
    return !responses.records.empty() && responses.records[0].frame < requests.records[0].frame;
}

} // namespace

bool shows_late_start(const std::vector<Stream>& streams, const std::vector<const Stream*>& partners,
                      const SelectiveSorter& selective) {
    std::set<std::pair<Gid, Gid>> asked; // requesters and their responders, so far
    for (std::size_t index = 0; index < streams.size(); ++index) {
        const Stream& stream = streams[index];
        const StreamKey& key = stream.key;
        if (stream.since != 0 || !is_reliable(key.service)) continue;
        if (!key.responses) {
            if (lacks_beginning(stream)) return true;
            asked.emplace(key.source, key.destination);
        } else if (!asked.contains({key.destination, key.source})) {
            return true;
        } else if (const Stream* requests = partners[index]) {
            if (requests->since == 0 && answers_first(stream, *requests)) return true;
        }
    }
    return std::ranges::any_of(selective.conversations(), [](const auto& entry) {
        const auto& [requests, responses, first_stray] = entry.second;
        return requests.records.empty() || lacks_beginning(requests) || answers_first(responses, requests);
    });
}

} // namespace rnicsim::check
