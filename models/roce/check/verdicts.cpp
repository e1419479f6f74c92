#include <rnicsim/check/rules.hpp>
#include <rnicsim/check/verdicts.hpp>

#include <algorithm>

namespace rnicsim::check {
namespace {

/// So many messages in a row are no coincidence.
constexpr std::uint32_t beyond_chance = 16;

void doubt_errors(Verdict& verdict, Doubt doubt) {
    for (Finding& finding : verdict.findings)
        if (finding.rule->severity == Severity::error) finding.doubt = doubt;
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

/// Whether a response answers none of the requests before it, and also breaks with the last: by its UDP port, by its
/// MSN, by following a fatal NAK, or by lying in the middle of a READ that is not there.
bool has_foreign_response(Traffic traffic) {
    std::set<Position> asked;
    Position reach = INT64_MIN;
    auto request = traffic.requests.begin();
    const Record* before = nullptr;
    for (const Record& response : traffic.responses) {
        for (; request != traffic.requests.end() && request->frame < response.frame; ++request) {
            asked.insert(request->position);
            reach = std::max(reach, furthest_reach_of(*request));
        }
        if (!response.is_first() && !asked.empty() && traffic.damaged.empty() && response.position > reach) return true;
        if (!response.info().has(roce::trait::aeth)) continue;
        const bool names_request = response.is_first() && response.syndrome != roce::Syndrome::sequence_error;
        if (before != nullptr && names_request && !asked.contains(response.position) &&
            (response.source_port != before->source_port || is_fatal_nak(before->syndrome) ||
             response.message_number <= std::min(before->message_number, beyond_chance)))
            return true;
        before = &response;
    }
    return false;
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

Connection& Verdicts::add(const StreamKey& key, Traffic traffic) {
    Entry& entry = entries_.emplace_back(Entry{rules_.check(key, traffic)});
    const Path path{key.source, key.destination, traffic.requests[0].source_port};
    ++rows_with_requests_[{key.source, key.destination}];
    if (!traffic.responses.empty())
        entry.answered_on = path;
    else if (is_reliable(key.service))
        unanswered_.insert(path);
    if (traffic.first_stray != 0) {
        entry.findings.push_back({traffic.first_stray, &rules::response_unmatched,
                                  "it goes to another QP than the responses before it in its row"});
    }
    const std::vector<std::uint64_t> errors = entry.frames_of_errors();
    if (!errors.empty() || traffic.responses.empty()) unsettled_.insert(key);
    if (errors.empty()) return entry.connection;
    alternatives_.add_to_budget(traffic);
    if (traffic.requests[0].is_selective()) {
        // Any packet may overtake a connection's first, but each names its connection.
        entry.may_be_older = true;
        entry.may_be_several = !options_.no_reconnections && alternatives_.may_be_several(key, traffic, errors[0]);
        return entry.connection;
    }
    if (traffic.agreed != nullptr) return entry.connection;
    if (!options_.from_start && alternatives_.may_be_mismatched(key, traffic)) {
        entry.may_be_older = true;
        doubt_errors(entry, Doubt::late_start);
    }
    entry.rivals = alternatives_.find_rivals(key, traffic);
    if (options_.no_reconnections) return entry.connection;
    entry.unsure_from = first_without_running_msn(errors, traffic.responses);
    entry.has_foreign_response = has_foreign_response(traffic);
    entry.may_be_several = alternatives_.may_be_several(key, traffic, errors[0]);
    return entry.connection;
}

void Verdicts::add_unmatched(const Stream& responses) {
    Entry& entry = entries_.emplace_back(Entry{ConnectionRules::check_unmatched(responses)});
    if (!options_.no_reconnections && !responses.agreed && !responses.records[0].is_selective()) {
        entry.unsure_from = first_without_running_msn(entry.frames_of_errors(), responses.records);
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
        const std::size_t rows_with_requests = rows_with_requests_[hosts];
        const bool may_be_mixed = reconnecting.contains(hosts) ||
                                  (entry.has_foreign_response && rows_with_requests != 1) ||
                                  (entry.answered_on && unanswered_.contains(*entry.answered_on));
        report.excused += entry.excused;
        if (std::ranges::any_of(entry.rivals, [&](const StreamKey& rival) { return unsettled_.contains(rival); }))
            doubt_errors(entry, Doubt::rival);
        // A capture of one direction has no requests to compare with.
        if (entry.first_unmatched != 0 && rows_with_requests != 0) {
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
