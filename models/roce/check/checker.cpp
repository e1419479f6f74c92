#include <rnicsim/check/checker.hpp>
#include <rnicsim/check/packet_rules.hpp>
#include <rnicsim/check/pairing.hpp>
#include <rnicsim/check/response_rules.hpp>
#include <rnicsim/check/rules.hpp>
#include <rnicsim/roce/wire.hpp>

#include <isa-l/crc.h>

#include <algorithm>

namespace rnicsim::check {
namespace {

using roce::FrameFault;
using roce::PacketKind;

/// A PSN this far from all that a QP has seen means that its number serves a new connection.
constexpr Position new_life_distance = 1 << 16;

StreamKey key_of(const roce::Packet& packet) {
    const roce::Service service = service_of(packet.opcode);
    return {packet.route.source,
            packet.route.destination,
            packet.destination_qp,
            service == roce::Service::ud ? packet.source_qp : QpNumber{},
            service,
            packet.info().is_response()};
}

Record record_of(const CapturedFrame& frame, const roce::Packet& packet) {
    const bool whole = frame.captured == frame.bytes.size();
    return {.frame = frame.number,
            .time = frame.time,
            .position = packet.psn.value(),
            .address = packet.remote_address,
            .operand = packet.swap_or_add ^ std::rotl(packet.compare, 32) ^ packet.original ^ packet.immediate,
            .key = packet.remote_key,
            .dma_length = packet.dma_length,
            .message_number = packet.message_number,
            .payload_crc = whole ? crc32_gzip_refl(0, packet.payload.data(), packet.payload.size()) : 0,
            .icrc = load<std::uint32_t>(roce::wire::icrc_position(packet)),
            .payload_bytes = static_cast<std::uint16_t>(packet.payload.size()),
            .opcode = packet.opcode,
            .syndrome = packet.syndrome};
}

/// Whether a frame that cannot be parsed ends in a right ICRC, and so was sent as it is.
bool was_sent_so(roce::Packet packet) {
    const ConstBytes ip = packet.network_header;
    if (ip.empty()) return false;
    const std::size_t total = packet.route.network == NetworkType::ipv4
                                  ? roce::wire::get<std::uint16_t>(&ip[2])
                                  : roce::wire::get<std::uint16_t>(&ip[4]) + roce::grh_bytes;
    if (total < ip.size() + roce::wire::udp_bytes + roce::bth_bytes + roce::icrc_bytes) return false;
    packet.payload = {ip.data() + total - roce::icrc_bytes, 0};
    packet.pad_bytes = 0;
    return roce::wire::compute_icrc(packet) == load<std::uint32_t>(packet.payload.data());
}

void count_request(const Record& request, Connection& connection) {
    connection.bytes += request.kind() == PacketKind::read ? request.dma_length : request.payload_bytes;
    if (!request.is_last()) return;
    switch (request.kind()) {
    case PacketKind::send: ++connection.sends; break;
    case PacketKind::write: ++connection.writes; break;
    case PacketKind::read: ++connection.reads; break;
    default: ++connection.atomics;
    }
}

void count_responses(const Stream& stream, Connection& connection) {
    connection.requester_qp = stream.key.destination_qp;
    connection.packets += stream.records.size();
    for (const Record& response : stream.records) {
        if (response.kind() != PacketKind::ack) continue;
        ++(is_ack(response.syndrome)       ? connection.acks
           : is_rnr_nak(response.syndrome) ? connection.rnr_naks
                                           : connection.naks);
    }
}

} // namespace

void Checker::add(const CapturedFrame& frame) {
    ++totals_.frames;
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
    if (fault == FrameFault::unknown_opcode) {
        findings_.add(frame.number, rules::opcode_reserved, "the opcode is {:#04x}", raw(packet.opcode));
    } else if (fault == FrameFault::bad_version && was_sent_so(packet)) {
        findings_.add(frame.number, rules::transport_version, "{} has a version other than 0", name_of(packet.opcode));
    } else if (fault == FrameFault::bad_length && was_sent_so(packet)) {
        findings_.add(frame.number, rules::frame_length,
                      "the UDP length is wrong, or the packet is shorter than its headers or not padded to 4 bytes");
    } else {
        ++totals_.damaged;
        findings_.add(frame.number, rules::damaged_frame, "{}", name_of(fault));
    }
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
    Record record = record_of(frame, packet);
    const StreamKey key = key_of(packet);
    auto [latest, is_new] = latest_stream_.try_emplace(key);
    if (!is_new) {
        const Stream& known = streams_[latest->second];
        record.position = position_near(known.records.back().position, packet.psn.value());
        is_new = key.service != roce::Service::ud && (record.position < known.lowest - new_life_distance ||
                                                      record.position > known.highest + new_life_distance);
    }
    if (is_new) {
        latest->second = streams_.size();
        streams_.push_back({key, packet.route.source_port, record.position, record.position});
    }
    Stream& stream = streams_[latest->second];
    const Position reach = record.kind() == PacketKind::read ? packets_in(record.dma_length, smallest_mtu) : 0;
    stream.lowest = std::min(stream.lowest, record.position);
    stream.highest = std::max(stream.highest, record.position + reach);
    stream.records.push_back(record);
}

/// The first packet that must be one MTU long sets the MTU for all others. Returns it, or 0.
std::uint32_t Checker::check_mtu(const std::vector<Record>& requests, const std::vector<Record>& responses) {
    const Record* model = nullptr;
    for (const auto* records : {&requests, &responses})
        for (const Record& record : *records)
            if (!record.is_last() && is_path_mtu(record.payload_bytes) &&
                (model == nullptr || record.frame < model->frame))
                model = &record;
    if (model == nullptr) return 0;
    const std::uint32_t mtu = model->payload_bytes;
    for (const auto* records : {&requests, &responses}) {
        for (const Record& record : *records) {
            const std::uint32_t bytes = record.payload_bytes;
            // A size that fits no MTU has been reported already.
            if (record.is_last() ? bytes > mtu && bytes <= largest_mtu : bytes != mtu && is_path_mtu(bytes))
                findings_.add(record.frame, rules::path_mtu, "{} carries {} bytes; frame {} shows an MTU of {}",
                              name_of(record.opcode), bytes, model->frame, mtu);
        }
    }
    return mtu;
}

Connection Checker::check_connection(const Stream& requests, const std::vector<const Stream*>& response_streams) {
    const StreamKey& key = requests.key;
    Connection connection{.first_frame = requests.records[0].frame,
                          .service = key.service,
                          .requester = key.source,
                          .responder = key.destination,
                          .responder_qp = key.destination_qp,
                          .packets = requests.records.size()};
    if (key.service == roce::Service::ud) {
        connection.requester_qp = key.source_qp;
        for (const Record& request : requests.records) count_request(request, connection);
        return connection;
    }

    std::vector<Record> responses;
    for (const Stream* stream : response_streams) {
        count_responses(*stream, connection);
        responses.insert(responses.end(), stream->records.begin(), stream->records.end());
    }
    connection.mtu = check_mtu(requests.records, responses);
    const RequestLayout layout{requests.records, connection.mtu, findings_};
    connection.repeats = layout.repeats();
    for (const auto& [position, request] : layout.originals()) count_request(*request, connection);
    if (!responses.empty())
        ResponseChecker{layout, connection.mtu, damaged_[key], findings_}.check(requests.records, std::move(responses));
    return connection;
}

void Checker::check_senders() {
    constexpr std::uint64_t beyond_chance = 3;
    const bool none_sound = streams_.empty() && totals_.cnps == 0;
    for (const auto& [address, sender] : senders_)
        if (sender.sound == 0 && (none_sound || sender.bad_icrcs >= beyond_chance))
            findings_.add(sender.first_bad_frame, rules::icrc, "none of the {} frames from {} has a right ICRC",
                          sender.bad_icrcs, roce::format_gid(address));
}

Report Checker::finish() && {
    Report report{totals_};
    const std::vector<const Stream*> partners = pair_streams(streams_);
    std::vector<std::vector<const Stream*>> answers(streams_.size());
    for (std::size_t index = 0; index < streams_.size(); ++index)
        if (partners[index] != nullptr) answers[partners[index] - streams_.data()].push_back(&streams_[index]);

    for (std::size_t index = 0; index < streams_.size(); ++index) {
        const Stream& stream = streams_[index];
        if (!stream.key.responses) {
            report.connections.push_back(check_connection(stream, answers[index]));
        } else if (partners[index] == nullptr) {
            Connection unmatched{stream.records[0].frame, stream.key.service, stream.key.destination,
                                 stream.key.source};
            count_responses(stream, unmatched);
            unmatched.mtu = check_mtu({}, stream.records);
            report.connections.push_back(unmatched);
        }
    }
    check_senders();
    report.findings = std::move(findings_.list);
    std::stable_sort(report.findings.begin(), report.findings.end(),
                     [](const Finding& one, const Finding& other) { return one.frame < other.frame; });
    return report;
}

Report check_capture(std::FILE* file) {
    CaptureReader reader{file};
    Checker checker;
    while (const std::optional<CapturedFrame> frame = reader.next()) checker.add(*frame);
    Report report = std::move(checker).finish();
    if (reader.ended_in_mid_frame())
        report.findings.push_back({report.totals.frames + 1, &rules::capture_cut, "the file ends within this frame"});
    return report;
}

} // namespace rnicsim::check
