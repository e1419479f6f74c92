#include <rnicsim/check/pairing.hpp>

#include <algorithm>
#include <functional>
#include <map>

namespace rnicsim::check {
namespace {

constexpr std::size_t sampled_responses = 16;
/// A PSN that more streams share than this tells nothing, and would make the work quadratic.
constexpr std::size_t most_candidates = 64;

/// By source, destination and UDP source port.
using StreamsByPort = std::multimap<std::tuple<Gid, Gid, std::uint16_t>, const Stream*>;

/// Matches the streams that run between two hosts.
class Matchmaker {
public:
    std::vector<const Stream*> requests;
    std::vector<const Stream*> responses;
    std::map<const Stream*, const Stream*> matches; ///< by responses

    Matchmaker(const StreamsByPort& by_port, const Options& options)
        : by_port_(by_port), knows_all_(options.knows_all()) {}

    void match() {
        index_requests();
        // Each match rules a candidate out for the others, so a second round settles more.
        for (int round = 0; round < 2; ++round)
            for (const Stream* stream : responses)
                if (!matches.contains(stream)) marry(*stream, best_for(*stream));
        match_only_pair();
        if (knows_all_) match_rest_by_port();
    }

private:
    /// The packets of one stream that bear a PSN, in the order captured.
    struct Sighting {
        const Stream* stream;
        std::vector<const Record*> requests;
    };
    /// What speaks for one stream of requests.
    struct Ballot {
        int votes = 0;
        int objections = 0; ///< responses of the wrong kind for its request with their PSN
        bool same_port = false;
        int recent_votes = 0;          ///< it asked after the previous responses to this QP number had ended
        std::uint64_t asked_in = 0;    ///< the frame of the request behind its first vote
        std::uint64_t answered_in = 0; ///< and that of the response
    };
    using Ballots = std::map<const Stream*, Ballot>;
    /// A PSN, with a UDP port or with none.
    using Clue = std::pair<std::uint32_t, std::optional<std::uint16_t>>;

    void match_only_pair() {
        const auto to_one_qp = [this](const Stream* stream) {
            return stream->key.destination_qp == responses[0]->key.destination_qp;
        };
        if (requests.size() != 1 || !std::ranges::all_of(responses, to_one_qp)) return;
        for (const Stream* stream : responses)
            if (must_answer(*stream, *requests[0])) marry(*stream, requests[0]);
    }

    /// Where the capture lacks no request, a UDP port that one connection has to itself matches whatever the PSNs.
    void match_rest_by_port() {
        std::map<std::uint16_t, const Stream*> owners; // null if there are several
        for (const Stream* stream : requests) {
            if (const auto [owner, is_new] = owners.try_emplace(stream->records[0].source_port, stream); !is_new)
                owner->second = nullptr;
        }
        for (const Stream* stream : responses) {
            const Stream* owner = owners[stream->records[0].source_port];
            if (!matches.contains(stream) && !last_answers_.contains(owner)) marry(*stream, owner);
        }
    }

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
        return response.kind() == roce::PacketKind::ack || response.kind() == request.answer();
    }

    void index_requests() {
        for (const Stream* stream : responses) {
            for (const Record& record : sample_of(*stream)) {
                sightings_[{psn_at(record.position), std::nullopt}];
                sightings_[{psn_at(record.position), record.source_port}];
            }
        }
        for (const Stream* stream : requests) {
            for (const Record& record : stream->records) {
                note({psn_at(record.position), std::nullopt}, stream, record);
                note({psn_at(record.position), record.source_port}, stream, record);
            }
        }
    }

    void note(const Clue& clue, const Stream* stream, const Record& request) {
        const auto found = sightings_.find(clue);
        if (found == sightings_.end()) return;
        std::vector<Sighting>& seen = found->second;
        if (seen.empty() || seen.back().stream != stream) {
            if (seen.size() > most_candidates) return;
            seen.push_back({stream, {}});
        }
        seen.back().requests.push_back(&request);
    }

    /// For the only streams between two hosts. In mid-flow they may as well be of two connections.
    bool must_answer(const Stream& answers, const Stream& asked) const {
        const Record& response = answers.records[0];
        const Record& request = asked.records[0];
        const bool is_from_start = request.is_first() && response.info().has(roce::trait::aeth) &&
                                   position_near(request.position, psn_at(response.position)) >= request.position &&
                                   response.message_number <= response.frame - request.frame;
        const bool fits = could_answer(response, request) && response.payload_bytes <= request.dma_length;
        return request.frame < response.frame && (request.source_port == response.source_port ||
                                                  (is_from_start && (fits || response.position == request.position) &&
                                                   is_alone(answers, request) && is_alone(asked, request)));
    }

    /// Whether all that goes its way goes to its QP, and has no response before `first`.
    bool is_alone(const Stream& stream, const Record& first) const {
        const StreamKey& key = stream.key;
        return std::all_of(by_port_.lower_bound({key.source, key.destination, 0}),
                           by_port_.upper_bound({key.source, key.destination, UINT16_MAX}), [&](const auto& entry) {
                               const Stream& other = *entry.second;
                               return other.key.destination_qp == key.destination_qp &&
                                      !(other.key.responses && other.records[0].frame < first.frame);
                           });
    }

    /// Of the stream, or of its connection's earlier packets that went the same way.
    std::uint64_t first_frame_to_qp(const Stream& stream) const {
        auto [next, end] =
            by_port_.equal_range({stream.key.source, stream.key.destination, stream.records[0].source_port});
        for (std::size_t seen = 0; next != end && next->second != &stream && seen < most_candidates; ++next, ++seen) {
            const StreamKey& key = next->second->key;
            if (stream.since == 0 && key.destination_qp == stream.key.destination_qp)
                return next->second->records[0].frame;
        }
        return stream.records[0].frame;
    }

    /// Whether either has the UDP port of a stream that comes the other way meanwhile, and from another QP.
    bool ports_tell_apart(const Stream& one, const Stream& other) const {
        const auto has_another = [this](const Stream& stream, const Stream& candidate) {
            const std::uint64_t start = std::min(first_frame_to_qp(stream), candidate.records[0].frame);
            auto [next, end] =
                by_port_.equal_range({stream.key.destination, stream.key.source, stream.records[0].source_port});
            for (std::size_t seen = 0; next != end && seen < most_candidates; ++next, ++seen) {
                if (next->second->key.destination_qp != candidate.key.destination_qp &&
                    next->second->records.back().frame > start)
                    return true;
            }
            return false;
        };
        return one.records[0].source_port != other.records[0].source_port &&
               (has_another(one, other) || has_another(other, one));
    }

    static bool reaches_as_far(const Stream& requests, const Stream& responses) {
        return position_near(requests.highest, psn_at(responses.highest)) <= requests.highest;
    }

    /// A stream gets a vote for each of these responses that it had asked for.
    Ballots ballots_of(const Stream& stream) const {
        Ballots ballots;
        for (const Record& response : sample_of(stream)) {
            const std::vector<Sighting>* seen = &sightings_.at({psn_at(response.position), std::nullopt});
            if (seen->size() > most_candidates)
                seen = &sightings_.at({psn_at(response.position), response.source_port});
            if (seen->size() > most_candidates) continue;
            for (const auto& [requests, packets] : *seen) {
                const auto later = std::ranges::upper_bound(packets, response.frame, {}, &Record::frame);
                if (later == packets.begin() || requests->until < response.frame) continue;
                const Record& request = **std::prev(later);
                Ballot& ballot = ballots[requests];
                if (!could_answer(response, request)) {
                    ++ballot.objections;
                    continue;
                }
                if (ballot.votes++ == 0)
                    std::tie(ballot.asked_in, ballot.answered_in) = std::pair(request.frame, response.frame);
                ballot.same_port = ballot.same_port || request.source_port == response.source_port;
                if (request.frame > stream.since) ++ballot.recent_votes;
            }
        }
        return ballots;
    }

    /// Whether the requests have responses to another QP, unless those are an earlier or a later connection's.
    bool is_taken(const Stream* requests, const Ballot& ballot, const Stream& stream) const {
        const auto taken = last_answers_.find(requests);
        if (taken == last_answers_.end() || taken->second->key.destination_qp == stream.key.destination_qp)
            return false;
        if (knows_all_) return true;
        const std::vector<Record>& others = taken->second->records;
        const bool are_later = others[0].frame > ballot.answered_in;
        if (are_later && ballot.same_port && others[0].source_port != stream.records[0].source_port) return false;
        const auto next = std::ranges::upper_bound(others, ballot.asked_in, {}, &Record::frame);
        return next == others.begin() || (next != others.end() && next->frame < ballot.answered_in);
    }

    /// Most adapters use one UDP port both ways. Beyond that, a winner must be clear: a wrong match breaks every rule.
    const Stream* best_for(const Stream& stream) const {
        Ballots ballots = ballots_of(stream);
        const auto prefer = [&ballots](const auto& is_better) {
            if (std::ranges::any_of(ballots, is_better)) std::erase_if(ballots, std::not_fn(is_better));
        };
        std::erase_if(ballots, [&](const auto& entry) {
            const Ballot& ballot = entry.second;
            return ballot.votes == 0 || (!ballot.same_port && (ballot.objections * 2 >= ballot.votes ||
                                                               ports_tell_apart(stream, *entry.first)));
        });
        // Successive connections often start at one PSN. One that ended too soon is to blame only if no other fits.
        prefer([&](const auto& entry) { return reaches_as_far(*entry.first, stream); });
        std::erase_if(ballots, [&](const auto& entry) { return is_taken(entry.first, entry.second, stream); });
        prefer([](const auto& entry) { return entry.second.same_port; });
        if (std::ranges::any_of(ballots, [](const auto& entry) { return entry.second.recent_votes != 0; })) {
            for (auto& [requests, ballot] : ballots) ballot.votes = ballot.recent_votes;
        }
        const auto fewer = [](const auto& one, const auto& other) { return one.second.votes < other.second.votes; };
        const auto best = std::max_element(ballots.begin(), ballots.end(), fewer);
        const auto rivals = [&](const auto& other) { return other.second.votes * 2 >= best->second.votes; };
        return std::count_if(ballots.begin(), ballots.end(), rivals) == 1 ? best->first : nullptr;
    }

    void marry(const Stream& stream, const Stream* partner) {
        if (partner == nullptr) return;
        matches[&stream] = partner;
        last_answers_[partner] = &stream;
    }

    const StreamsByPort& by_port_;
    bool knows_all_;
    std::map<Clue, std::vector<Sighting>> sightings_;
    std::map<const Stream*, const Stream*> last_answers_; ///< by requests
};

} // namespace

std::vector<const Stream*> pair_streams(const std::vector<Stream>& streams, const Options& options) {
    StreamsByPort by_port;
    for (const Stream& stream : streams) {
        if (stream.key.service != roce::Service::ud)
            by_port.insert({{stream.key.source, stream.key.destination, stream.records[0].source_port}, &stream});
    }
    std::map<std::tuple<Gid, Gid, roce::Service>, Matchmaker> by_hosts;
    std::map<std::tuple<std::uint64_t, Gid, QpNumber>, const Stream*> agreed_requests; // by the QP that sends them
    for (const Stream& stream : streams) {
        const StreamKey& key = stream.key;
        if (stream.agreed) {
            if (!key.responses) agreed_requests[{stream.agreed->frame, key.source, stream.agreed->other_qp}] = &stream;
        } else if (key.responses)
            by_hosts.try_emplace({key.destination, key.source, key.service}, by_port, options)
                .first->second.responses.push_back(&stream);
        else
            by_hosts.try_emplace({key.source, key.destination, key.service}, by_port, options)
                .first->second.requests.push_back(&stream);
    }
    std::vector<const Stream*> partners(streams.size());
    for (const Stream& stream : streams) {
        if (!stream.agreed || !stream.key.responses) continue;
        const auto found =
            agreed_requests.find({stream.agreed->frame, stream.key.destination, stream.key.destination_qp});
        if (found != agreed_requests.end()) partners[&stream - streams.data()] = found->second;
    }
    for (auto& [hosts, matchmaker] : by_hosts) {
        matchmaker.match();
        for (const auto& [responses, requests] : matchmaker.matches) partners[responses - streams.data()] = requests;
    }
    return partners;
}

} // namespace rnicsim::check
