#include <rnicsim/check/pairing.hpp>

#include <algorithm>
#include <map>

namespace rnicsim::check {
namespace {

constexpr std::size_t sampled_responses = 16;
/// A PSN that more streams share than this tells nothing, and would make the work quadratic.
constexpr std::size_t most_candidates = 64;

/// Matches the streams that run between two hosts.
class Matchmaker {
public:
    std::vector<const Stream*> requests;
    std::vector<const Stream*> responses;
    std::map<const Stream*, const Stream*> matches; ///< by responses

    void match() {
        index_requests();
        // Each match rules a candidate out for the others, so a second round settles more.
        for (int round = 0; round < 2; ++round)
            for (const Stream* stream : responses)
                if (!matches.contains(stream)) marry(*stream, best_for(*stream));
        if (requests.size() == 1 && responses.size() == 1 &&
            requests[0]->records[0].frame < responses[0]->records[0].frame)
            marry(*responses[0], requests[0]);
    }

private:
    struct Sighting {
        const Stream* stream;
        const Record* request;
    };
    /// A PSN, with a UDP port or with none.
    using Clue = std::pair<std::uint32_t, std::optional<std::uint16_t>>;

    /// The first responses that bear the PSN of a request packet which arrived.
    static std::vector<Record> sample_of(const Stream& stream) {
        std::vector<Record> sample;
        for (const Record& record : stream.records) {
            if (record.is_first() && record.syndrome != roce::Syndrome::sequence_error) sample.push_back(record);
            if (sample.size() == sampled_responses) break;
        }
        return sample;
    }

    static bool could_answer(const Record& response, const Record& request) {
        using enum roce::PacketKind;
        return request.frame < response.frame &&
               (response.kind() == ack || request.kind() == (response.kind() == atomic_ack ? atomic : read));
    }

    void index_requests() {
        for (const Stream* stream : responses) {
            for (const Record& record : sample_of(*stream)) {
                sightings_[{psn_at(record.position), std::nullopt}];
                sightings_[{psn_at(record.position), stream->source_port}];
            }
        }
        for (const Stream* stream : requests) {
            for (const Record& record : stream->records) {
                note({psn_at(record.position), std::nullopt}, {stream, &record});
                note({psn_at(record.position), stream->source_port}, {stream, &record});
            }
        }
    }

    void note(const Clue& clue, const Sighting& sighting) {
        const auto found = sightings_.find(clue);
        if (found == sightings_.end()) return;
        std::vector<Sighting>& seen = found->second;
        if (seen.size() <= most_candidates && (seen.empty() || seen.back().stream != sighting.stream))
            seen.push_back(sighting);
    }

    static bool reaches_as_far(const Stream& requests, const Stream& responses) {
        return position_near(requests.highest, psn_at(responses.highest)) <= requests.highest;
    }

    /// For each stream, how many of these responses it had asked for.
    std::map<const Stream*, int> votes_of(const Stream& stream) const {
        std::map<const Stream*, int> votes;
        for (const Record& record : sample_of(stream)) {
            const std::vector<Sighting>* seen = &sightings_.at({psn_at(record.position), std::nullopt});
            if (seen->size() > most_candidates) seen = &sightings_.at({psn_at(record.position), stream.source_port});
            if (seen->size() > most_candidates) continue;
            for (const Sighting& sighting : *seen) {
                if (could_answer(record, *sighting.request)) ++votes[sighting.stream];
            }
        }
        return votes;
    }

    /// Most adapters use one UDP port both ways. Beyond that, a winner must be clear: a wrong match breaks every rule.
    const Stream* best_for(const Stream& stream) const {
        std::map<const Stream*, int> votes = votes_of(stream);
        // Successive connections often start at one PSN. One that ended too soon is to blame only if no other fits.
        const auto falls_short = [&](const auto& entry) { return !reaches_as_far(*entry.first, stream); };
        if (!std::all_of(votes.begin(), votes.end(), falls_short)) std::erase_if(votes, falls_short);
        std::erase_if(votes, [&](const auto& entry) {
            const auto taken = answered_to_.find(entry.first);
            return taken != answered_to_.end() && taken->second != stream.key.destination_qp;
        });
        const auto other_port = [&](const auto& entry) { return entry.first->source_port != stream.source_port; };
        if (!std::all_of(votes.begin(), votes.end(), other_port)) std::erase_if(votes, other_port);
        const auto fewer = [](const auto& one, const auto& other) { return one.second < other.second; };
        const auto best = std::max_element(votes.begin(), votes.end(), fewer);
        const auto rivals = [&](const auto& other) { return other.second * 2 >= best->second; };
        return std::count_if(votes.begin(), votes.end(), rivals) == 1 ? best->first : nullptr;
    }

    void marry(const Stream& stream, const Stream* partner) {
        if (partner == nullptr) return;
        matches[&stream] = partner;
        answered_to_[partner] = stream.key.destination_qp;
    }

    std::map<Clue, std::vector<Sighting>> sightings_;
    std::map<const Stream*, QpNumber> answered_to_;
};

} // namespace

std::vector<const Stream*> pair_streams(const std::vector<Stream>& streams) {
    std::map<std::tuple<Gid, Gid, roce::Service>, Matchmaker> by_hosts;
    for (const Stream& stream : streams) {
        const StreamKey& key = stream.key;
        if (key.responses)
            by_hosts[{key.destination, key.source, key.service}].responses.push_back(&stream);
        else
            by_hosts[{key.source, key.destination, key.service}].requests.push_back(&stream);
    }
    std::vector<const Stream*> partners(streams.size());
    for (auto& [hosts, matchmaker] : by_hosts) {
        matchmaker.match();
        for (const auto& [responses, requests] : matchmaker.matches) partners[responses - streams.data()] = requests;
    }
    return partners;
}

} // namespace rnicsim::check
