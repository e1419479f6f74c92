#include <rnicsim/check/checker.hpp>
#include <rnicsim/check/late_start.hpp>
#include <rnicsim/check/packet_rules.hpp>
#include <rnicsim/check/pairing.hpp>
#include <rnicsim/check/reconnections.hpp>
#include <rnicsim/check/response_rules.hpp>
#include <rnicsim/check/rules.hpp>

#include <algorithm>

namespace rnicsim::check {
namespace {

using roce::FrameFault;
using roce::PacketKind;

StreamKey key_of(const roce::Packet& packet) {
    const roce::Service service = service_of(packet.opcode);
    return {packet.route.source,
            packet.route.destination,
            packet.destination_qp,
            service == roce::Service::ud ? packet.source_qp : QpNumber{},
            service,
            packet.info().is_response()};
}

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

/// Those from frame `first` to just before frame `end`.
std::span<const Record> in_frames(const std::vector<Record>& records, std::uint64_t first, std::uint64_t end) {
    return {std::ranges::lower_bound(records, first, {}, &Record::frame),
            std::ranges::lower_bound(records, end, {}, &Record::frame)};
}

} // namespace

void Checker::add(const CapturedFrame& frame) {
    if (totals_.frames++ == 0) start_ = frame.time;
    const bool whole = frame.captured == frame.bytes.size();
    roce::Packet packet;
    const FrameFault fault = whole ? parse_frame(frame.bytes, packet) : parse_headers(frame.bytes, packet);
    if (fault == FrameFault::not_roce) return;
    ++totals_.roce;
    if (!whole) ++totals_.truncated;
    if (packet.route.ecn() == roce::Ecn::congested) ++totals_.ecn_marked;
    if (fault == FrameFault::none) {
        if (packet.payload.data() <= frame.bytes.data() + frame.captured) add_sound(frame, packet);
    } else if (whole) {
        add_faulty(frame, packet, fault);
    }
}

void Checker::add_faulty(const CapturedFrame& frame, const roce::Packet& packet, FrameFault fault) {
    if (check_faulty_frame(frame.number, packet, fault, findings_)) ++totals_.damaged;
    if (fault != FrameFault::bad_icrc) return;
    Sender& sender = senders_[packet.route.source];
    if (sender.bad_icrcs++ == 0) sender.first_bad_frame = frame.number;
    if (packet.info().is_request()) damaged_[key_of(packet)].push_back(record_of(frame, packet));
}

void Checker::add_sound(const CapturedFrame& frame, const roce::Packet& packet) {
    ++senders_[packet.route.source].sound;
    check_packet(frame.number, packet, findings_);
    if (packet.opcode == roce::PacketOpcode::cnp) {
        ++totals_.cnps;
        return;
    }
    const std::size_t captured = frame.bytes.data() + frame.captured - packet.payload.data();
    if (auto message = decode_management(frame.number, packet, captured))
        sorter_.see(management_.emplace_back(std::move(*message)));
    if (packet.info().has(roce::trait::sreth)) return selective_.add(key_of(packet), record_of(frame, packet));
    sorter_.add(key_of(packet), record_of(frame, packet));
}

/// Without an agreement, the first packet that must be one MTU long sets the MTU for all others. Returns it, or 0.
std::uint32_t Checker::check_mtus(std::span<const Record> requests, std::span<const Record> responses,
                                  const Agreement* agreed) {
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
        for (const Record& record : records) check_mtu(record, mtu, source, findings_);
    return model != nullptr ? model->payload_bytes : 0;
}

void Checker::check_responses(const RequestLayout& layout, const Connection& connection, Traffic traffic) {
    const bool is_selective = traffic.requests[0].is_selective();
    const Record* in_view = is_selective ? first_in_full_view(traffic.requests, start_, began_late_) : nullptr;
    if (is_selective && in_view == nullptr) return;
    const Position start = is_selective ? in_view->position : layout.originals().begin()->first;
    ResponseChecker checker{layout, connection.mtu, findings_, start};
    if (began_late_) checker.suspect_earlier_start();
    if (is_selective) in_view->opens_connection() ? checker.know_start() : checker.know_complete();
    if (traffic.agreed != nullptr && traffic.agreed->expected_psn == psn_at(start)) checker.know_start();
    if (!traffic.earlier_pass.empty())
        checker.allow_for_pass_to(psn_at(std::ranges::max(traffic.earlier_pass, {}, &Record::position).position));
    checker.admit_damaged(traffic.damaged, traffic.requests);
    std::vector<Record> responses(traffic.responses.begin(), traffic.responses.end());
    auto request = traffic.requests.begin();
    for (Record& response : responses) {
        for (; request != traffic.requests.end() && request->frame < response.frame; ++request)
            checker.see_request(*request);
        checker.see_response(response, &response != &responses.back() ? &response + 1 : nullptr);
    }
    for (; request != traffic.requests.end(); ++request) checker.see_request(*request);
    checker.finish(round_trip_);
}

Connection Checker::check_connection(const StreamKey& key, Traffic traffic) {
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
        return connection;
    }
    if (traffic.agreed != nullptr) connection.requester_qp = traffic.agreed->other_qp;
    count_responses(traffic.responses, connection);
    connection.mtu = check_mtus(requests, traffic.responses, traffic.agreed);
    RequestLayout layout{connection.mtu, findings_};
    layout.add_all(requests);
    connection.repeats = layout.repeats();
    for (const auto& [position, request] : layout.originals()) count_request(*request, connection);
    if (!traffic.responses.empty()) check_responses(layout, connection, traffic);
    return connection;
}

void Checker::check_stream(const Stream& requests, const std::vector<const Stream*>& answers, Report& report) {
    std::vector<Record> responses;
    std::map<std::uint64_t, QpNumber> requester_qps; // by the frames of responses, where the QP changes
    for (const Stream* stream : answers)
        responses.insert(responses.end(), stream->records.begin(), stream->records.end());
    std::ranges::sort(responses, {}, &Record::frame);
    for (const Stream* stream : answers) {
        for (std::size_t i = 0; i < stream->records.size(); ++i) {
            const std::uint64_t frame = stream->records[i].frame;
            if (i == 0 || in_frames(responses, stream->records[i - 1].frame, frame).size() > 1)
                requester_qps[frame] = stream->key.destination_qp;
        }
    }

    std::vector<std::uint64_t> ends;
    if (requests.key.service != roce::Service::ud) ends = find_reconnections(requests.records, responses);
    ends.push_back(UINT64_MAX);
    std::uint64_t start = 0;
    std::uint64_t previous_request = requests.since;
    std::span<const Record> earlier_pass;
    if (const auto found = answers.empty() ? unasked_.end() : unasked_.find(answers[0]->key);
        found != unasked_.end() && found->second->until == answers[0]->records[0].frame)
        earlier_pass = found->second->records;
    for (const std::uint64_t end : ends) {
        const auto own_requests = in_frames(requests.records, start, end);
        const auto own_responses = in_frames(responses, std::max(start, requests.since), end);
        const auto damaged = in_frames(damaged_[requests.key], previous_request, std::min(end, requests.until));
        const Agreement* agreed = requests.agreed && start == 0 ? &*requests.agreed : nullptr;
        Connection& connection = report.connections.emplace_back(
            check_connection(requests.key, {own_requests, own_responses, damaged, agreed, earlier_pass}));
        if (!own_responses.empty())
            connection.requester_qp = std::prev(requester_qps.upper_bound(own_responses[0].frame))->second;
        const auto later = in_frames(requests.records, end, UINT64_MAX);
        const bool may_go_back =
            start == 0 && requests.since == 0 && !later.empty() && later[0].position < own_requests[0].position;
        earlier_pass = may_go_back ? own_requests : std::span<const Record>{};
        start = end;
        previous_request = own_requests.back().frame;
    }
}

Connection Checker::check_unmatched(const Stream& responses) {
    const StreamKey& key = responses.key;
    Connection connection{responses.records[0].frame, key.service, key.destination, key.source, key.destination_qp};
    count_responses(responses.records, connection);
    if (responses.agreed) connection.responder_qp = responses.agreed->other_qp;
    connection.mtu = check_mtus({}, responses.records, responses.agreed ? &*responses.agreed : nullptr);
    return connection;
}

Connection Checker::check_conversation(const SelectiveSorter::Conversation& conversation) {
    const auto& [requests, responses] = conversation;
    if (requests.records.empty()) return check_unmatched(responses);
    Connection connection = check_connection(requests.key, {requests.records, responses.records, {}});
    if (!responses.records.empty()) connection.requester_qp = responses.key.destination_qp;
    return connection;
}

void Checker::check_senders() {
    constexpr std::uint64_t beyond_chance = 3;
    const bool none_sound = sorter_.streams().empty() && selective_.conversations().empty() && totals_.cnps == 0;
    for (const auto& [address, sender] : senders_)
        if (sender.sound == 0 && (none_sound || sender.bad_icrcs >= beyond_chance))
            findings_.add(sender.first_bad_frame, rules::icrc, "none of the {} frames from {} has a right ICRC",
                          sender.bad_icrcs, roce::format_gid(address));
}

Report Checker::finish() && {
    Report report{totals_};
    const std::vector<Stream>& streams = sorter_.streams();
    const std::vector<const Stream*> partners = pair_streams(streams);
    began_late_ = shows_late_start(streams, partners, selective_);
    std::vector<std::vector<const Stream*>> answers(streams.size());
    for (std::size_t index = 0; index < streams.size(); ++index) {
        const Stream& stream = streams[index];
        if (partners[index] != nullptr)
            answers[partners[index] - streams.data()].push_back(&stream);
        else if (stream.key.responses && stream.since == 0)
            unasked_[stream.key] = &stream;
    }

    for (std::size_t index = 0; index < streams.size(); ++index) {
        const Stream& stream = streams[index];
        if (!stream.key.responses) {
            check_stream(stream, answers[index], report);
        } else if (partners[index] == nullptr) {
            report.connections.push_back(check_unmatched(stream));
        }
    }
    for (const auto& [key, conversation] : selective_.conversations())
        report.connections.push_back(check_conversation(conversation));
    std::ranges::sort(report.connections, {}, &Connection::first_frame);
    check_senders();
    report.management = std::move(management_);
    report.findings = std::move(findings_.list);
    std::stable_sort(report.findings.begin(), report.findings.end(),
                     [](const Finding& one, const Finding& other) { return one.frame < other.frame; });
    return report;
}

Report check_capture(std::FILE* file, RoundTrip round_trip) {
    CaptureReader reader{file};
    Checker checker{round_trip};
    while (const std::optional<CapturedFrame> frame = reader.next()) checker.add(*frame);
    Report report = std::move(checker).finish();
    if (reader.ended_in_mid_frame())
        report.findings.push_back({report.totals.frames + 1, &rules::capture_cut, "the file ends within this frame"});
    return report;
}

} // namespace rnicsim::check
