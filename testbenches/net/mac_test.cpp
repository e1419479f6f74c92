#include "frames.hpp"

namespace rnicsim::net {
namespace {

using bench::statistic;
using bench::times_of;
using testing::ElementsAre;

class BareMac : public bench::Bench {
protected:
    BareMac() {
        station.mac.wire_out.bind(wire.socket);
        peer.socket.bind(station.mac.wire_in);
    }
    void pause(unsigned priority, std::uint16_t quanta) {
        Pause pause{.enabled = static_cast<std::uint8_t>(1U << priority)};
        pause.quanta[priority] = quanta;
        peer.post_write(0, build_pause(pause, station_address(1)).bytes());
        wait_for(0ns);
    }

    Station station{"station"};
    bench::Target wire{"wire"};
    bench::Initiator peer{"peer"};
};

BENCH(BareMac, KeepsItsLineRateAndAnswersWhenEachFrameHasLeft) {
    station.send({}, 30);
    settle();
    ASSERT_EQ(psns_of(wire.requests), counting_to(30));
    for (unsigned i = 0; i < 30; ++i) EXPECT_EQ(wire.requests[i].at, (i + 1) * 100ns);
    EXPECT_EQ(times_of(station.sender.responses), times_of(wire.requests));
}

BENCH_AT(BareMac, WaitsOutAPauseWhileOtherPrioritiesPass) {
    pause(0, 1000); // 5.12 us
    station.send({.psn = 0});
    station.send({.psn = 1, .traffic_class = 3 << 5});
    settle();
    EXPECT_THAT(psns_of(wire.requests), ElementsAre(1, 0));
    EXPECT_THAT(times_of(wire.requests), ElementsAre(100ns, 5220ns));
    EXPECT_THAT(station.received(), testing::IsEmpty());
}

BENCH(BareMac, GoesOnWhenResumed) {
    pause(0, Pause::longest);
    station.send({});
    wait_for(10us);
    pause(0, 0);
    settle();
    EXPECT_THAT(times_of(wire.requests), ElementsAre(10100ns));
}

BENCH(BareMac, RefusesWhatIsNotAFrame) {
    EXPECT_EQ(station.sender.read(0, 64).status, tlm::TLM_COMMAND_ERROR_RESPONSE);
    EXPECT_EQ(station.sender.write(8, frame_of({})).status, tlm::TLM_ADDRESS_ERROR_RESPONSE);
    EXPECT_EQ(peer.write32(0, 0).status, tlm::TLM_BURST_ERROR_RESPONSE);
}

TEST(WireBytes, CountPreambleChecksumGapAndPadding) {
    EXPECT_EQ(wire_bytes(std::vector<std::uint8_t>(14), Framing::ethernet), 84);
    EXPECT_EQ(wire_bytes(frame_of({.payload = 4096}), Framing::ethernet), 4096 + 82);
}

TEST(WireBytes, OfInfinibandCountOnlyItsOwnHeaders) {
    EXPECT_EQ(wire_bytes(frame_of({.payload = 4096}), Framing::infiniband), 4096 + 8 + 12 + 4 + 2);
}

class SlowEngine : public bench::Bench {
protected:
    /// Sends 2.4 MB at line rate to an engine that takes 200 us over each frame.
    void overload(bool pfc) {
        b.emplace("b", Mac::Parameters{.pfc = pfc});
        b->receiver.latency = 200us;
        link.connect(a.mac, b->mac);
        run([this] {
            a.send({}, 2000);
            settle(1ms);
        });
    }

    Station a{"a"};
    std::optional<Station> b;
    Link link{"link", {}};
};

TEST_BOTH_TIMINGS(SlowEngine, PausesThePeerAndLosesNothing) {
    overload(true);
    EXPECT_EQ(b->received(), counting_to(2000));
    EXPECT_GT(statistic(a.mac, "rx_pause_frames"), 0);
}

TEST_BOTH_TIMINGS(SlowEngine, WithoutFlowControlDropsAndCountsWhatDoesNotFit) {
    overload(false);
    EXPECT_EQ(b->received().size(), 512 * KiB / frame_of({}).size());
    EXPECT_EQ(statistic(b->mac, "rx_buffer_drops"), 2000 - b->received().size());
}

} // namespace
} // namespace rnicsim::net
