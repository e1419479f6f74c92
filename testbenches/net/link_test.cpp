#include "frames.hpp"

namespace rnicsim::net {
namespace {

using bench::statistic;
using bench::times_of;
using testing::ElementsAre;
using testing::Pair;

class Cable : public bench::Bench, public LinkStateIf {
protected:
    Cable() {
        link.connect(a.mac, b.mac);
        a.mac.link_state.bind(*this);
        b.mac.link_state.bind(*this);
    }
    void set_link_up(bool up) override { changes.emplace_back(up, now()); }
    void send_three_under(const FaultRule& rule) {
        link.a_to_b.add_fault(rule);
        a.send({}, 3);
        settle();
    }

    std::vector<std::pair<bool, Time>> changes;
    Station a{"a"};
    Station b{"b"};
    Link link{"link", {.delay = 500ns}};
};

BENCH(Cable, ChargesSerialisationAndPropagationOnceInEachDirection) {
    a.send({}, 2);
    b.send({});
    settle();
    EXPECT_THAT(times_of(b.receiver.requests), ElementsAre(600ns, 700ns));
    EXPECT_THAT(times_of(a.receiver.requests), ElementsAre(600ns));
}

BENCH_AT(Cable, CostsNoEventWhenUncongested) {
    const auto before = SimulationContext::outermost().scheduler.stages_run();
    a.send({}, 5);
    settle();
    EXPECT_EQ(b.received().size(), 5);
    EXPECT_EQ(SimulationContext::outermost().scheduler.stages_run(), before);
}

BENCH(Cable, DropsTheThirdAckOfOneQp) {
    link.a_to_b.add_fault({.kind = raw(roce::PacketKind::ack), .qp = 5, .nth = 3, .count = 1});
    a.send({.psn = 10});
    a.send({.psn = 20, .payload = 0, .operation = roce::Operation::acknowledge, .qp = 6});
    a.send({.psn = 1, .payload = 0, .operation = roce::Operation::acknowledge}, 4);
    settle();
    EXPECT_THAT(b.received(), ElementsAre(10, 20, 1, 2, 4));
    EXPECT_EQ(statistic(link.a_to_b, "dropped"), 1);
}

BENCH(Cable, DuplicatesAFrame) {
    send_three_under({.action = FaultAction::duplicate, .psn = 1});
    EXPECT_THAT(b.received(), ElementsAre(0, 1, 1, 2));
}

BENCH(Cable, LetsLaterFramesOvertakeAReorderedOne) {
    send_three_under({.action = FaultAction::reorder, .lateness = 150ns, .psn = 0});
    EXPECT_THAT(b.received(), ElementsAre(1, 0, 2));
}

BENCH(Cable, KeepsLaterFramesBehindADelayedOne) {
    send_three_under({.action = FaultAction::delay, .lateness = 150ns, .psn = 0});
    EXPECT_THAT(b.received(), ElementsAre(0, 1, 2));
    EXPECT_THAT(times_of(b.receiver.requests), ElementsAre(750ns, 750ns, 800ns));
}

BENCH(Cable, CorruptsOneBitAndLeavesTheSendersCopyAlone) {
    send_three_under({.action = FaultAction::corrupt, .psn = 2});
    const auto sent = frame_of({.psn = 2});
    int flipped = 0;
    for (std::size_t i = 0; i < sent.size(); ++i)
        flipped += std::popcount<unsigned>(sent[i] ^ b.receiver.requests[2].data[i]);
    EXPECT_EQ(flipped, 1);
    EXPECT_EQ(a.sender.responses[2].data, sent);
}

BENCH(Cable, LosesAboutTheShareOfFramesAskedFor) {
    link.a_to_b.add_fault({.probability = 0.1});
    a.send({.payload = 0}, 2000);
    settle();
    EXPECT_NEAR(b.received().size(), 1800, 50);
}

BENCH(Cable, LosesFramesWhileDownAndTellsBothEnds) {
    link.add_outage(150ns, 350ns);
    a.send({}, 4);
    settle();
    EXPECT_THAT(b.received(), ElementsAre(0, 3));
    EXPECT_THAT(changes, ElementsAre(Pair(false, 650ns), Pair(false, 650ns), Pair(true, 850ns), Pair(true, 850ns)));
}

} // namespace
} // namespace rnicsim::net
