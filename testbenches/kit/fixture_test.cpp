/// The fixture passes a sound model, and fails for each fault that is planted in it.
#include <support/bench.hpp>

#include <rnicsim/abi/registers.hpp>
#include <rnicsim/kit/fixture.hpp>
#include <rnicsim/net/link.hpp>
#include <rnicsim/net/mac.hpp>
#include <rnicsim/roce/packet.hpp>
#include <rnicsim/tlm/text.hpp>

#include <filesystem>
#include <fstream>

namespace rnicsim::kit {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

template <typename T>
T& part(const char* name) {
    return dynamic_cast<T&>(*sc_core::sc_find_object(name));
}

class Kit : public testing::Test {
protected:
    ~Kit() override { std::filesystem::remove_all(folder); }

    /// Returns what the bench printed.
    std::string run(bool should_pass, const std::function<void()>& body) {
        testing::internal::CaptureStderr();
        const bool passed = bench.run(body);
        std::string output = testing::internal::GetCapturedStderr();
        EXPECT_EQ(passed, should_pass) << output;
        return output;
    }
    std::string failure_of(const std::function<void()>& body) { return run(false, body); }
    std::string scoreboard_failure_of(const std::function<void()>& body) {
        std::string output = failure_of(body);
        EXPECT_THAT(output, testing::Not(ContainsRegex("TLM base|RoCE rule|error\\[")));
        return output;
    }

    /// Sends a changed copy ahead of each packet on one way of the link. The original then counts as a duplicate.
    static void tamper(const char* lane, const std::function<void(roce::Packet&, Bytes payload)>& change) {
        part<net::Lane>(lane).on_entry = [=](ConstBytes frame, Time at) {
            roce::Packet packet;
            roce::parse_frame(frame, packet);
            std::vector<std::uint8_t> payload(packet.payload.begin(), packet.payload.end());
            change(packet, payload);
            packet.payload = payload;
            std::array<std::uint8_t, 5000> room{};
            part<net::Lane>(lane).out.send(net::make_frame(Buffer::copy_of(roce::build_frame(packet, room))), at);
        };
    }
    void write_bar(std::size_t host, unsigned bar, std::uint32_t offset, std::uint32_t value) {
        driver::Machine& machine = bench.device(host).machine();
        const std::uint32_t address = machine.read_config((1U << 20 | 0x10) + 4 * bar, 4) & ~0xfU;
        machine.write_mmio(BusAddress{address + offset}, bytes_of(value));
    }
    static void flip_a_bit(roce::Packet& /*packet*/, Bytes payload) {
        if (!payload.empty()) payload[0] ^= 1;
    }
    static constexpr const char* outward = "fabric.link.a_to_b";
    static constexpr const char* homeward = "fabric.link.b_to_a";

    static std::string make_folder() {
        std::string path = testing::TempDir() + "rnicsim-XXXXXX";
        return mkdtemp(path.data());
    }
    std::string folder = make_folder();
    Fixture bench{folder + "/bench"};
};

class KitOnEachInterface : public Kit, public testing::WithParamInterface<const char*> {};

TEST_P(KitOnEachInterface, PassesThroughASwitchWithFaultsAndLeavesNoFile) {
    bench.set("adapter.interface", GetParam());
    bench.set("fabric.hosts", "3");
    for (const char* fault : {"link.loss", "link.duplication", "link.reordering", "link.corruption"})
        bench.set(fault, "1%");
    EXPECT_EQ(run(true,
                  [&] {
                      for (std::size_t round = 0; round < 12; ++round)
                          bench.random_round({.hosts = {round % 3, (round + 1) % 3}, .mistake_rate = 0.3});
                  }),
              "");
    EXPECT_GT(bench.coverage().hits("acknowledgement", "NAK_SEQUENCE"), 0);
    EXPECT_TRUE(std::filesystem::is_empty(folder));
}
INSTANTIATE_TEST_SUITE_P(, KitOnEachInterface, testing::Values("pvrdma", "native", "mlx5", "ionic", "ocrdma"),
                         [](const auto& info) { return std::string(info.param); });

TEST_F(Kit, TrafficKeepsToItsConstraints) {
    Constraints constraints{.opcodes = {Opcode::send, Opcode::read},
                            .mtus = {512},
                            .least_bytes = 500,
                            .most_bytes = 100'000,
                            .most_messages = 6};
    constraints.where = [](const Message& message) { return message.opcode == Opcode::send || message.bytes == 512; };
    run(true, [&] {
        for (int round = 0; round < 10; ++round) bench.random_round(constraints);
    });
    const Coverage& coverage = bench.coverage();
    EXPECT_EQ(coverage.hits("mtu", "512"), coverage.hits("opcode", "SEND") + coverage.hits("size", "RDMA_READ/mtu"));
    EXPECT_GT(coverage.hits("opcode", "RDMA_READ"), 0);
    EXPECT_GT(coverage.hits("size", "SEND/over_mtu"), 0);
    EXPECT_EQ(coverage.hits("size", "SEND/empty") + coverage.hits("packet", "RC_WRITE_ONLY"), 0);
    EXPECT_EQ(coverage.percent("mistake"), 0);
}

TEST_F(Kit, TakesTheLongestMessageAndTheMostMessages) {
    run(true, [&] {
        bench.send(
            {{Opcode::write, Message::longest}, {Opcode::read, Message::longest}, {Opcode::send, Message::longest}});
        bench.send(std::vector<Message>(1024, {Opcode::fetch_add}), 1, 0);
    });
    EXPECT_EQ(bench.coverage().hits("opcode", "FETCH_AND_ADD"), 1024);
}

TEST_F(Kit, RefusesTrafficThatCannotBeMade) {
    EXPECT_THAT(bench::error_of([&] { bench.random_round(); }), HasSubstr("only during the fixture's body"));
    run(true, [&] {
        const auto refusal = [&](const Constraints& constraints) {
            return bench::error_of([&] { bench.random_round(constraints); });
        };
        EXPECT_THAT(refusal({.hosts = {0, 2}}), HasSubstr("there is no host2"));
        EXPECT_THAT(refusal({.hosts = {1, 1}}), HasSubstr("two different hosts"));
        EXPECT_THAT(refusal({.opcodes = {Opcode::bind_window}}), HasSubstr("only WRITEs"));
        EXPECT_THAT(refusal({.mtus = {1500}}), HasSubstr("an MTU is"));
        EXPECT_THAT(refusal({.most_messages = 0}), HasSubstr("from 1 to 1024"));
        EXPECT_THAT(refusal({.where = [](const Message&) { return false; }}), HasSubstr("refused 100,000"));
        EXPECT_THAT(bench::error_of([&] {
                        bench.send({{Opcode::send, 8, Mistake::remote_key}});
                    }),
                    HasSubstr("only a SEND"));
    });
}

TEST_F(Kit, ScoreboardFindsAFlippedBitInAWrite) {
    EXPECT_THAT(scoreboard_failure_of([&] {
                    tamper(outward, flip_a_bit);
                    bench.send({{Opcode::write, 100}});
                }),
                ContainsRegex("scoreboard, round 1, host0 QP [0-9]+ to host1 .*responder's memory is wrong: byte "
                              "[0-9]+ is .*step 0: RDMA_WRITE of 100"));
}

TEST_F(Kit, ScoreboardFindsAFlippedBitInAReadResponse) {
    EXPECT_THAT(scoreboard_failure_of([&] {
                    tamper(homeward, flip_a_bit);
                    bench.send({{Opcode::read, 100}});
                }),
                HasSubstr("requester's memory is wrong"));
}

TEST_F(Kit, ScoreboardFindsAWrongImmediateAndStopsTheTraffic) {
    EXPECT_THAT(scoreboard_failure_of([&] {
                    tamper(outward, [](roce::Packet& packet, Bytes) { ++packet.immediate; });
                    EXPECT_FALSE(bench.send({{Opcode::send_with_immediate, 100}}));
                    tamper(outward, [](roce::Packet&, Bytes) { ADD_FAILURE() << "traffic after a failure"; });
                    EXPECT_FALSE(bench.random_round());
                }),
                HasSubstr("receive 0 misdescribes its message"));
}

TEST_F(Kit, ScoreboardFindsARefusalThatWasTakenForSuccess) {
    EXPECT_THAT(scoreboard_failure_of([&] {
                    tamper(homeward, [](roce::Packet& packet, Bytes) { packet.syndrome = roce::Syndrome::ack; });
                    bench.send({{Opcode::write, 100, Mistake::remote_key}});
                }),
                HasSubstr("step 0 should have failed"));
}

TEST_F(Kit, ScoreboardExcusesNoTimeOutOnAPerfectLink) {
    EXPECT_THAT(scoreboard_failure_of([&] {
                    write_bar(1, register_bar, register_offset("MACH"),
                              0x7777); // the driver still gives out the old address
                    bench.send({{Opcode::write, 100}});
                }),
                HasSubstr("step 0 failed with RETRY_EXC_ERR"));
}

TEST_F(Kit, ScoreboardFindsAMissingCompletionInterrupt) {
    EXPECT_THAT(scoreboard_failure_of([&] {
                    write_bar(0, 0, 2 * 16 + 12, 1); // masks the completion vector
                    bench.send({{Opcode::write, 100}});
                }),
                HasSubstr("no interrupt came"));
}

TEST_F(Kit, WireCheckerFindsABadPacketFromAnAdapter) {
    EXPECT_THAT(failure_of([&] {
                    std::array<std::uint8_t, 200> room{};
                    const roce::Packet packet{.opcode = opcode_of(roce::Service::rc, roce::Operation::fetch_add),
                                              .destination_qp = QpNumber{9},
                                              .remote_address = 3};
                    part<net::Mac>("host0.adapter.mac")
                        .wire_out.send(net::make_frame(Buffer::copy_of(roce::build_frame(packet, room))), now());
                    bench.wait_for(10us);
                }),
                HasSubstr("RoCE rule atomic-alignment"));
}

TEST_F(Kit, WireCheckerFindsABadPacketFromAForeignPeer) {
    EXPECT_THAT(failure_of([&] {
                    std::array<std::uint8_t, 200> room{};
                    const roce::Packet packet{.opcode = opcode_of(roce::Service::rc, roce::Operation::send_only),
                                              .pkey = 0,
                                              .destination_qp = QpNumber{9}};
                    part<net::Lane>(homeward).out.send(
                        net::make_frame(Buffer::copy_of(roce::build_frame(packet, room))), now());
                    bench.wait_for(10us);
                }),
                HasSubstr("RoCE rule pkey-invalid"));
}

TEST_F(Kit, ProtocolCheckerFindsATargetThatChangesWrittenData) {
    EXPECT_THAT(
        failure_of([&] {
            part<net::Lane>(outward).on_entry = [](ConstBytes frame, Time) {
                const_cast<std::uint8_t&>(frame[6]) ^= 4;
            };
            bench.send({{Opcode::write, 100}});
        }),
        HasSubstr("TLM base protocol, at host0.adapter.mac.wire_out: an attribute or the written data changed"));
}

TEST_F(Kit, AnUnexpectedDiagnosisFailsAndAnExpectedOneIsSilent) {
    const std::string output = failure_of([&] {
        bench.expect_diagnosis("mmio-unmapped");
        bench.device(0).machine().write_mmio(BusAddress{raw(bench.device(0).machine().mmio_window()) + 64 * MiB},
                                             bytes_of(0U));
        bench.device(0).execute(command::DestroyCq{CqHandle{77}});
    });
    EXPECT_THAT(output, HasSubstr("error["));
    EXPECT_THAT(output, testing::Not(HasSubstr("mmio-unmapped")));
}

TEST_F(Kit, AnExpectedDiagnosisMustCome) {
    bench.expect_diagnosis("cq-in-use");
    EXPECT_THAT(failure_of([] {}), HasSubstr("no diagnosis of the rule 'cq-in-use' came"));
}

TEST_F(Kit, AnExceptionFails) {
    EXPECT_THAT(failure_of([] { throw std::runtime_error("thrown"); }), HasSubstr("failure  thrown"));
}

TEST_F(Kit, AStallFailsAndLeavesWaves) {
    EXPECT_THAT(failure_of([&] { bench.device(1).wait_for_event(); }), HasSubstr("will never happen"));
    EXPECT_GT(std::filesystem::file_size(folder + "/bench-1.vcd"), 10000);
}

TEST_F(Kit, AFailureLeavesItsSeedWavesAndLayout) {
    bench.set("simulation.seed", "42");
    Time failed_at{};
    const std::string output = failure_of([&] {
        bench.send({{Opcode::write, 100}});
        failed_at = now();
        bench.check(false, "my own check");
    });
    EXPECT_THAT(output, ContainsRegex("my own check.*RNICSIM_SEED=42.*gtkwave .*/bench-42.gtkw"));
    EXPECT_THAT(read_text_file(folder + "/bench-42.vcd", GiB), HasSubstr("tx_packet"));
    EXPECT_THAT(read_text_file(folder + "/bench-42.gtkw", MiB),
                ContainsRegex(fmt::format("\\*-[0-9.]+ {}\n.*host1.adapter.roce.rx_packet", failed_at.count())));
}

TEST_F(Kit, APassLeavesTheWavesOfAnEarlierFailure) {
    std::ofstream(folder + "/bench-1.vcd") << "earlier";
    run(true, [&] { bench.send({{Opcode::write, 100}}); });
    EXPECT_EQ(read_text_file(folder + "/bench-1.vcd", MiB), "earlier");
}

TEST_F(Kit, ACaptureCannotTakeThePlaceOfTheScenario) {
    const bench::ScratchFile scenario("link.delay = '1us'\n");
    bench.load_scenario(scenario.path);
    bench.write_capture(scenario.path);
    EXPECT_THAT(bench::error_of([&] { bench.run([] {}); }), HasSubstr("would overwrite an input"));
}

TEST_F(Kit, WritesTheWavesThatWereAskedForEvenIfItPasses) {
    bench.write_waves({.vcd = folder + "/mine.vcd", .modules = {"msix"}, .follow = 1});
    testing::internal::CaptureStdout();
    run(true, [&] { bench.send({{Opcode::write, 100}, {Opcode::read, 100}}); });
    EXPECT_THAT(testing::internal::GetCapturedStdout(), HasSubstr("answer: wire"));
    EXPECT_THAT(read_text_file(folder + "/mine.vcd", MiB), ContainsRegex("module request.*module msix"));
}

} // namespace
} // namespace rnicsim::kit
