#include "fixture.hpp"

#include <numeric>

namespace rnicsim::bench {
namespace {

using testing::FieldsAre;

void fill(Bytes bytes, std::uint8_t first) { std::iota(bytes.begin(), bytes.end(), first); }
bool same(ConstBytes one, ConstBytes other) { return std::ranges::equal(one, other); }

class Interfaces : public BackendBench, public testing::WithParamInterface<const char*> {};

TEST_P(Interfaces, CarryRcAndUd) {
    // Only a device with short QP numbers serves an interface that needs them.
    ASSERT_TRUE(enter({GetParam() == std::string_view("ocrdma") ? "ocrdma" : "mlx5"}));
    scenario.every_host.node.interface.name = GetParam();
    simulate([&] {
        End a(host(0));
        End b(host(1));
        connect(a, b);
        fill(a.buffer.bytes(), 1);
        // No pause: a request without a doorbell must still reach the real device.
        const Sge room = b.region.sge(100, 5000);
        b.qp.post_receive({.id = 5, .sges = {&room, 1}});
        ASSERT_EQ(
            a.carry_out({.opcode = Opcode::send_with_immediate, .immediate = 0x01020304}, {a.region.sge(0, 4500)}),
            Status::success);
        const Completion received = b.next();
        EXPECT_THAT(std::tie(received.id, received.length, received.immediate), FieldsAre(5, 4500, 0x01020304));
        EXPECT_TRUE(same(b.buffer.bytes().subspan(100, 4500), a.buffer.bytes().first(4500)));

        SendRequest remote{
            .opcode = Opcode::write, .remote_address = b.region.address(), .remote_key = b.region.remote_key()};
        EXPECT_EQ(a.carry_out(remote, {a.region.sge(7, 90)}), Status::success);
        remote.opcode = Opcode::read;
        EXPECT_EQ(a.carry_out(remote, {a.region.sge(8000, 90)}), Status::success);
        EXPECT_TRUE(same(a.buffer.bytes().subspan(8000, 90), a.buffer.bytes().subspan(7, 90)));
        EXPECT_EQ(a.counted("bytes_sent"), 4590);
        EXPECT_EQ(a.counted("bytes_received"), 90);
        EXPECT_EQ(b.counted("bytes_received"), 4500);
        EXPECT_EQ(a.counted("requests"), 3);
        EXPECT_EQ(a.counted("completions"), 3);

        QueuePair from(a.pd, a.cq, a.cq, {.type = QpType::ud});
        QueuePair to(b.pd, b.cq, b.cq, {.type = QpType::ud});
        from.connect({});
        to.connect({});
        to.post_receive({.id = 6, .sges = {&room, 1}});
        wait_for(2ms);
        const AddressHandle path(a.device, from.path_to(to.address()));
        const Sge data = a.region.sge(0, 64);
        from.post_send({.sges = {&data, 1}, .datagram = path.to(to.number(), ConnectionOptions{}.qkey)});
        EXPECT_EQ(a.next().status, Status::success);
        const Completion datagram = b.next();
        EXPECT_THAT(std::tie(datagram.length, datagram.source_qp), FieldsAre(104, from.number()));
        EXPECT_TRUE(same(b.buffer.bytes().subspan(140, 64), a.buffer.bytes().first(64)));
    });
}

TEST_P(Interfaces, AFenceWaitsUntilTheRealDeviceHasEveryReceive) {
    ASSERT_TRUE(enter({GetParam() == std::string_view("ocrdma") ? "ocrdma" : "mlx5"}));
    scenario.every_host.node.interface.name = GetParam();
    scenario.every_host.node.adapter.doorbells.latency = 100us;
    scenario.every_host.node.host.memory.read_latency = 100us; // fetching them takes milliseconds
    simulate([&] {
        constexpr std::uint32_t receives = 1000;
        End end(host(0), {.type = QpType::ud, .capacity = {.receive_requests = receives}});
        end.qp.connect({});
        for (std::uint64_t id = 0; id < receives; ++id) ASSERT_EQ(end.qp.post_receive({.id = id}), Error::none);
        host(0).host.cpu.synchronize();
        wait_for(2us);
        ASSERT_LT(end.counted("requests"), receives);
        std::vector<double> counts;
        system->fence(0)(now(), [&] { counts.push_back(end.counted("requests")); });
        wait_for(100ms);
        EXPECT_THAT(counts, testing::ElementsAre(receives));
    });
}

INSTANTIATE_TEST_SUITE_P(Each, Interfaces, testing::Values("pvrdma", "native", "mlx5", "ionic", "ocrdma"),
                         [](const auto& each) { return std::string(each.param); });

using Transports = BackendBench;

TEST_F(Transports, AtomicsReturnTheOldValue) {
    scenario.simulation.timing = "lt";
    simulate([&] {
        End a(host(0));
        End b(host(1));
        connect(a, b);
        store(b.buffer.bytes().data(), std::uint64_t{40});
        SendRequest atomic{.opcode = Opcode::fetch_add,
                           .remote_address = b.region.address(),
                           .remote_key = b.region.remote_key(),
                           .compare = 42,
                           .swap_or_add = 2};
        EXPECT_EQ(a.carry_out(atomic, {a.region.sge(0, 8)}), Status::success);
        atomic.opcode = Opcode::compare_swap;
        EXPECT_EQ(a.carry_out(atomic, {a.region.sge(8, 8)}), Status::success);
        EXPECT_THAT((load<std::array<std::uint64_t, 2>>(a.buffer.bytes().data())), testing::ElementsAre(40, 42));
        EXPECT_EQ(load<std::uint64_t>(b.buffer.bytes().data()), 2);
    });
}

TEST_F(Transports, UcTakesMoreInlineDataThanTheRealDevice) {
    simulate([&] {
        const QueuePair::Options options{.type = QpType::uc, .capacity = {.inline_bytes = 900}};
        End a(host(0), options);
        End b(host(1), options);
        connect(a, b);
        std::array<std::uint8_t, 900> data{};
        fill(data, 9);
        for (const std::size_t size : {0, 20, 900}) {
            b.receive(1, {});
            EXPECT_EQ(a.carry_out({.opcode = Opcode::write_with_immediate,
                                   .flags = send_flags::signalled | send_flags::inline_data,
                                   .inline_data = ConstBytes(data).first(size),
                                   .remote_address = b.region.address(),
                                   .remote_key = b.region.remote_key()}),
                      Status::success);
            EXPECT_EQ(b.next().opcode, Opcode::receive_write_with_immediate);
            EXPECT_TRUE(same(b.buffer.bytes().first(size), ConstBytes(data).first(size)));
        }
    });
}

TEST_F(Transports, AGroupsMembersGetItsDatagrams) {
    simulate([&] {
        for (const Gid& group : {Gid{0xff, 0x0e, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 5}, ipv4_gid(0xef010203)}) {
            End a(host(0), {.type = QpType::ud, .gid_index = is_ipv4(group) ? 1 : 0});
            End b(host(1), {.type = QpType::ud});
            connect(a, b);
            const SendRequest request{.datagram = {a.qp.path_to({.gid = group}), multicast_qp_number, 0x80000000}};
            b.qp.attach(group);
            b.receive(1, b.region.sge(0, 100));
            b.receive(2, b.region.sge(0, 100));
            EXPECT_EQ(a.carry_out(request, {a.region.sge(0, 8)}), Status::success);
            const Completion received = b.next();
            EXPECT_THAT(std::tie(received.length, received.network),
                        FieldsAre(48, is_ipv4(group) ? NetworkType::ipv4 : NetworkType::ipv6));
            b.qp.detach(group);
            EXPECT_EQ(a.carry_out(request, {a.region.sge(0, 8)}), Status::success);
            EXPECT_EQ(b.cq.wait(5ms), std::nullopt);
        }
    });
}

TEST_F(Transports, OnlyASolicitedMessageNotifiesACqThatIsArmedForOne) {
    simulate([&] {
        End a(host(0));
        End b(host(1));
        connect(a, b);
        b.receive(1, {});
        b.receive(2, {});
        b.cq.arm(true);
        EXPECT_EQ(a.carry_out({}), Status::success);
        EXPECT_FALSE(b.cq.wait_for_notification(10ms));
        EXPECT_EQ(b.next().id, 1);
        EXPECT_EQ(a.carry_out({.flags = send_flags::signalled | send_flags::solicited}), Status::success);
        EXPECT_TRUE(b.cq.wait_for_notification(patience));
        EXPECT_EQ(b.next().id, 2);
    });
}

TEST_F(Transports, AnSrqSolicitsAndRaisesItsEvents) {
    simulate([&] {
        End a(host(0));
        End b(host(1));
        SharedReceiveQueue srq(b.pd, 8);
        QueuePair shared(b.pd, b.cq, b.cq, {.srq = &srq});
        a.qp.connect(shared.address());
        shared.connect(a.qp.address());
        for (const std::uint64_t id : {1, 2, 3}) srq.post({.id = id});
        srq.set_limit(3);
        EXPECT_EQ(srq.query().limit, 3);
        b.cq.arm(true);
        EXPECT_EQ(a.carry_out({.flags = send_flags::signalled | send_flags::solicited}), Status::success);
        EXPECT_TRUE(b.cq.wait_for_notification(patience));
        EXPECT_EQ(b.next().qp, shared.handle());
        EXPECT_THAT(b.next_event(), FieldsAre(EventType::srq_limit_reached, raw(srq.handle())));
        shared.move_to(QpState::error);
        EXPECT_THAT(b.next_event(), FieldsAre(EventType::last_request_reached, raw(shared.handle())));
        EXPECT_EQ(b.counted("events"), 2);
    });
}

TEST_F(Transports, AQpWorksAgainAfterAReset) {
    simulate([&] {
        End a(host(0));
        End b(host(1));
        for (const std::uint64_t life : {1, 2}) {
            connect(a, b);
            b.receive(life, {});
            b.receive(9, {});
            EXPECT_EQ(a.carry_out({}), Status::success);
            EXPECT_EQ(b.next().id, life);
            b.qp.move_to(QpState::error);
            EXPECT_EQ(b.next().status, Status::flushed);
            b.receive(10, {});
            EXPECT_EQ(b.next().status, Status::flushed);
            a.qp.move_to(QpState::reset);
            b.qp.move_to(QpState::reset);
        }
    });
}

} // namespace
} // namespace rnicsim::bench
