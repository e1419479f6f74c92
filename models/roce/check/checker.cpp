#include <rnicsim/check/checker.hpp>
#include <rnicsim/check/late_start.hpp>
#include <rnicsim/check/packet_rules.hpp>
#include <rnicsim/check/pairing.hpp>
#include <rnicsim/check/reconnections.hpp>
#include <rnicsim/check/rules.hpp>

#include <algorithm>

namespace rnicsim::check {
namespace {

using roce::FrameFault;

StreamKey key_of(const roce::Packet& packet) {
    const roce::Service service = service_of(packet.opcode);
    return {packet.route.source,
            packet.route.destination,
            packet.destination_qp,
            service == roce::Service::ud ? packet.source_qp : QpNumber{},
            service,
            packet.info().is_response()};
}

void check_conversation(const SelectiveSorter::Conversation& conversation, Verdicts& verdicts) {
    const auto& [requests, responses, first_stray] = conversation;
    if (requests.records.empty()) return verdicts.add_unmatched(responses);
    Connection& connection = verdicts.add(
        requests.key, {.requests = requests.records, .responses = responses.records, .first_stray = first_stray});
    if (!responses.records.empty()) connection.requester_qp = responses.key.destination_qp;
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

void Checker::check_stream(const Stream& requests, const std::vector<const Stream*>& answers, Verdicts& verdicts) {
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
    align_positions(requests.records, responses);
    if (requests.key.service != roce::Service::ud && !options_.no_reconnections)
        ends = find_reconnections(requests.records, responses);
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
        const auto qp_of = [&](const Record& response) {
            return std::prev(requester_qps.upper_bound(response.frame))->second;
        };
        const auto change = std::ranges::adjacent_find(own_responses, std::not_equal_to{}, qp_of);
        const std::uint64_t first_stray = change != own_responses.end() ? std::next(change)->frame : 0;
        Connection& connection =
            verdicts.add(requests.key, {own_requests, own_responses, damaged, agreed, earlier_pass, first_stray});
        if (!own_responses.empty()) connection.requester_qp = qp_of(own_responses[0]);
        const auto later = in_frames(requests.records, end, UINT64_MAX);
        const bool may_go_back =
            start == 0 && requests.since == 0 && !later.empty() && later[0].position < own_requests[0].position;
        earlier_pass = may_go_back ? own_requests : std::span<const Record>{};
        start = end;
        previous_request = own_requests.back().frame;
    }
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
    const std::vector<const Stream*> partners = pair_streams(streams, options_);
    report.began_late = shows_late_start(streams, partners, selective_);
    Verdicts verdicts{options_, start_, report.began_late};
    std::vector<std::vector<const Stream*>> answers(streams.size());
    for (std::size_t index = 0; index < streams.size(); ++index) {
        const Stream& stream = streams[index];
        if (!stream.key.responses)
            verdicts.note_requests(stream);
        else if (partners[index] != nullptr)
            answers[partners[index] - streams.data()].push_back(&stream);
        else if (stream.since == 0)
            unasked_[stream.key] = &stream;
    }

    for (std::size_t index = 0; index < streams.size(); ++index) {
        const Stream& stream = streams[index];
        if (!stream.key.responses) {
            check_stream(stream, answers[index], verdicts);
        } else if (partners[index] == nullptr) {
            verdicts.add_unmatched(stream);
        }
    }
    for (const auto& [key, conversation] : selective_.conversations()) check_conversation(conversation, verdicts);
    check_senders();
    report.management = std::move(management_);
    report.findings = std::move(findings_.list);
    std::move(verdicts).add_to(report);
    std::ranges::sort(report.connections, {}, &Connection::first_frame);
    std::stable_sort(report.findings.begin(), report.findings.end(),
                     [](const Finding& one, const Finding& other) { return one.frame < other.frame; });
    return report;
}

Report check_capture(std::FILE* file, const Options& options) {
    CaptureReader reader{file};
    Checker checker{options};
    while (const std::optional<CapturedFrame> frame = reader.next()) checker.add(*frame);
    Report report = std::move(checker).finish();
    if (reader.ended_in_mid_frame())
        report.findings.push_back({report.totals.frames + 1, &rules::capture_cut, "the file ends within this frame"});
    return report;
}

} // namespace rnicsim::check
