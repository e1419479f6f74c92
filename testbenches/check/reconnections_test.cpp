#include "captures.hpp"

#include <roce_rig/seeds.hpp>

#include <rnicsim/support/random.hpp>

#include <algorithm>

namespace rnicsim::rig {
namespace {

struct ConnectionPlan {
    std::size_t requester = 0;
    std::size_t responder = 0;
    std::uint32_t first_psn = 0;
    std::uint32_t mtu = 1024;
    std::uint32_t flow_label = 0;
    std::vector<std::pair<Opcode, std::uint32_t>> messages;
    bool pipelined = false;
    bool wrong_key = false; ///< in the last message
};

/// Three QPs on each node, which are reset and connected again for each plan.
class Reconnector {
public:
    Rig rig;

    explicit Reconnector(QpType type = QpType::rc) {
        for (int count = 0; count < 3; ++count) {
            requesters_.push_back(rig.a.make_qp({.type = type}));
            responders_.push_back(rig.b.make_qp({.type = type}));
        }
    }

    void run(const ConnectionPlan& plan) {
        const Qp at_a = requesters_.at(plan.requester);
        const Qp at_b = responders_.at(plan.responder);
        for (const QpState state : {QpState::reset, QpState::init}) {
            rig.a.move(at_a, state);
            rig.b.move(at_b, state);
        }
        QpAttributes attributes = permissive_attributes();
        attributes.send_psn = plan.first_psn;
        attributes.path_mtu = plan.mtu;
        attributes.address.flow_label = plan.flow_label;
        rig.connect(at_a, at_b, attributes);
        for (const auto& message : plan.messages) {
            const auto& [opcode, length] = message;
            const Sge sge = near_.sge(0, opcode == Opcode::fetch_add ? 8 : length);
            const bool fails = plan.wrong_key && &message == &plan.messages.back();
            if (opcode == Opcode::send) rig.b.post_receive(at_b, 0, {far_.sge(0, 8192)});
            rig.a.post(at_a, {.opcode = opcode,
                              .sges = {&sge, 1},
                              .remote_address = far_.address,
                              .remote_key = fails ? MemoryKey{1} : far_.key});
            if (!plan.pipelined) rig.run();
        }
        rig.run();
        next_psn_ = rig.a.transport.query_qp(at_a.handle).send_psn;
    }

    /// Of the last connection's requester.
    std::uint32_t next_psn() const { return next_psn_; }
    check::Report check() const { return check_file(pcap_file(rig.a.capture)); }

private:
    Buffer near_ = rig.a.make_buffer(8192);
    Buffer far_ = rig.b.make_buffer(8192);
    std::vector<Qp> requesters_;
    std::vector<Qp> responders_;
    std::uint32_t next_psn_ = 0;
};

ConnectionPlan three_messages(std::uint32_t first_psn, std::uint32_t length) {
    return {.first_psn = first_psn,
            .messages = {{Opcode::write, length}, {Opcode::read, length + 2000}, {Opcode::send, length}}};
}

TEST(Reconnections, EachGetsARowWhereverItsPsnsStart) {
    // The first connection has PSNs 100 to 104.
    for (const std::uint32_t psn : {100, 0, 98, 102, 105, 1100, 70'000, 0xfffffe}) {
        for (const std::uint32_t length : {100, 300, 3000}) {
            Reconnector bench;
            bench.run(three_messages(100, 100));
            bench.run(three_messages(psn, length));
            bench.run(three_messages(100, 100));
            const check::Report report = bench.check();
            EXPECT_EQ(findings_of(report), "") << psn << " " << length;
            ASSERT_EQ(report.connections.size(), 3) << psn << " " << length;
            for (const check::Connection& row : report.connections)
                EXPECT_EQ(std::tie(row.sends, row.writes, row.reads, row.acks, row.repeats), std::tuple(1, 1, 1, 2, 0));
        }
    }
}

TEST(Reconnections, AQpMayReturnWithAnotherPartner) {
    for (const std::uint32_t flow_label : {0, 7}) { // 7 gives all connections one UDP port
        Reconnector bench;
        const std::vector<std::pair<std::size_t, std::size_t>> pairs{{0, 0}, {0, 1}, {1, 1}, {1, 0}, {0, 0}};
        std::uint32_t length = 100;
        for (const auto& [requester, responder] : pairs) {
            ConnectionPlan plan = three_messages(0, length += 700);
            std::tie(plan.requester, plan.responder, plan.flow_label) = std::tuple(requester, responder, flow_label);
            bench.run(plan);
        }
        const check::Report report = bench.check();
        EXPECT_EQ(findings_of(report), "") << flow_label;
        ASSERT_EQ(report.connections.size(), pairs.size()) << flow_label;
        for (std::size_t i = 0; i < pairs.size(); ++i) {
            EXPECT_EQ(report.connections[i].requester_qp == report.connections[0].requester_qp, pairs[i].first == 0);
            EXPECT_EQ(report.connections[i].responder_qp == report.connections[0].responder_qp, pairs[i].second == 0);
        }
    }
}

TEST(Reconnections, OneMayFollowAnOutageOrGetNoAnswer) {
    for (int dead = 0; dead < 3; ++dead) {
        Reconnector bench;
        for (int turn = 0; turn < 3; ++turn) {
            bench.rig.fate = [&](Frame&) { return std::vector<Duration>(turn == dead ? 0 : 1); };
            bench.run(three_messages(0, 100 + turn));
        }
        const check::Report report = bench.check();
        EXPECT_EQ(findings_of(report), "") << dead;
        EXPECT_EQ(report.connections.size(), 3) << dead;
    }
}

TEST(Reconnections, RequestsAloneShowThem) {
    for (const QpType type : {QpType::uc, QpType::rc}) {
        Reconnector bench(type);
        for (const std::uint32_t length : {3000, 100, 1500})
            bench.run({.messages = {{Opcode::write, length}, {Opcode::send, length}}});
        const check::Report report = check_file(pcap_file(bench.rig.a.sent));
        EXPECT_EQ(findings_of(report), "");
        EXPECT_EQ(report.connections.size(), 3);
    }
}

TEST(Reconnections, ALateAckAtTheEndIsNone) {
    Reconnector bench;
    bench.run({.messages = {{Opcode::write, 3000}, {Opcode::write, 3000}, {Opcode::write, 3000}}});
    std::vector<Frame> frames = bench.rig.a.capture;
    ASSERT_EQ(frames.size(), 12);
    frames.insert(frames.end(), {frames[7], frames[11]});
    const check::Report report = check_file(pcap_file(frames));
    EXPECT_EQ(findings_of(report, check::Severity::error), "");
    EXPECT_EQ(report.connections.size(), 1);
}

struct Workload {
    int connections = 8;
    std::uint64_t most_messages = 8;
    double faults = 0.03; ///< for odd seeds
    QpType type = QpType::rc;
    std::uint32_t flow_label = 0;
    bool requests_alone = false;
    bool psns_run_on = false; ///< from each connection to the next
};

/// What the checker makes of random connections, at each end of the link.
std::vector<check::Report> check_random_ones(std::uint64_t seed, const Workload& workload = {}) {
    Random random{seed, "reconnections"};
    Reconnector bench(workload.type);
    const double faults = seed % 2 == 0 ? 0 : workload.faults;
    bench.rig.fate = [&](Frame&) {
        std::vector<Duration> copies(random.chance(faults) ? 0 : random.chance(faults) ? 2 : 1);
        for (Duration& delay : copies) delay = 1ns * (random.chance(faults) ? random.below(4000) : 0);
        return copies;
    };
    const std::uint64_t partners = 1 + random.below(3);
    const std::uint64_t psn_step = std::array{0, 0, 1000, 65'000, 1 << 20}.at(random.below(5));
    for (int turn = 0; turn < workload.connections; ++turn) {
        ConnectionPlan plan{.requester = random.below(partners),
                            .responder = random.below(partners),
                            .first_psn = static_cast<std::uint32_t>(psn_step * random.below(3)),
                            .mtu = 256U << random.below(5),
                            .flow_label = workload.flow_label,
                            .pipelined = random.chance(0.5),
                            .wrong_key = random.chance(0.1)};
        if (workload.psns_run_on) plan.first_psn = bench.next_psn();
        constexpr std::array opcodes{Opcode::send, Opcode::write, Opcode::read, Opcode::fetch_add};
        for (std::uint64_t left = 1 + random.below(workload.most_messages); left > 0; --left) {
            // One draw to a statement, because compilers evaluate arguments in different orders.
            const std::uint64_t bulk = random.below(3) * 1500;
            const std::uint64_t length = bulk + random.below(3);
            plan.messages.emplace_back(opcodes.at(random.below(workload.type == QpType::uc ? 2 : 4)), length);
        }
        bench.run(plan);
    }
    if (workload.requests_alone) return {check_file(pcap_file(bench.rig.a.sent))};
    return {bench.check(), check_file(pcap_file(bench.rig.b.capture))};
}

void expect_no_errors(std::uint64_t seed, const Workload& workload = {}) {
    for (const check::Report& report : check_random_ones(seed, workload))
        EXPECT_EQ(findings_of(report, check::Severity::error), "") << "seed " << seed;
}

void expect_no_doubts(std::uint64_t seed) {
    for (const check::Report& report : check_random_ones(seed)) EXPECT_EQ(suspicions_of(report), "") << "seed " << seed;
}

TEST(Reconnections, RandomOnesOnAFaultyLinkHaveNoErrors) {
    const Seeds seeds = seeds_to_run(300);
    for (std::uint64_t seed = seeds.first; seed < seeds.end(); ++seed) expect_no_errors(seed);
}

void expect_no_errors_in_any_workload(std::uint64_t seed, bool run_on = false) {
    Random random{seed, "workload"};
    expect_no_errors(seed, {.connections = 2 + static_cast<int>(random.below(3)),
                            .most_messages = std::array{2U, 8U, 40U}.at(random.below(3)),
                            .faults = random.chance(0.5) ? 0.01 : 0.1,
                            .type = random.chance(0.1) ? QpType::uc : QpType::rc,
                            .flow_label = random.chance(0.3) ? 7U : 0U,
                            .requests_alone = random.chance(0.1),
                            .psns_run_on = run_on});
}

TEST(Reconnections, NorHaveFewOrLongOnesOrThoseOnAWorseLink) {
    const Seeds seeds = seeds_to_run(300);
    for (std::uint64_t seed = seeds.first; seed < seeds.end(); ++seed) expect_no_errors_in_any_workload(seed);
}

TEST(Reconnections, NorHaveThoseWhosePsnsRunOn) {
    const Seeds seeds = seeds_to_run(300);
    for (std::uint64_t seed = seeds.first; seed < seeds.end(); ++seed) expect_no_errors_in_any_workload(seed, true);
}

TEST(Reconnections, AResponseToTheNextMayRunOnFromTheLastOnes) {
    for (const std::uint64_t seed : {3954, 9775, 17514, 20110, 27407, 98764, 117797, 12045475})
        expect_no_errors_in_any_workload(seed, true);
}

TEST(Reconnections, SeveralThatRunOnMayShareARow) {
    for (const std::uint64_t seed : {14, 16949, 21336, 52744, 90865, 360105})
        expect_no_errors_in_any_workload(seed, true);
}

TEST(Reconnections, OnesOfASingleMessageMayTakeUpThePsns) {
    Reconnector bench;
    for (std::uint32_t psn = 0; psn < 5; ++psn) {
        ASSERT_EQ(bench.next_psn(), psn);
        bench.run({.first_psn = psn, .messages = {{Opcode::write, 8}}});
    }
    EXPECT_EQ(findings_of(bench.check(), check::Severity::error), "");
}

TEST(Reconnections, OnlyALaterOneMayShowAnMtu) {
    for (const std::uint64_t seed : {134, 1878, 6571, 29029, 185391}) expect_no_errors_in_any_workload(seed);
}

TEST(Reconnections, AUcOneMayLoseItsFirstPackets) {
    for (const std::uint64_t seed : {34747, 68991, 208083, 291421, 5013601}) expect_no_errors_in_any_workload(seed);
}

TEST(Reconnections, OnesResponsesMayFitAnotherUnderTheSameUdpPort) {
    for (const std::uint64_t seed : {17789, 25883, 30216, 147309}) expect_no_errors_in_any_workload(seed);
}

TEST(Reconnections, AFaultAmongThemOnALossyLinkIsCertainWhereTheMsnRunsOn) {
    Reconnector bench;
    bench.run(three_messages(0, 100));
    const std::size_t before = bench.rig.a.capture.size();
    bench.run({.messages = std::vector(40, std::pair{Opcode::write, 8U})});
    const auto findings_with_long_write = [&](std::size_t index) {
        std::vector<Frame> frames = bench.rig.a.capture;
        frames.push_back(frames[frames.size() - 2]);
        edit_frame(frames.at(before + 2 * index), [](roce::Packet& write) { ++write.dma_length; });
        return findings_of(check_file(pcap_file(frames)));
    };
    EXPECT_EQ(findings_with_long_write(5), fmt::format("{}:write-length?", before + 11));
    EXPECT_EQ(findings_with_long_write(20), fmt::format("{}:write-length", before + 41));
}

TEST(Reconnections, AWrongDivisionGivesOnlyWarnings) {
    for (const std::uint64_t seed : {102329, 203211, 214997, 220005, 5020891, 5031379, 5034351, 5036161, 5040281})
        expect_no_errors(seed);
}

TEST(Reconnections, OneMayLoseItsFirstPacketAndSeemToGoOnWithTheLast) {
    for (const std::uint64_t seed : {5799, 5853, 18747}) expect_no_doubts(seed);
}

TEST(Reconnections, AnotherOnesResponsesDoNotHideOne) {
    for (const std::uint64_t seed : {3587, 4698, 6886, 11686, 37737}) expect_no_doubts(seed);
}

TEST(Reconnections, OneMayNeverGetAnAnswerToItsOnlyPacket) { expect_no_doubts(21549); }

TEST(Reconnections, ResponsesGoToTheLatestConnectionThatAskedForThem) {
    for (const std::uint64_t seed : {38529, 42045, 47933, 223891, 242291}) expect_no_doubts(seed);
}

TEST(Reconnections, AnotherUdpPortShowsOneOfASinglePacket) {
    for (const std::uint64_t seed : {9322, 35382, 36010}) expect_no_doubts(seed);
}

} // namespace
} // namespace rnicsim::rig
