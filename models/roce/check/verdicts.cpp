#include <rnicsim/check/reconnections.hpp>
#include <rnicsim/check/rules.hpp>
#include <rnicsim/check/selective_sorter.hpp>
#include <rnicsim/check/verdicts.hpp>

#include <algorithm>

namespace rnicsim::check {
namespace {

using Hosts = std::pair<Gid, Gid>; ///< a requester and its responder

/// So many messages in a row are no coincidence.
constexpr std::uint32_t beyond_chance = 16;

bool is_error(const Finding& finding) { return finding.rule->severity == Severity::error; }

/// Of the errors, ascending.
std::vector<std::uint64_t> frames_of_errors(const Verdict& verdict) {
    std::vector<std::uint64_t> frames;
    for (const Finding& finding : verdict.findings)
        if (is_error(finding)) frames.push_back(finding.frame);
    std::ranges::sort(frames);
    return frames;
}

void doubt_errors(Verdict& verdict, Doubt doubt) {
    for (Finding& finding : verdict.findings)
        if (is_error(finding)) finding.doubt = doubt;
}

/// A part that does not begin at frame 0 is a new connection.
Traffic part_of(Traffic traffic, std::uint64_t first, std::uint64_t end) {
    return {.requests = in_frames(traffic.requests, first, end),
            .responses = in_frames(traffic.responses, first, end),
            .damaged = in_frames(traffic.damaged, first, end),
            .is_whole = traffic.is_whole || first != 0};
}

/// The first of `errors` across which the MSN does not carry on. A new connection would count from 0 again.
std::uint64_t first_without_running_msn(std::span<const std::uint64_t> errors, std::span<const Record> responses) {
    std::uint32_t before = 0;
    auto error = errors.begin();
    for (const Record& response : responses) {
        if (!response.info().has(roce::trait::aeth)) continue;
        for (; error != errors.end() && *error < response.frame; ++error)
            if (before < beyond_chance || response.message_number < beyond_chance) return *error;
        if (error == errors.end() || *error != response.frame) before = response.message_number;
    }
    return error != errors.end() ? *error : UINT64_MAX;
}

/// Whether a response answers none of the requests before it, and also breaks with the last: by its UDP port, by
/// its MSN, or by following a fatal NAK.
bool has_foreign_response(Traffic traffic) {
    std::set<Position> asked;
    auto request = traffic.requests.begin();
    const Record* before = nullptr;
    for (const Record& response : traffic.responses) {
        if (!response.info().has(roce::trait::aeth)) continue;
        for (; request != traffic.requests.end() && request->frame < response.frame; ++request)
            asked.insert(request->position);
        const bool names_request = response.is_first() && response.syndrome != roce::Syndrome::sequence_error;
        if (before != nullptr && names_request && !asked.contains(response.position) &&
            (response.source_port != before->source_port || is_fatal_nak(before->syndrome) ||
             response.message_number <= std::min(before->message_number, beyond_chance)))
            return true;
        before = &response;
    }
    return false;
}

bool answers_any(Traffic traffic) {
    return std::ranges::any_of(traffic.responses, [&](const Record& response) {
        return std::ranges::find(traffic.requests, response.position, &Record::position) != traffic.requests.end();
    });
}

/// Those between which a QP number has served more than one connection.
std::set<Hosts> hosts_that_reconnect(const auto& verdicts) {
    std::set<std::tuple<Hosts, bool, QpNumber>> seen;
    std::set<Hosts> found;
    for (const Verdict& verdict : verdicts) {
        const Connection& row = verdict.connection;
        const Hosts hosts{row.requester, row.responder};
        if (row.service == roce::Service::ud) continue;
        if (row.requester_qp && !seen.emplace(hosts, true, *row.requester_qp).second) found.insert(hosts);
        if (row.responder_qp && !seen.emplace(hosts, false, *row.responder_qp).second) found.insert(hosts);
    }
    return found;
}

} // namespace

/// A few responses from another UDP port may answer requests that passed before the capture began.
bool Verdicts::may_be_mismatched(const StreamKey& key, Traffic traffic) const {
    if (options_.from_start || traffic.responses.empty() || traffic.responses.size() > beyond_chance) return false;
    return traffic.responses[0].source_port != traffic.requests[0].source_port &&
           (began_late_ || traffic.responses[0].position < traffic.requests[0].position || !answers_any(traffic)) &&
           frames_of_errors(rules_.check(key, {traffic.requests, {}})).empty();
}

void Verdicts::add_to_budget(Traffic traffic) {
    constexpr std::size_t passes = 16;
    budget_ = std::min(budget_, first_budget) + passes * (traffic.requests.size() + traffic.responses.size());
}

bool Verdicts::spend_on(Traffic traffic) {
    constexpr std::size_t least_cost = 256; // that of finding the openings
    const std::size_t cost = std::max(traffic.requests.size() + traffic.responses.size(), least_cost);
    if (budget_ < cost) return false;
    budget_ -= cost;
    return true;
}

/// If the requests are right by themselves: those to other QPs, with the same UDP port, for which the responses are
/// right.
std::vector<StreamKey> Verdicts::find_rivals(const StreamKey& key, Traffic traffic) {
    constexpr std::ptrdiff_t most_rivals = 16;
    if (traffic.responses.empty()) return {};
    const Record& response = traffic.responses[0];
    const std::vector<const Stream*>& streams = requests_by_path_[{key.source, key.destination, response.source_port}];
    const auto later = std::ranges::partition_point(
        streams, [&](const Stream* stream) { return stream->records[0].frame < response.frame; });
    const auto is_correct = [&](const StreamKey& to, Traffic part) {
        return spend_on(part) && frames_of_errors(rules_.check(to, part)).empty();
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
bool Verdicts::can_be_correct(const StreamKey& key, Traffic traffic) {
    if (!spend_on(traffic)) return false;
    const std::vector<std::uint64_t> errors = frames_of_errors(rules_.check(key, traffic));
    const auto divides = [&](std::uint64_t opening) {
        return can_be_correct(key, part_of(traffic, 0, opening)) &&
               can_be_correct(key, part_of(traffic, opening, UINT64_MAX));
    };
    if (errors.empty()) return true;
    return std::ranges::any_of(traffic.requests[0].is_selective()
                                   ? find_possible_restarts(traffic.requests)
                                   : find_possible_reconnections(traffic.requests, traffic.responses, errors[0]),
                               divides);
}

bool Verdicts::may_be_several(const StreamKey& key, Traffic traffic, std::uint64_t first_error) {
    if (traffic.first_stray != 0) return true;
    // Responses that come before all requests may answer an earlier connection.
    const std::uint64_t start = traffic.requests[0].frame;
    const auto early = in_frames(traffic.responses, 0, start);
    if (!early.empty() && early[0].frame <= first_error && first_error < start) return true;
    return can_be_correct(key, traffic) || (!early.empty() && can_be_correct(key, part_of(traffic, start, UINT64_MAX)));
}

void Verdicts::note_requests(const Stream& requests) {
    requests_by_path_[{requests.key.source, requests.key.destination, requests.records[0].source_port}].push_back(
        &requests);
}

Connection& Verdicts::add(const StreamKey& key, Traffic traffic) {
    Entry& entry = entries_.emplace_back(Entry{rules_.check(key, traffic)});
    const Path path{key.source, key.destination, traffic.requests[0].source_port};
    asked_.emplace(key.source, key.destination);
    if (!traffic.responses.empty())
        entry.answered_on = path;
    else if (is_reliable(key.service))
        unanswered_.insert(path);
    if (traffic.first_stray != 0) {
        entry.findings.push_back({traffic.first_stray, &rules::response_unmatched,
                                  "it goes to another QP than the responses before it in its row"});
    }
    const std::vector<std::uint64_t> errors = frames_of_errors(entry);
    if (!errors.empty() || traffic.responses.empty()) unsettled_.insert(key);
    if (errors.empty()) return entry.connection;
    add_to_budget(traffic);
    if (traffic.requests[0].is_selective()) {
        // Any packet may overtake a connection's first, but each names its connection.
        entry.may_be_older = true;
        entry.may_be_several = !options_.no_reconnections && can_be_correct(key, traffic);
        return entry.connection;
    }
    if (traffic.agreed != nullptr) return entry.connection;
    if (may_be_mismatched(key, traffic)) {
        entry.may_be_older = true;
        doubt_errors(entry, Doubt::late_start);
    }
    entry.rivals = find_rivals(key, traffic);
    if (options_.no_reconnections) return entry.connection;
    entry.unsure_from = first_without_running_msn(errors, traffic.responses);
    entry.has_foreign_response = has_foreign_response(traffic);
    entry.may_be_several = may_be_several(key, traffic, errors[0]);
    return entry.connection;
}

void Verdicts::add_unmatched(const Stream& responses) {
    Entry& entry = entries_.emplace_back(Entry{ConnectionRules::check_unmatched(responses)});
    if (!options_.no_reconnections && !responses.agreed && !responses.records[0].is_selective()) {
        entry.unsure_from = first_without_running_msn(frames_of_errors(entry), responses.records);
        entry.has_foreign_response = has_foreign_response({.responses = responses.records});
    }
    const auto answer = std::ranges::find_if_not(responses.records, &Record::only_grants_credits);
    if (options_.from_start && answer != responses.records.end()) entry.first_unmatched = answer->frame;
}

void Verdicts::add_to(Report& report) && {
    // Only loss hides a reconnection, or makes a requester go back to its first PSN so that it looks new.
    const bool is_lossy = std::ranges::any_of(entries_, &Verdict::shows_loss);
    const std::set<Hosts> reconnecting = is_lossy ? hosts_that_reconnect(entries_) : std::set<Hosts>{};
    for (Entry& entry : entries_) {
        const Connection& row = report.connections.emplace_back(entry.connection);
        const bool may_be_older = entry.may_be_older || began_late_ || is_lossy;
        const Hosts hosts{row.requester, row.responder};
        const bool may_be_mixed = reconnecting.contains(hosts) ||
                                  (entry.has_foreign_response && asked_.count(hosts) != 1) ||
                                  (entry.answered_on && unanswered_.contains(*entry.answered_on));
        report.excused += entry.excused;
        if (std::ranges::any_of(entry.rivals, [&](const StreamKey& rival) { return unsettled_.contains(rival); }))
            doubt_errors(entry, Doubt::rival);
        // A capture of one direction has no requests to compare with.
        if (entry.first_unmatched != 0 && asked_.contains(hosts)) {
            report.findings.push_back({entry.first_unmatched, &rules::response_unmatched,
                                       "the responses to this QP fit the requests of no connection, or of several"});
        }
        for (Finding& finding : entry.findings) {
            if (finding.doubt == Doubt::late_start && !may_be_older) finding.doubt = Doubt::none;
            if (finding.severity() == Severity::error &&
                (entry.may_be_several || (may_be_mixed && finding.frame >= entry.unsure_from)))
                finding.doubt = Doubt::reconnection;
            report.findings.push_back(std::move(finding));
        }
    }
}

} // namespace rnicsim::check
