#include <ethernet/fixture.hpp>

#include <rnicsim/abi/addresses.hpp>

namespace rnicsim::ethernet_bench {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::SizeIs;

class Port : public EthernetBench {
protected:
    Port() { steer_all_to(make_tir(rq)); }

    void enable(bool up) { access(paos, true, {{{0x14, 4}, up ? 1U : 2U}, {{0x20, 1}, 1}}); }
    bool is_up() { return mlx5::get(run(opcode::query_vport_state, {}), {0x7c, 4}) == 1; }
    std::uint64_t port_counter(std::uint32_t group, std::uint32_t index) {
        return mlx5::get(access(0x5008, false, {{{0x1a, 6}, group}}), {0x40 + 64 * index, 64});
    }
    static Octets frame_of(std::size_t bytes, MacAddress to = {2, 0, 0, 0, 0, 7}) {
        return Spec{.to = to, .payload = Octets(bytes - 42)}.frame();
    }
    /// Says whether the port took it, for a QP that does not exist.
    bool admits_roce() {
        roce::Packet packet{
            .route = {.source = ipv4_gid(0x0a000009), .destination = node.gid, .destination_mac = node.mac},
            .opcode = opcode_of(roce::Service::ud, roce::Operation::send_only)};
        Octets room(roce::max_frame_bytes);
        return node.transport.admit(roce::build_frame(packet, room)).has_value();
    }

    const std::uint32_t counters = create(opcode::alloc_counters);
    const std::uint32_t sq = make_sq(domain);
    const std::uint32_t rq = make_rq({{{0x160, 8}, counters}});
};

TEST_F(Port, IsUpOnlyWhileItIsEnabledAndHasALink) {
    enable(false);
    EXPECT_FALSE(is_up());
    node.transport.set_link_up(false);
    enable(true);
    EXPECT_FALSE(is_up());
    node.transport.set_link_up(true);
    EXPECT_TRUE(is_up());
    EXPECT_THAT(node.events, ElementsAre(testing::Field(&AsyncEvent::type, EventType::port_error),
                                         testing::Field(&AsyncEvent::type, EventType::port_active)));
}

TEST_F(Port, CarriesNothingWhileItIsDisabled) {
    enable(false);
    EXPECT_THAT(send(sq, {frame_of(100)}), IsEmpty());
    EXPECT_EQ(node.sends.at(0).status, Status::success);
    EXPECT_THAT(receive(frame_of(100)), IsEmpty());
    EXPECT_FALSE(admits_roce());
    EXPECT_EQ(port_counter(1, 2), 1);
    EXPECT_EQ(port_counter(1, 7), 1);
    enable(true);
    EXPECT_TRUE(admits_roce());
    run(opcode::modify_vport, {{{0x7e, 1}, 1}});
    EXPECT_FALSE(admits_roce());
    EXPECT_THAT(receive(frame_of(100)), SizeIs(1));
}

TEST_F(Port, DropsAndCountsFramesAboveItsMtu) {
    const std::uint64_t largest = mlx5::get(access(pmtu, false), {0x20, 16});
    EXPECT_EQ(refusal([&] { access(pmtu, true, {{{0x40, 16}, largest + 1}}); }), "size-limit");
    access(pmtu, true, {{{0x40, 16}, largest}});
    EXPECT_THAT(send(sq, {frame_of(largest - 4)}), SizeIs(1));
    access(pmtu, true, {{{0x40, 16}, 1522}});
    EXPECT_THAT(send(sq, {frame_of(1519)}), IsEmpty());
    EXPECT_THAT(receive(frame_of(1519)), IsEmpty());
    EXPECT_THAT(receive(frame_of(1518)), SizeIs(1));
    EXPECT_EQ(port_counter(0, 12), 1);
    EXPECT_EQ(port_counter(1, 8), 1);
}

TEST_F(Port, CountsEachKindOfFrameApart) {
    send(sq, {frame_of(100)});
    send(sq, {frame_of(200, broadcast)});
    send(sq, {frame_of(300, {1, 0, 0x5e, 0, 0, 1})});
    receive(frame_of(400));
    receive(frame_of(500, broadcast));
    receive(frame_of(600, {0x33, 0x33, 0, 0, 0, 1}));
    admits_roce();
    const Octets answer = run(opcode::query_vport_counter, {});
    std::vector<std::uint64_t> octets;
    for (std::uint32_t at = 0x1c0; at <= 0x640; at += 0x80) octets.push_back(mlx5::get(answer, {at, 64}));
    EXPECT_THAT(octets, ElementsAre(66, 0, 0, 0, 500, 200, 400, 100, 600, 300));
    EXPECT_EQ(port_counter(0, 1), 4);
    EXPECT_EQ(port_counter(0, 4), 600 + 3 * 4);
}

TEST_F(Port, AFrameWithoutABufferCountsInItsQueuesSetAlone) {
    const std::uint32_t of_qps = create(opcode::alloc_counters);
    routes.qp_counter_sets.set(of_qps);
    const auto missed = [&](std::uint32_t set, bool clear) {
        return mlx5::get(run(opcode::query_counters, {{{0xf8, 8}, set}, {{0xc0, 1}, clear}}), {0x180, 32});
    };
    buffer_bytes = 0;
    EXPECT_THAT(receive(frame_of(100)), IsEmpty());
    EXPECT_EQ(missed(of_qps, false), 0);
    EXPECT_EQ(missed(counters, true), 1);
    EXPECT_EQ(missed(counters, false), 0);
}

TEST_F(Port, RefusesASpeedOrAPauseThatItCannotHave) {
    constexpr Field ethernet{0x1d, 1};
    EXPECT_EQ(mlx5::get(access(0x5004, true, {{ethernet, 1}, {{0xc0, 32}, 0xffffffff}}), {0x120, 32}), 1U << 20);
    EXPECT_EQ(refusal([&] { access(0x5004, true, {{ethernet, 1}, {{0xc0, 32}, 1U << 12}}); }), "feature-not-offered");
    EXPECT_EQ(refusal([&] { access(0x5007, true); }), "");
    EXPECT_EQ(refusal([&] { access(0x5007, true, {{{0x60, 1}, 1}}); }), "feature-not-offered");
    EXPECT_EQ(refusal([&] { access(paos, false, {{{0x8, 8}, 2}}); }), "port-number");
}

TEST_F(Port, TheVportHasThePermanentAddressAndItsLists) {
    run(opcode::modify_vport, {{{0x7d, 1}, 1}, {{0xf85, 3}, 1}, {{0xf94, 12}, 1}, {{0x1010, 48}, 0x01005e000001}});
    const Octets answer = run(opcode::query_vport, {{{0x65, 3}, 1}});
    EXPECT_EQ(mlx5::get(answer, {0x830, 48}), 0x020000000002);
    EXPECT_EQ(mlx5::get(answer, {0x814, 12}), 1);
    EXPECT_EQ(mlx5::get(answer, {0x890, 48}), 0x01005e000001);
    EXPECT_EQ(refusal(opcode::modify_vport, {{{0x7d, 1}, 1}, {{0xf94, 12}, 1}}), "command-input-length");
}

} // namespace
} // namespace rnicsim::ethernet_bench
