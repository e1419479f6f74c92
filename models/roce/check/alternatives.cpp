#include <rnicsim/check/alternatives.hpp>
#include <rnicsim/check/reconnections.hpp>
#include <rnicsim/check/selective_sorter.hpp>

#include <algorithm>

namespace rnicsim::check {
namespace {

/// A part that does not begin at frame 0 is a new connection.
Traffic part_of(Traffic traffic, std::uint64_t first, std::uint64_t end) {
    return {.requests = in_frames(traffic.requests, first, end),
            .responses = in_frames(traffic.responses, first, end),
            .damaged = in_frames(traffic.damaged, first, end),
            .is_whole = traffic.is_whole || first != 0};
}

bool answers_any(Traffic traffic) {
    return std::ranges::any_of(traffic.responses, [&](const Record& response) {
        return std::ranges::find(traffic.requests, response.position, &Record::position) != traffic.requests.end();
    });
}

} // namespace

bool Alternatives::may_be_mismatched(const StreamKey& key, Traffic traffic) const {
    constexpr std::size_t few = 16;
    if (traffic.responses.empty() || traffic.responses.size() > few) return false;
    const Record& request = traffic.requests[0];
    const Record& response = traffic.responses[0];
    const bool counts_earlier_ones = response.message_number > response.position - request.position + 1;
    return response.source_port != request.source_port &&
           (began_late_ || counts_earlier_ones || !answers_any(traffic)) &&
           rules_.check(key, {traffic.requests, {}}).frames_of_errors().empty();
}

void Alternatives::add_to_budget(Traffic traffic) {
    constexpr std::size_t passes = 16;
    budget_ = std::min(budget_, first_budget) + passes * (traffic.requests.size() + traffic.responses.size());
}

bool Alternatives::spend_on(Traffic traffic) {
    constexpr std::size_t least_cost = 256; // that of finding the openings
    const std::size_t cost = std::max(traffic.requests.size() + traffic.responses.size(), least_cost);
    if (budget_ < cost) return false;
    budget_ -= cost;
    return true;
}

std::vector<StreamKey> Alternatives::find_rivals(const StreamKey& key, Traffic traffic) {
    constexpr std::ptrdiff_t most_rivals = 16;
    if (traffic.responses.empty()) return {};
    const Record& response = traffic.responses[0];
    const std::vector<const Stream*>& streams = requests_by_path_[{key.source, key.destination, response.source_port}];
    const auto later = std::ranges::partition_point(
        streams, [&](const Stream* stream) { return stream->records[0].frame < response.frame; });
    const auto is_correct = [&](const StreamKey& to, Traffic part) {
        return spend_on(part) && rules_.check(to, part).frames_of_errors().empty();
    };
    std::vector<StreamKey> rivals;
    for (const Stream* other : std::span(later - std::min(later - streams.begin(), most_rivals), later)) {
        if (other->key.destination_qp != key.destination_qp && other->key.service == key.service &&
            is_correct(other->key, {.requests = other->records, .responses = traffic.responses, .is_whole = true}))
            rivals.push_back(other->key);
    }
    if (!rivals.empty() && !is_correct(key, {traffic.requests, {}})) rivals.clear();
    return rivals;
}

/// Whether it breaks no rule, as it is or divided into several connections.
bool Alternatives::can_be_correct(const StreamKey& key, Traffic traffic) {
    const Part part{traffic.requests[0].frame, traffic.requests.size(), traffic.responses.size()};
    if (faulty_parts_.contains(part) || !spend_on(traffic)) return false;
    const std::vector<std::uint64_t> errors = rules_.check(key, traffic).frames_of_errors();
    if (errors.empty()) return true;
    const std::vector<std::uint64_t> openings =
        traffic.requests[0].is_selective()
            ? find_possible_restarts(traffic.requests)
            : find_possible_reconnections(traffic.requests, traffic.responses, errors[0]);
    for (const std::uint64_t opening : openings) {
        if (can_be_correct(key, part_of(traffic, 0, opening)) &&
            can_be_correct(key, part_of(traffic, opening, UINT64_MAX)))
            return true;
    }
    faulty_parts_.insert(part);
    return false;
}

bool Alternatives::may_be_several(const StreamKey& key, Traffic traffic, std::uint64_t first_error) {
    if (traffic.requests[0].is_selective()) return can_be_correct(key, traffic);
    if (traffic.first_stray != 0) return true;
    // Responses that come before all requests may answer an earlier connection.
    const std::uint64_t start = traffic.requests[0].frame;
    const auto early = in_frames(traffic.responses, 0, start);
    if (!early.empty() && early[0].frame <= first_error && first_error < start) return true;
    return can_be_correct(key, traffic) || (!early.empty() && can_be_correct(key, part_of(traffic, start, UINT64_MAX)));
}

void Alternatives::note_requests(const Stream& requests) {
    requests_by_path_[{requests.key.source, requests.key.destination, requests.records[0].source_port}].push_back(
        &requests);
}

} // namespace rnicsim::check
