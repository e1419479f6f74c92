#include <rnicsim/check/reconnections.hpp>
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
           (began_late_ || !answers_any(traffic)) &&
           frames_of_errors(rules_.check(key, {traffic.requests, {}})).empty();
}

/// Searches for a division into connections that break no rule. `suspect` is the frame of the first error.
bool Verdicts::is_correct_if_divided(const StreamKey& key, Traffic traffic, std::uint64_t suspect, int& tries) const {
    for (const std::uint64_t opening : find_possible_reconnections(traffic.requests, traffic.responses, suspect)) {
        if (tries == 0) return false;
        --tries;
        if (!frames_of_errors(rules_.check(key, part_of(traffic, 0, opening))).empty()) continue;
        const Traffic rest = part_of(traffic, opening, UINT64_MAX);
        const std::vector<std::uint64_t> errors = frames_of_errors(rules_.check(key, rest));
        if (errors.empty() || is_correct_if_divided(key, rest, errors[0], tries)) return true;
    }
    return false;
}

Connection& Verdicts::add(const StreamKey& key, Traffic traffic) {
    Entry& entry = entries_.emplace_back(Entry{rules_.check(key, traffic)});
    const Path path{key.source, key.destination, traffic.requests[0].source_port};
    if (!traffic.responses.empty())
        entry.answered_on = path;
    else if (is_reliable(key.service))
        unanswered_.insert(path);
    const std::vector<std::uint64_t> errors = frames_of_errors(entry);
    if (errors.empty()) return entry.connection;
    // Under selective repeat, any packet may overtake a connection's first, but each names its connection.
    entry.may_be_older = traffic.requests[0].is_selective();
    if (entry.may_be_older || traffic.agreed != nullptr) return entry.connection;
    if (may_be_mismatched(key, traffic)) {
        entry.may_be_older = true;
        for (Finding& finding : entry.findings)
            if (is_error(finding)) finding.doubt = Doubt::late_start;
    }
    if (options_.no_reconnections) return entry.connection;
    entry.unsure_from = first_without_running_msn(errors, traffic.responses);
    int tries = 32; // keeps the work linear
    // A response that comes before all requests, and disagrees with them, may answer an earlier connection.
    const bool blames_early_response =
        errors[0] < traffic.requests[0].frame && !in_frames(traffic.responses, 0, errors[0] + 1).empty();
    entry.may_be_several =
        traffic.answers_several_qps || blames_early_response || is_correct_if_divided(key, traffic, errors[0], tries);
    return entry.connection;
}

void Verdicts::add_unmatched(const Stream& responses) {
    Entry& entry = entries_.emplace_back(Entry{ConnectionRules::check_unmatched(responses)});
    if (!options_.no_reconnections && !responses.agreed && !responses.records[0].is_selective())
        entry.unsure_from = first_without_running_msn(frames_of_errors(entry), responses.records);
}

void Verdicts::add_to(Report& report) && {
    // Only loss hides a reconnection, or makes a requester go back to its first PSN so that it looks new.
    const bool is_lossy = std::ranges::any_of(entries_, &Verdict::shows_loss);
    const std::set<Hosts> reconnecting = is_lossy ? hosts_that_reconnect(entries_) : std::set<Hosts>{};
    for (Entry& entry : entries_) {
        const Connection& row = report.connections.emplace_back(entry.connection);
        const bool may_be_older = entry.may_be_older || began_late_ || is_lossy;
        const bool may_be_mixed = reconnecting.contains({row.requester, row.responder}) ||
                                  (entry.answered_on && unanswered_.contains(*entry.answered_on));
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
