/// Foreign modules on the fabric: the conformance suite against our adapter, and the scoreboard against a design.
#include "designs.hpp"

#include <support/bench.hpp>

#include <rnicsim/kit/fixture.hpp>

namespace rnicsim::bench {
namespace {

using testing::HasSubstr;

class OurAdapter : public testing::TestWithParam<std::tuple<std::string, std::string>> {};

TEST_P(OurAdapter, PassesTheWholeSuite) {
    const auto [interface, timing] = GetParam();
    Testbench bench;
    bench.set("fabric.hosts", "1");
    bench.set("adapter.interface", interface);
    bench.set("simulation.timing", timing);
    kit::PeerModule peer("peer");
    ASSERT_EQ(bench.attach(peer), 1);
    std::string report;
    bench.add_program(0, [&](driver::Device& device) {
        AdapterDesign design(device);
        const bool has_atomics = (device.capabilities().features & features::atomics) != 0;
        report = peer.run_suite(design, fmt::format("responder={0} requester={0} qps=2 max_reads=2",
                                                    has_atomics ? "all" : "send,write,read,immediate"))
                     .report();
    });
    testing::internal::CaptureStderr(); // the adapter names each rule that the suite breaks on purpose
    bench.run();
    testing::internal::GetCapturedStderr();
    EXPECT_THAT(report,
                HasSubstr(interface == "ocrdma" ? "73 passed, 0 failed, 6 not offered" : "79 passed, 0 failed"));
}

INSTANTIATE_TEST_SUITE_P(Each, OurAdapter,
                         testing::Combine(testing::Values("pvrdma", "native", "mlx5", "ionic", "ocrdma"),
                                          testing::Values("lt", "at")),
                         [](const auto& each) { return std::get<0>(each.param) + "_" + std::get<1>(each.param); });

/// A design behind two hosts and a switch.
class ForeignDesign : public testing::TestWithParam<std::string> {
protected:
    struct Spoilable : PeerDesign {
        using PeerDesign::PeerDesign;
        void post_send(QpNumber qp, const Request& request) override {
            Request posted = request;
            posted.immediate ^= spoils_immediates;
            PeerDesign::post_send(qp, posted);
        }
        std::uint32_t spoils_immediates = 0;
    };

    ForeignDesign() {
        bench.set("simulation.timing", GetParam());
        bench.write_waves({.vcd = "/dev/null", .modules = {"msix"}});
    }

    /// Returns what the bench printed.
    std::string run(bool should_pass, const std::function<void()>& body) {
        testing::internal::CaptureStderr();
        const bool passed = bench.run(body);
        std::string output = testing::internal::GetCapturedStderr();
        EXPECT_EQ(passed, should_pass) << output;
        return output;
    }

    kit::Fixture bench{"foreign"};
    kit::PeerModule module{"design", "ip=10.0.0.3 design_ip=10.0.0.2 quiet=true"};
    Spoilable design{module};
};

TEST_P(ForeignDesign, TheScoreboardPassesItsTrafficBothWaysUnderLoss) {
    bench.set("link.loss", "0.5%");
    const std::size_t port = bench.attach(module, design, "responder=all requester=all qps=3 max_reads=8");
    ASSERT_EQ(port, 2);
    run(true, [&] {
        for (std::size_t round = 0; round < 20; ++round)
            bench.random_round({.hosts = {round % 2 + 1, 2 - round % 2}, .most_bytes = 9000, .mistake_rate = 0.2});
    });
    EXPECT_GT(bench.statistic("host1.adapter.roce", "rx_read_requests"), 10);
    EXPECT_GT(bench.statistic("design", "rx_frames"), 1000);
    EXPECT_EQ(module.peer().witness().errors(), 0);
}

TEST_P(ForeignDesign, TheScoreboardCatchesWhatItGetsWrong) {
    const std::size_t port = bench.attach(module, design, "requester=all");
    design.spoils_immediates = 0x100;
    EXPECT_THAT(run(false,
                    [&] {
                        bench.send({{Opcode::send_with_immediate, 100}}, port, 1);
                    }),
                HasSubstr("receive 0 misdescribes its message"));
}

TEST_P(ForeignDesign, WhatItDoesNotOfferIsRefused) {
    const std::size_t port = bench.attach(module, design, "responder=write");
    EXPECT_THAT(run(false,
                    [&] {
                        bench.send({{Opcode::read, 100}}, 1, port);
                    }),
                HasSubstr("does not offer RDMA_READ as the responder"));
}

TEST_P(ForeignDesign, ItsAddressCannotChangeUnderIt) {
    bench.attach(module);
    bench.set("fabric.hosts", "3");
    EXPECT_THROW(bench.run([] {}), InputError);
}

INSTANTIATE_TEST_SUITE_P(Each, ForeignDesign, testing::Values("lt", "at"), [](const auto& each) { return each.param; });

} // namespace
} // namespace rnicsim::bench
