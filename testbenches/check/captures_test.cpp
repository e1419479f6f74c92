#include "captures.hpp"

#include <roce_rig/seeds.hpp>
#include <roce_rig/verbs_program.hpp>

#include <rnicsim/support/input_error.hpp>
#include <rnicsim/support/random.hpp>

#include <gmock/gmock.h>

#include <sys/mman.h>

namespace rnicsim::rig {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

TEST(Captures, TheSummaryCountsEachConnectionsMessages) {
    const check::Report report = check_file(pcap_file(conversation()));
    ASSERT_EQ(report.connections.size(), 2);
    const check::Connection& reliable = report.connections[0];
    EXPECT_EQ(reliable.requester_qp, QpNumber{18});
    EXPECT_EQ(std::tie(reliable.mtu, reliable.packets, reliable.bytes), std::tuple(1024, 16, 7508));
    EXPECT_EQ(std::tie(reliable.sends, reliable.writes, reliable.reads, reliable.atomics), std::tuple(1, 2, 1, 1));
    EXPECT_EQ(report.connections[1].service, roce::Service::ud);
}

TEST(Captures, EveryFormatShowsTheSameViolationEvenWhenTruncated) {
    std::vector<Frame> frames = conversation();
    frames.erase(frames.begin() + 1);
    for (const bool pcapng : {false, true}) {
        for (const LinkType link :
             {LinkType::ethernet, LinkType::raw_ip, LinkType::linux_cooked, LinkType::linux_cooked_v2}) {
            for (const std::uint32_t snap_length : {96, 65535}) {
                const check::Report report = check_file(pcap_file(frames, {pcapng, link, snap_length}));
                EXPECT_EQ(findings_of(report), "3:ack-over-gap");
                EXPECT_EQ(report.totals.truncated, snap_length == 96 ? 9 : 0);
            }
        }
    }
}

TEST(Captures, VlanTagsAndFrameCheckSequencesDoNotMatter) {
    std::vector<Frame> frames = conversation();
    for (Frame& frame : frames) {
        frame.bytes.insert(frame.bytes.begin() + 12, {0x88, 0xa8, 0, 5, 0x81, 0, 0, 7});
        frame.bytes.insert(frame.bytes.end(), 4, 0xee);
    }
    const check::Report report = check_file(pcap_file(frames));
    EXPECT_EQ(findings_of(report), "");
    EXPECT_EQ(report.totals.roce, frames.size());
}

TEST(Captures, OneMayBeginOrEndAnywhere) {
    const std::vector<Frame> frames = conversation();
    for (auto cut = frames.begin(); cut != frames.end(); ++cut) {
        EXPECT_EQ(findings_of(check_file(pcap_file({cut, frames.end()}))), "");
        EXPECT_EQ(findings_of(check_file(pcap_file({frames.begin(), cut}))), "");
    }
    Data file = pcap_file(frames);
    file.pop_back();
    EXPECT_EQ(findings_of(check_file(file)), "17:capture-cut");
}

TEST(Captures, ManyQpsThatStartAtOnePsnAreToldApartByTheirPorts) {
    Rig rig;
    rig.b.make_qp();
    for (int count = 0; count < 100; ++count) {
        const Qp at_a = rig.a.make_qp();
        rig.connect(at_a, rig.b.make_qp());
        rig.a.post(at_a, {.opcode = Opcode::write});
    }
    rig.link_delay = 50us;
    rig.run();
    const check::Report report = check_file(pcap_file(rig.a.capture));
    ASSERT_EQ(report.connections.size(), 100);
    for (const check::Connection& connection : report.connections)
        EXPECT_EQ(raw(connection.requester_qp.value_or(QpNumber{})) + 1,
                  raw(connection.responder_qp.value_or(QpNumber{})));
}

TEST(Captures, AnEarlierConnectionWithTheSamePsnsIsNotBlamedForALaterOnesAcks) {
    Rig rig;
    const auto set_flow_label = [](Node& node, Qp qp, std::uint32_t label) {
        QpAttributes attributes = node.transport.query_qp(qp.handle);
        attributes.address.flow_label = label;
        node.transport.modify_qp(qp.handle, qp_mask::address, attributes);
    };
    // Each end chooses its own UDP port, and by chance the second responder's is the first requester's.
    for (const std::uint32_t writes : {1, 5}) {
        const Qp at_a = rig.a.make_qp();
        const Qp at_b = rig.b.make_qp();
        rig.connect(at_a, at_b);
        set_flow_label(rig.a, at_a, writes);
        set_flow_label(rig.b, at_b, 1);
        for (std::uint32_t count = 0; count < writes; ++count) rig.a.post(at_a, {.opcode = Opcode::write});
        rig.run();
    }
    std::vector<Frame> frames = rig.a.capture;
    frames.erase(frames.begin() + 1); // the first connection's only ACK
    const check::Report report = check_file(pcap_file(frames));
    EXPECT_EQ(findings_of(report), "");
    ASSERT_EQ(report.connections.size(), 2);
    EXPECT_EQ(report.connections[0].acks, 0);
    EXPECT_NE(report.connections[1].acks, 0);
}

TEST(Captures, OurOwnUnderFaultsPassAtEitherEndOfTheLink) {
    const Seeds seeds = seeds_to_run(200);
    std::uint64_t naks = 0;
    std::uint64_t damaged = 0;
    for (std::uint64_t seed = seeds.first; seed < seeds.end(); ++seed) {
        Rig rig;
        run_on(rig, random_program(seed, true), seed);
        for (const Node* node : {&rig.a, &rig.b}) {
            const check::Report report = check_file(pcap_file(node->capture));
            EXPECT_EQ(suspicions_of(report), "") << "seed " << seed;
            EXPECT_EQ(suspicions_of(check_file(pcap_file(node->capture), all_known)), "") << "seed " << seed;
            damaged += report.totals.damaged;
            for (const check::Connection& connection : report.connections) naks += connection.naks;
        }
    }
    EXPECT_GT(naks, 0);
    EXPECT_GT(damaged, 0);
}

std::ptrdiff_t naks_to(const Node& node, const std::vector<Frame>& frames) {
    return std::ranges::count_if(frames, [&](const Frame& frame) {
        const roce::Packet packet = frame.packet();
        return packet.info().kind == roce::PacketKind::ack && !is_ack(packet.syndrome) &&
               packet.route.destination == node.gid;
    });
}

void check_parts(std::uint64_t seed) {
    Rig rig;
    Program program = random_program(seed, true);
    program.faults = {.loss = program.faults.loss};
    run_on(rig, program, seed);
    Random random{seed, "cuts"};
    for (const Node* node : {&rig.a, &rig.b}) {
        const std::vector<Frame>& whole = node->capture;
        const Node& other = node == &rig.a ? rig.b : rig.a;
        const std::size_t first = random.below(whole.size() + 1);
        const std::size_t end = first + random.below(whole.size() - first + 1);
        // These two warnings may be the network's doing, and then no cut is to blame.
        const bool has_lost_nak = naks_to(other, whole) != naks_to(other, other.capture);
        const bool has_early_retry = findings_of(check_file(pcap_file(whole))).find("rnr-wait") != std::string::npos;
        const std::array parts{std::vector(whole.begin() + first, whole.begin() + end),
                               std::vector(whole.begin(), whole.begin() + end), node->sent};
        for (const std::vector<Frame>& part : parts) {
            const bool is_late = &part == parts.data() && first != 0;
            check::Report report = check_file(pcap_file(part));
            std::erase_if(report.findings, [&](const check::Finding& finding) {
                return (has_early_retry && finding.rule->name == "rnr-wait") ||
                       (has_lost_nak && finding.rule->name == "nak-ignored") ||
                       (is_late && finding.doubt != check::Doubt::none);
            });
            EXPECT_EQ(findings_of(report), "") << "seed " << seed << ", " << part.size() << " frames of " << first
                                               << " to " << end << (node == &rig.a ? " at a" : " at b");
        }
    }
}

TEST(Captures, AnyPartOfOursPassesAndSoDoesOneDirection) {
    const Seeds seeds = seeds_to_run(200);
    for (std::uint64_t seed = seeds.first; seed < seeds.end(); ++seed) check_parts(seed);
}

TEST(Captures, OneMayBeginAsTheRequesterGoesBack) {
    for (const std::uint64_t seed : {5762, 8880, 9465, 13553, 13765, 14439, 14468, 17512, 18278, 100494, 153784})
        check_parts(seed);
}

TEST(Captures, AnyConnectionMayShowThatOneBeganLate) {
    for (const std::uint64_t seed : {1003894, 1011276, 1023317, 1024115, 1024782, 1032823, 1040747, 1042946, 2031421})
        check_parts(seed);
}

TEST(Captures, OneThatBeganLateWithoutASignGivesOnlyWarningsOnALossyLink) {
    for (const std::uint64_t seed : {5007864, 5012344, 7039452}) check_parts(seed);
}

TEST(Captures, AGapIsOnlyAWarningWhileItMayLieBeforeTheCapture) {
    Rig rig;
    const Buffer near = rig.a.make_buffer(4096);
    const Buffer far = rig.b.make_buffer(4096);
    for (const int writes : {1, 20}) {
        const Qp at_a = rig.a.make_qp();
        rig.connect(at_a, rig.b.make_qp());
        for (int count = 0; count < writes; ++count) {
            const Sge sge = near.sge(0, 3000);
            rig.a.post(
                at_a,
                {.opcode = Opcode::write, .sges = {&sge, 1}, .remote_address = far.address, .remote_key = far.key});
            rig.run();
        }
    }
    // Each WRITE is three packets and an ACK.
    std::vector<Frame> frames = rig.a.capture;
    frames.erase(frames.begin() + 81);
    frames.erase(frames.begin() + 5);
    EXPECT_EQ(findings_of(check_file(pcap_file(frames))), "7:ack-over-gap 82:ack-over-gap");
    std::vector<Frame> with_retry = frames;
    with_retry.push_back(frames[frames.size() - 2]);
    EXPECT_EQ(findings_of(check_file(pcap_file(with_retry))), "7:ack-over-gap? 82:ack-over-gap");
    EXPECT_EQ(findings_of(check_file(pcap_file(with_retry), {.from_start = true})), "7:ack-over-gap 82:ack-over-gap");
    frames.erase(frames.begin());
    EXPECT_EQ(findings_of(check_file(pcap_file(frames))), "6:ack-over-gap? 81:ack-over-gap");
}

TEST(Captures, AWrongAckIsNotCreditedToAnotherConnectionWithTheSamePsns) {
    for (const bool at_once : {false, true}) {
        for (const int faulty : {0, 1}) {
            Rig rig;
            std::array<Qp, 2> requesters{};
            for (const int index : {0, 1}) {
                rig.connect(requesters.at(index) = rig.a.make_qp(), rig.b.make_qp());
                for (int left = index == faulty ? 2 : 6; left > 0; --left)
                    rig.a.post(requesters.at(index), {.opcode = Opcode::write});
                if (!at_once) rig.run();
            }
            rig.run();
            std::vector<Frame> frames = rig.a.capture;
            const auto last_ack = std::find_if(frames.rbegin(), frames.rend(), [&](const Frame& frame) {
                return frame.packet().info().is_response() &&
                       frame.packet().destination_qp == requesters.at(faulty).number;
            });
            edit_frame(*last_ack, [](roce::Packet& ack) { ack.psn += 2; });
            EXPECT_EQ(findings_of(check_file(pcap_file(frames))),
                      fmt::format("{}:ack-unsent", frames.rend() - last_ack))
                << at_once << faulty;
        }
    }
}

TEST(Captures, AGapIsCertainThoughItsAckFitsAnotherConnectionThatHasItsOwn) {
    Rig rig;
    const Buffer near = rig.a.make_buffer(4096);
    const Buffer far = rig.b.make_buffer(4096);
    const Sge sge = near.sge(0, 2500);
    QpAttributes attributes = permissive_attributes();
    attributes.address.flow_label = 7; // so that both have one UDP port
    for (int count = 0; count < 2; ++count) {
        const Qp at_a = rig.a.make_qp();
        rig.connect(at_a, rig.b.make_qp(), attributes);
        rig.a.post(at_a,
                   {.opcode = Opcode::write, .sges = {&sge, 1}, .remote_address = far.address, .remote_key = far.key});
        rig.run();
    }
    ASSERT_EQ(rig.a.capture.size(), 8);
    rig.a.capture.erase(rig.a.capture.begin() + 5);
    EXPECT_EQ(findings_of(check_file(pcap_file(rig.a.capture), all_known)), "7:ack-over-gap");
}

TEST(Captures, AnOnlyAckWithAWildPsnIsMatchedByItsPortIfAllIsKnown) {
    for (const std::uint32_t shift : {500U, 0xffff00U}) {
        Rig rig;
        for (int count = 0; count < 2; ++count) {
            const Qp at_a = rig.a.make_qp();
            rig.connect(at_a, rig.b.make_qp());
            rig.a.post(at_a, {.opcode = Opcode::write});
            rig.run();
        }
        edit_frame(rig.a.capture.at(3), [&](roce::Packet& ack) { ack.psn += shift; });
        EXPECT_EQ(findings_of(check_file(pcap_file(rig.a.capture), all_known)), "4:ack-unsent") << shift;
    }
}

TEST(Captures, AFewFramesOfTwoConnectionsAreNotTakenForOnes) {
    for (const std::uint64_t seed :
         {6631, 9617, 101197, 104975, 140247, 1042745, 5005775, 5039405, 7030465, 9189010, 12078106})
        check_parts(seed);
}

TEST(Captures, ANaksCauseOrItsAnswerMayBeMissing) {
    for (const std::uint64_t seed : {18344, 18976, 27284, 137691}) check_parts(seed);
}

void check_under_one_port(std::uint64_t seed) {
    Rig rig;
    Program program = random_program(seed, true);
    program.faults.corruption = 0;
    run_on(rig, program, seed);
    for (Frame& frame : rig.b.capture) {
        store(&frame.bytes[34], std::uint16_t{0xc0});
        roce::seal_frame(frame.packet(), frame.bytes);
    }
    for (const check::Options& options : {check::Options{}, all_known})
        EXPECT_EQ(findings_of(check_file(pcap_file(rig.b.capture), options), check::Severity::error), "")
            << "seed " << seed;
}

TEST(Captures, OverlappingPsnsUnderOnePortAreNotMismatched) {
    const Seeds seeds = seeds_to_run(200);
    for (std::uint64_t seed = seeds.first; seed < seeds.end(); ++seed) check_under_one_port(seed);
}

TEST(Captures, ResponsesThatFitAnotherQpsRequestsAreNotBlamed) {
    for (const std::uint64_t seed : {9007926, 9044918, 9100008}) check_under_one_port(seed);
}

TEST(Captures, ResponsesToTwoQpsAreNotBothBlamedOnOneConnection) {
    for (const std::uint64_t seed : {5000215, 5011029, 5041195}) check_under_one_port(seed);
}

TEST(Captures, SoftRocesPass) {
    for (const char* name : {"rxe-rping", "rxe-send-bw", "rxe-ud-pingpong"}) {
        std::FILE* file = std::fopen(fmt::format("{}/{}.pcap", OUTSIDE_CAPTURES, name).c_str(), "rb");
        if (file == nullptr) GTEST_SKIP() << "there are no captures in " << OUTSIDE_CAPTURES;
        const check::Report report = check::check_capture(file);
        EXPECT_EQ(findings_of(report), "") << name;
        EXPECT_FALSE(report.connections.empty());
        for (const check::Connection& connection : report.connections)
            EXPECT_TRUE(connection.requester_qp && connection.responder_qp) << name;
    }
}

class CheckCommand : public ::testing::Test {
protected:
    std::string output;

    /// Returns the exit status of `rnicsim check` with `file` as its standard input.
    int run(const Data& file, std::string_view arguments = "-") {
        const int input = memfd_create("capture", 0);
        EXPECT_EQ(pwrite(input, file.data(), file.size(), 0), file.size());
        std::FILE* pipe =
            popen(fmt::format("'{}' check {} 2>&1 </dev/fd/{}", RNICSIM_PROGRAM, arguments, input).c_str(), "r");
        output.clear();
        for (int letter = 0; (letter = std::fgetc(pipe)) != EOF;) output += static_cast<char>(letter);
        close(input);
        const int status = pclose(pipe);
        return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    }
};

TEST_F(CheckCommand, ErrorsFailItUnlessIgnoredAndWarningsOnlyWhenStrict) {
    std::vector<Frame> frames = conversation();
    EXPECT_EQ(run(pcap_file(frames)), 0);
    EXPECT_THAT(output, HasSubstr("10.0.0.2"));
    frames.back().bytes.back() ^= 1;
    EXPECT_EQ(run(pcap_file(frames)), 0);
    EXPECT_EQ(run(pcap_file(frames), "--strict -"), 1);
    frames.erase(frames.begin() + 1);
    EXPECT_EQ(run(pcap_file(frames), "--format json -"), 1);
    EXPECT_THAT(output, HasSubstr(R"({"frame": 3, "severity": "error", "rule": "ack-over-gap")"));
    EXPECT_EQ(run(pcap_file(frames), "--format csv -"), 1);
    EXPECT_THAT(output, HasSubstr("\n3,error,ack-over-gap,"));
    EXPECT_EQ(run(pcap_file(frames), "--ignore ack-over-gap -"), 0);
}

TEST_F(CheckCommand, AnErrorInDoubtIsAWarningUntilTheUserRemovesTheDoubt) {
    std::vector<Frame> frames = conversation();
    frames.push_back(frames[14]);
    frames.erase(frames.begin() + 1);
    EXPECT_EQ(run(pcap_file(frames), "--format csv -"), 0);
    EXPECT_THAT(output, HasSubstr("\n3,warning,ack-over-gap,"));
    EXPECT_THAT(output, HasSubstr("see --from-start"));
    EXPECT_EQ(run(pcap_file(frames), "--from-start -"), 1);
    EXPECT_EQ(run(pcap_file(frames), "--strict -"), 1);
    EXPECT_EQ(run(pcap_file(frames), "--strict --ignore ack-over-gap -"), 0);

    frames = conversation();
    frames.push_back(frames[14]);
    edit_frame(frames.back(), [](roce::Packet& write) { write.psn = roce::Psn{0}; });
    EXPECT_EQ(run(pcap_file(frames)), 0);
    EXPECT_THAT(output, HasSubstr("see --no-reconnections"));
    EXPECT_EQ(run(pcap_file(frames), "--no-reconnections -"), 1);
}

TEST_F(CheckCommand, ItSaysWhenItHasExcusedResponses) {
    std::vector<Frame> frames = conversation();
    EXPECT_EQ(run(pcap_file(frames)), 0);
    EXPECT_THAT(output, Not(HasSubstr("excused")));
    frames.erase(frames.begin() + 4, frames.begin() + 7);
    frames.erase(frames.begin());
    EXPECT_EQ(run(pcap_file(frames)), 0);
    EXPECT_THAT(output, HasSubstr("were excused (1)"));
    EXPECT_EQ(run(pcap_file(frames), "--from-start -"), 1);
}

TEST_F(CheckCommand, WhatCannotBeCheckedIsRefusedWithItsCause) {
    const auto refusal = [&](const Data& file, std::string_view arguments = "-") {
        EXPECT_EQ(run(file, arguments), 2);
        return output;
    };
    EXPECT_THAT(refusal(pattern(100)), HasSubstr("not a pcap or pcapng file"));
    EXPECT_THAT(refusal({}, "no-such.pcap"), HasSubstr("no-such.pcap: No such file"));
    EXPECT_THAT(refusal(pcap_file({Frame{{}, Data(60)}})), HasSubstr("none of its 1 frames is RoCE"));
    EXPECT_THAT(refusal(pcap_file({}, {.link = LinkType{105}})), HasSubstr("link type is 802.11"));
    EXPECT_THAT(refusal(pcap_file(conversation(), {.snap_length = 48})), HasSubstr("capture at least 128 bytes"));
    EXPECT_THAT(refusal({}, "--round-trip 20 -"), HasSubstr("unit"));
    EXPECT_THAT(refusal({}, "--ignore ack-unsend -"), HasSubstr("ack-unsent"));
}

} // namespace
} // namespace rnicsim::rig
