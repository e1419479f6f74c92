#pragma once

#include <roce_rig/pcap_file.hpp>
#include <roce_rig/rig.hpp>

#include <rnicsim/check/checker.hpp>

#include <gtest/gtest.h>

namespace rnicsim::rig {

inline check::Report check_file(Data file, const check::Options& options = {}) {
    return check::check_capture(fmemopen(file.data(), file.size(), "rb"), options);
}

/// All that leaves the checker in no doubt.
inline constexpr check::Options all_known{.from_start = true, .no_reconnections = true};

inline void edit_frame(Frame& frame, const std::function<void(roce::Packet&)>& change) {
    roce::Packet packet = frame.packet();
    change(packet);
    Data room(2 * roce::max_frame_bytes);
    room.resize(roce::build_frame(packet, room).size());
    frame.bytes = room;
}

/// "3:path-mtu 7:ack-unsent?", where the question mark is for an error in doubt.
inline std::string findings_of(const check::Report& report, check::Severity least = check::Severity::warning) {
    std::string text;
    for (const check::Finding& finding : report.findings)
        if (finding.severity() >= least)
            text += fmt::format("{}{}:{}{}", text.empty() ? "" : " ", finding.frame, finding.rule->name,
                                finding.doubt != check::Doubt::none ? "?" : "");
    return text;
}

/// The errors, in doubt or not.
inline std::string suspicions_of(check::Report report) {
    std::erase_if(report.findings,
                  [](const auto& finding) { return finding.rule->severity != check::Severity::error; });
    return findings_of(report);
}

/// A sound conversation. With the usual size, by frame number (and PSN):
///  1-3 SEND (0-2), 4 ACK;  5-7 WRITE (3-5), 8 ACK;  9 READ, 10-12 its responses (6-8);
///  13 FETCH_ADD (9), 14 its response;  15 WRITE_ONLY (10), 16 ACK;  17 a datagram to QP 1.
inline std::vector<Frame> conversation(std::uint32_t message_bytes = 2500) {
    Rig rig;
    const Buffer near = rig.a.make_buffer(4096);
    const Buffer far = rig.b.make_buffer(4096);
    const Qp at_a = rig.a.make_qp();
    const Qp at_b = rig.b.make_qp();
    const Qp gsi = rig.a.make_qp({.type = QpType::gsi});
    rig.connect(at_a, at_b);
    rig.a.move(gsi, QpState::rts);
    rig.b.post_receive(at_b, 0, {far.sge(0, 4096)});
    const auto perform = [&](Qp qp, Opcode opcode, std::uint32_t length) {
        const Sge sge = near.sge(0, length);
        rig.a.post(qp, {.opcode = opcode,
                        .sges = {&sge, 1},
                        .remote_address = far.address,
                        .remote_key = far.key,
                        .datagram = {{.destination = rig.b.gid, .destination_mac = rig.b.mac}, gsi_qp_number}});
        rig.run();
    };
    for (const Opcode opcode : {Opcode::send, Opcode::write, Opcode::read}) perform(at_a, opcode, message_bytes);
    for (const Opcode opcode : {Opcode::fetch_add, Opcode::write}) perform(at_a, opcode, 8);
    perform(gsi, Opcode::send, 256);
    return rig.a.capture;
}

} // namespace rnicsim::rig
