#include "captures.hpp"

#include <roce_rig/seeds.hpp>
#include <roce_rig/verbs_program.hpp>

#include <rnicsim/support/random.hpp>

namespace rnicsim::rig {
namespace {

/// Returns how many requests were repeated.
std::uint64_t check_whole_and_part(std::uint64_t seed) {
    Rig rig{{.congestion_control = seed % 4 == 0 ? "hpcc" : "none", .recovery = "selective"}};
    const Program program = sprayed_program(seed, true);
    run_on(rig, program, seed);
    Random random{seed, "cuts"};
    std::uint64_t repeats = 0;
    for (const Node* node : {&rig.a, &rig.b}) {
        const std::vector<Frame>& whole = node->capture;
        const check::Report report = check_file(pcap_file(whole));
        EXPECT_EQ(suspicions_of(report), "") << "seed " << seed;
        EXPECT_EQ(suspicions_of(check_file(pcap_file(whole), all_known)), "") << "seed " << seed;
        EXPECT_LE(report.connections.size(), 2 * program.connections.size());
        for (const check::Connection& connection : report.connections) repeats += connection.repeats;

        const std::vector part(whole.begin() + random.below(whole.size() + 1), whole.end());
        for (const std::vector<Frame>& frames : {part, node->sent}) {
            const check::Report found = check_file(pcap_file(frames));
            // A capture that has only damaged frames cannot be checked, and so does not pass.
            if (found.totals.damaged == frames.size()) continue;
            EXPECT_EQ(findings_of(found, check::Severity::error), "") << "seed " << seed;
        }
    }
    return repeats;
}

TEST(SelectiveCaptures, OursPassUnderFaultsAndSprayingWholeOrInPart) {
    const Seeds seeds = seeds_to_run(100);
    std::uint64_t repeats = 0;
    for (std::uint64_t seed = seeds.first; seed < seeds.end(); ++seed) repeats += check_whole_and_part(seed);
    EXPECT_GT(repeats, 0);
}

TEST(SelectiveCaptures, OneMayBeginAsAFirstPacketArrivesBehindOthers) {
    for (const std::uint64_t seed :
         {638, 718, 4835, 6056, 9398, 101201, 111040, 115196, 5002797, 5007667, 5037489, 5046479, 12014351, 15074609})
        check_whole_and_part(seed);
}

/// Returns whether two connections had one name, and clashed.
bool check_two_runs(std::uint64_t seed) {
    std::vector<Frame> frames;
    for (const std::uint64_t run : {2 * seed, 2 * seed + 1}) {
        Rig rig{{.recovery = "selective"}};
        run_on(rig, sprayed_program(run, true), run);
        // Two files may also have been joined, each with its own clock.
        const Duration start = frames.empty() || seed % 4 < 2 ? 0us : frames.back().time - Time{} + 10us;
        for (const Frame& frame : (seed % 2 == 0 ? rig.a : rig.b).capture)
            frames.push_back({frame.time + start, frame.bytes});
    }
    EXPECT_EQ(findings_of(check_file(pcap_file(frames)), check::Severity::error), "") << "seed " << seed;
    return !findings_of(check_file(pcap_file(frames), all_known), check::Severity::error).empty();
}

TEST(SelectiveCaptures, AnAdapterThatIsResetMayUseItsIdentifiersAgain) {
    const Seeds seeds = seeds_to_run(30);
    std::uint64_t clashes = 0;
    for (std::uint64_t seed = seeds.first; seed < seeds.end(); ++seed) clashes += check_two_runs(seed) ? 1 : 0;
    EXPECT_GT(clashes, 0);
}

TEST(SelectiveCaptures, AStragglerBeforeAResetDoesNotHideIt) {
    for (const std::uint64_t seed : {7346, 7971, 10711, 12008639}) EXPECT_TRUE(check_two_runs(seed)) << seed;
}

/// Plants a fault in this, as the responder's end sees it, by frame number (and PSN):
///  1, 2 SEND (0, 2), 3 its SACK, 4 the late middle (1), 5 ACK;  6-8 WRITE (3-5), 9 ACK;  10 SEND_ONLY (6), 11 ACK;
///  12, 13 READ (7, 23), 14-30 its responses.
class SelectivePlanted : public ::testing::Test {
protected:
    std::vector<Frame> frames;
    check::Options options;

    SelectivePlanted() {
        Rig rig{{.recovery = "selective"}};
        const Buffer near = rig.a.make_buffer(20 * KiB);
        const Buffer far = rig.b.make_buffer(20 * KiB);
        const Qp at_a = rig.a.make_qp();
        const Qp at_b = rig.b.make_qp();
        rig.connect(at_a, at_b);
        rig.fate = [](Frame& frame) { return std::vector<Duration>{frame.packet().psn == roce::Psn{1} ? 1us : 0us}; };
        for (const auto& [opcode, length] :
             {std::pair{Opcode::send, 2500U}, {Opcode::write, 2500}, {Opcode::send, 8}, {Opcode::read, 17000}}) {
            const Sge sge = near.sge(0, length);
            rig.b.post_receive(at_b, 0, {far.sge(0, 4096)});
            rig.a.post(at_a,
                       {.opcode = opcode, .sges = {&sge, 1}, .remote_address = far.address, .remote_key = far.key});
            rig.run();
        }
        frames = rig.b.capture;
        std::stable_partition(frames.begin() + 11, frames.end(),
                              [](const Frame& frame) { return frame.packet().info().is_request(); });
    }

    std::string findings_with(std::size_t number, const std::function<void(roce::Packet&)>& change) const {
        std::vector<Frame> changed = frames;
        edit_frame(changed.at(number - 1), change);
        return findings_of(check_file(pcap_file(changed), options));
    }
};

TEST_F(SelectivePlanted, Nothing) {
    const check::Report report = check_file(pcap_file(frames));
    EXPECT_EQ(findings_of(report), "");
    ASSERT_EQ(report.connections.size(), 1);
    const check::Connection& row = report.connections[0];
    EXPECT_EQ(std::tie(row.packets, row.repeats, row.bytes, row.sends, row.reads), std::tuple(30, 0, 22008, 2, 1));
}

TEST_F(SelectivePlanted, AnAckForWhatHasNotCome) {
    EXPECT_EQ(findings_with(3, [](roce::Packet& ack) { ack.selective.sack[0] |= 1; }), "3:sack-unsent?");
    options.from_start = true;
    EXPECT_EQ(findings_with(3, [](roce::Packet& ack) { ack.selective.sack[0] |= 1; }), "3:sack-unsent");
    EXPECT_EQ(findings_with(3, [](roce::Packet& ack) { ack.selective.sack[1] = 1; }), "3:sack-unsent");
    EXPECT_EQ(findings_with(3, [](roce::Packet& ack) { ack.psn += 1; }), "3:ack-over-gap");
    EXPECT_EQ(findings_with(9, [](roce::Packet& ack) { ack.psn += 5; }), "9:ack-unsent");
    EXPECT_EQ(findings_with(30, [](roce::Packet& last) { last.message_number += 5; }), "30:msn-count");
}

TEST_F(SelectivePlanted, AnAckToAnotherQp) {
    EXPECT_EQ(findings_with(9, [](roce::Packet& ack) { ack.destination_qp = QpNumber{99}; }), "9:response-unmatched");
}

TEST_F(SelectivePlanted, APacketThatMisstatesItsPlace) {
    EXPECT_EQ(findings_with(2, [](roce::Packet& send) { send.selective.offset = 1024; }), "2:placement");
    EXPECT_EQ(findings_with(8, [](roce::Packet& write) { write.remote_address -= 1024; }), "8:placement");
    EXPECT_EQ(findings_with(10, [](roce::Packet& send) { ++send.selective.number; }), "10:placement");
    EXPECT_EQ(findings_with(13, [](roce::Packet& read) { read.selective.offset = 8; }), "13:placement");
    EXPECT_EQ(findings_with(13, [](roce::Packet& read) { read.remote_address += 8; }), "13:read-retry");
}

TEST_F(SelectivePlanted, AFaultIsFoundBehindAnOvertakenFirstPacketIfTheCaptureIsKnownToBeWhole) {
    std::swap(frames[0].bytes, frames[1].bytes);
    options.from_start = true;
    EXPECT_EQ(findings_with(3, [](roce::Packet&) {}), "");
    EXPECT_EQ(findings_with(9, [](roce::Packet& ack) { ack.psn += 5; }), "9:ack-unsent");
}

TEST_F(SelectivePlanted, AFaultIsFoundInACaptureThatBeganLateOnceItHasRunForAWhile) {
    frames.erase(frames.begin());
    for (std::size_t index = 4; index < frames.size(); ++index) frames[index].time += 1ms;
    EXPECT_EQ(findings_with(2, [](roce::Packet& ack) { ack.selective.sack[0] |= 1; }), "");
    EXPECT_EQ(findings_with(8, [](roce::Packet& ack) { ack.selective.sack[1] = 1; }), "8:sack-unsent");
}

} // namespace
} // namespace rnicsim::rig
