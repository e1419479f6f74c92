#include <net/frames.hpp>
#include <rnicsim/fabric/addresses.hpp>
#include <rnicsim/fabric/fabric.hpp>

namespace rnicsim {
namespace {

using bench::error_of;
using testing::ElementsAre;
using testing::HasSubstr;

class LeafSpine : public bench::Bench {
protected:
    static constexpr unsigned hosts = 5;

    LeafSpine() {
        for (unsigned i = 0; i < hosts; ++i) {
            net::Station& host = stations.emplace_back(fmt::format("host{}", i).c_str());
            host.mac.wire_out.bind(fabric.lane_from(i).in);
            fabric.lane_to(i).out.bind(host.mac.wire_in);
        }
    }
    void send(unsigned from, const MacAddress& to, std::uint16_t flow = 0) {
        auto frame = net::frame_of({.psn = flow, .source_port = flow});
        store(frame.data(), to);
        store(&frame[6], address_of_host(from).mac);
        stations[from].sender.post_write(0, frame);
    }

    Fabric fabric{"fabric",
                  {.hosts = hosts, .topology = "leaf-spine", .hosts_per_leaf = 2, .spines = 2},
                  std::vector<Fabric::Attachment>(hosts),
                  {},
                  {}};
    std::deque<net::Station> stations;
};

BENCH(LeafSpine, CarriesAFrameThroughOneSwitchWithinALeafAndThreeBetweenLeaves) {
    send(0, address_of_host(1).mac);
    send(2, address_of_host(4).mac);
    settle();
    EXPECT_THAT(bench::times_of(stations[1].receiver.requests), ElementsAre(520ns));
    EXPECT_THAT(bench::times_of(stations[4].receiver.requests), ElementsAre(520ns + 2 * (300ns + 25ns + 10ns)));
}

BENCH(LeafSpine, BringsABroadcastToEveryOtherHostOnce) {
    send(3, {0xff, 0xff, 0xff, 0xff, 0xff, 0xff});
    settle();
    for (unsigned i = 0; i < hosts; ++i) EXPECT_EQ(stations[i].received().size(), i == 3 ? 0 : 1);
}

BENCH(LeafSpine, LosesAboutHalfOfTheFlowsWhenOneOfTwoUplinksIsDown) {
    fabric.inject(parse_fault("down from=leaf0 to=spine1"));
    for (std::uint16_t flow = 0; flow < 200; ++flow) send(0, address_of_host(2).mac, flow);
    settle();
    EXPECT_NEAR(stations[2].received().size(), 100, 25);
}

BENCH(LeafSpine, AppliesAFaultWithoutAPlaceOnceAsEachHostSends) {
    fabric.inject(parse_fault("duplicate send psn=1"));
    for (std::uint16_t flow = 0; flow < 2; ++flow) send(0, address_of_host(1).mac, flow);
    settle();
    EXPECT_THAT(stations[1].received(), ElementsAre(0, 1, 1));
}

TEST_F(LeafSpine, RefusesAFaultOnALinkThatIsNotThere) {
    EXPECT_THAT(error_of([this] { fabric.inject(parse_fault("drop to=spin1")); }), HasSubstr("did you mean 'spine1'"));
    EXPECT_THAT(error_of([this] { fabric.inject(parse_fault("drop from=host0 to=host1")); }), HasSubstr("no link"));
}

TEST(FaultText, NamesAnActionAKindAndConditions) {
    const net::FaultRule rule = parse_fault("Delay read-resp qp = 0x11, nth=3 by=5 us probability=50%").rule;
    EXPECT_EQ(rule.action, net::FaultAction::delay);
    EXPECT_EQ(net::frame_kind_names.at(rule.kind.value_or(0)), "READ_RESP");
    EXPECT_EQ(std::tuple(rule.qp, rule.nth, rule.count, rule.lateness, rule.probability),
              std::tuple(std::optional(17U), 3U, 1U, 5us, 0.5));
}

TEST(FaultText, AMistakeGetsItsCause) {
    EXPECT_THAT(error_of([] { parse_fault("dorp ack"); }), HasSubstr("did you mean 'drop'"));
    EXPECT_THAT(error_of([] { parse_fault("drop ack nht=3"); }), HasSubstr("did you mean 'nth'"));
    EXPECT_THAT(error_of([] { parse_fault("down qp=3"); }), HasSubstr("takes only"));
    EXPECT_THAT(error_of([] { parse_fault("drop start=2us end=1us"); }), HasSubstr("after the start"));
    EXPECT_THAT(error_of([] { parse_fault(""); }), HasSubstr("is not one of"));
}

} // namespace
} // namespace rnicsim
