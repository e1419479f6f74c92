#include <rnicsim/check/connection_rules.hpp>
#include <rnicsim/check/packet_rules.hpp>
#include <rnicsim/check/response_rules.hpp>
#include <rnicsim/check/selective_sorter.hpp>

#include <algorithm>

namespace rnicsim::check {
namespace {

using roce::PacketKind;

void count_request(const Record& request, Connection& connection) {
    // FLUSH and ATOMIC WRITE count as atomics.
    connection.bytes += request.kind() == PacketKind::read ? request.dma_length : request.payload_bytes;
    if (!request.is_last()) return;
    switch (request.kind()) {
    case PacketKind::send: ++connection.sends; break;
    case PacketKind::write: ++connection.writes; break;
    case PacketKind::read: ++connection.reads; break;
    default: ++connection.atomics;
    }
}

void count_responses(std::span<const Record> responses, Connection& connection) {
    connection.packets += responses.size();
    for (const Record& response : responses) {
        if (response.kind() != PacketKind::ack) continue;
        ++(is_ack(response.syndrome)       ? connection.acks
           : is_rnr_nak(response.syndrome) ? connection.rnr_naks
                                           : connection.naks);
    }
}

/// Without an agreement, the first packet that must be one MTU long sets the MTU for all others. Returns it, or 0.
std::uint32_t check_mtus(std::span<const Record> requests, std::span<const Record> responses, const Agreement* agreed,
                         Findings& findings) {
    const Record* model = nullptr;
    for (const auto records : {requests, responses})
        for (const Record& record : records)
            if (!record.is_last() && is_path_mtu(record.payload_bytes) &&
                (model == nullptr || record.frame < model->frame))
                model = &record;
    // Software may lower the MTU once the connection manager has had its say.
    const bool follows =
        agreed != nullptr && agreed->mtu != 0 && (model == nullptr || model->payload_bytes > agreed->mtu);
    if (model == nullptr && !follows) return 0;
    const std::uint32_t mtu = follows ? agreed->mtu : model->payload_bytes;
    const std::string source =
        fmt::format("frame {} {}", follows ? agreed->frame : model->frame, follows ? "agreed on" : "shows");
    for (const auto records : {requests, responses})
        for (const Record& record : records) check_mtu(record, mtu, source, findings);
    return model != nullptr ? model->payload_bytes : 0;
}

/// Whether one is a sequence NAK, or is older than the one before it, as the answer to a repeated READ is.
bool show_loss(std::span<const Record> responses) {
    const auto steps_back = [](const Record& one, const Record& next) {
        return next.info().has(roce::trait::aeth) && next.position < one.position &&
               next.message_number < one.message_number;
    };
    return std::ranges::find(responses, roce::Syndrome::sequence_error, &Record::syndrome) != responses.end() ||
           std::ranges::adjacent_find(responses, steps_back) != responses.end();
}

/// Of a connection that the capture has whole. Its first packets may have been lost before the capture's place.
Position start_of(const Record& lowest, std::span<const Record> responses) {
    Position start = lowest.position - (lowest.is_first() ? 0 : 1);
    for (const Record& response : responses)
        if (response.syndrome == roce::Syndrome::sequence_error)
            start = std::min(start, position_near(lowest.position, psn_at(response.position)));
    return start;
}

} // namespace

std::vector<std::uint64_t> Verdict::frames_of_errors() const {
    std::vector<std::uint64_t> frames;
    for (const Finding& finding : findings)
        if (finding.rule->severity == Severity::error) frames.push_back(finding.frame);
    std::ranges::sort(frames);
    return frames;
}

std::uint64_t ConnectionRules::check_responses(const RequestLayout& layout, std::uint32_t mtu, Traffic traffic,
                                               Findings& findings) const {
    const bool is_selective = traffic.requests[0].is_selective();
    const Record* first = layout.originals().empty() ? nullptr : layout.originals().begin()->second;
    if (is_selective && !options_.from_start && !traffic.is_whole)
        first = first_in_full_view(traffic.requests, start_, began_late_);
    if (first == nullptr) return 0;
    const Position start =
        options_.knows_all() || traffic.is_whole ? start_of(*first, traffic.responses) : first->position;
    ResponseChecker checker{layout, mtu, findings, start};
    const bool knows_start =
        traffic.is_whole || (traffic.agreed != nullptr && traffic.agreed->expected_psn == psn_at(first->position));
    if (knows_start || first->opens_connection()) checker.know_start();
    if (is_selective || options_.from_start) checker.know_complete();
    if (options_.knows_all()) checker.know_no_past();
    if (!knows_start && !options_.from_start) {
        if (!is_selective || first->opens_connection()) checker.suspect_earlier_start();
        if (!traffic.earlier_pass.empty())
            checker.allow_for_pass_to(psn_at(std::ranges::max(traffic.earlier_pass, {}, &Record::position).position));
    }
    checker.admit_damaged(traffic.damaged, traffic.requests);
    std::vector<Record> responses(traffic.responses.begin(), traffic.responses.end());
    auto request = traffic.requests.begin();
    for (Record& response : responses) {
        for (; request != traffic.requests.end() && request->frame < response.frame; ++request)
            checker.see_request(*request);
        checker.see_response(response, &response != &responses.back() ? &response + 1 : nullptr);
    }
    for (; request != traffic.requests.end(); ++request) checker.see_request(*request);
    checker.finish(options_.round_trip);
    return checker.excused();
}

Verdict ConnectionRules::check(const StreamKey& key, Traffic traffic) const {
    const std::span<const Record> requests = traffic.requests;
    Connection connection{.first_frame = requests[0].frame,
                          .service = key.service,
                          .requester = key.source,
                          .responder = key.destination,
                          .responder_qp = key.destination_qp,
                          .packets = requests.size()};
    if (key.service == roce::Service::ud) {
        connection.requester_qp = key.source_qp;
        for (const Record& request : requests) count_request(request, connection);
        return {connection};
    }
    if (traffic.agreed != nullptr) connection.requester_qp = traffic.agreed->other_qp;
    count_responses(traffic.responses, connection);
    Findings findings;
    connection.mtu = check_mtus(requests, traffic.responses, traffic.agreed, findings);
    RequestLayout layout{connection.mtu, findings};
    layout.add_all(requests);
    connection.repeats = layout.repeats();
    for (const auto& [position, request] : layout.originals()) count_request(*request, connection);
    const std::uint64_t excused =
        traffic.responses.empty() ? 0 : check_responses(layout, connection.mtu, traffic, findings);
    return {connection, std::move(findings.list), layout.has_retransmission() || show_loss(traffic.responses), excused};
}

Verdict ConnectionRules::check_unmatched(const Stream& responses) {
    const StreamKey& key = responses.key;
    Connection connection{responses.records[0].frame, key.service, key.destination, key.source, key.destination_qp};
    count_responses(responses.records, connection);
    if (responses.agreed) connection.responder_qp = responses.agreed->other_qp;
    Findings findings;
    connection.mtu = check_mtus({}, responses.records, responses.agreed ? &*responses.agreed : nullptr, findings);
    return {connection, std::move(findings.list), show_loss(responses.records)};
}

} // namespace rnicsim::check
