#include "fixture.hpp"

#include <rnicsim/verbs/shared_port.hpp>

#include <infiniband/umad_types.h>

namespace rnicsim::bench {
namespace {

constexpr Gid infiniband_peer{0xfe, 0x80, 0, 0, 0, 0, 0, 0, 0, 2, 0xc9, 0, 0, 0, 0, 9};
const Gid roce_peer = ipv4_gid(0xc0000207);

/// A host's QP 1, with receives posted.
struct Manager : End {
    explicit Manager(Node& node) : End(node, {.type = QpType::gsi}) {
        qp.connect({});
        for (const std::uint64_t id : {0, 1}) receive(id, region.sge(4096 + 512 * id, 512));
    }

    void send(const Gid& destination, std::uint8_t management_class = UMAD_CLASS_CM, std::uint8_t source = 1) {
        store(buffer.bytes().data(), umad_hdr{1, management_class, 2, UMAD_METHOD_SEND});
        buffer.bytes()[255] = 77;
        const AddressVector path{.destination = destination, .source_gid_index = source, .traffic_class = 8};
        EXPECT_EQ(carry_out({.datagram = {path, gsi_qp_number, 0x80010000}}, {region.sge(0, 256)}), Status::success);
    }
    /// With its 40 bytes of network header.
    ConstBytes first_received() const { return buffer.bytes().subspan(4096, 296); }
};

verbs::Mad mad_from(const Gid& source, std::uint8_t gid_index) {
    verbs::Mad mad;
    mad.address.grh_present = 1;
    mad.address.gid_index = gid_index;
    store(mad.address.gid, source);
    mad.bytes.back() = 88;
    return mad;
}

// The real port's GID 1 is 10.0.0.1, which is the first host's too. The second host's address is not the port's.
using Datagrams = BackendBench;

TEST_F(Datagrams, HostsOfOnePortReachEachOther) {
    simulate([&] {
        Manager a(host(0));
        Manager b(host(1));
        a.send(ipv4_gid(0x0a000002));
        const Completion received = b.next();
        EXPECT_THAT(std::tie(received.length, received.source_qp, received.network),
                    testing::FieldsAre(296, gsi_qp_number, NetworkType::ipv4));
        EXPECT_THAT(b.first_received().subspan(32, 8), testing::ElementsAre(10, 0, 0, 1, 10, 0, 0, 2));
        EXPECT_EQ(b.first_received().back(), 77);
        EXPECT_TRUE(mock_port.sent.empty());
        for (int i = 0; i < 2; ++i) a.send(ipv4_gid(0x0a000002));
        EXPECT_EQ(a.counted("datagrams_sent"), 3);
        EXPECT_EQ(b.counted("datagrams_received"), 2);
        EXPECT_EQ(b.counted("datagrams_dropped"), 1) << "it had no receive left";
    });
}

TEST_F(Datagrams, PassBothWaysThroughThePort) {
    simulate([&] {
        Manager b(host(1));
        Manager a(host(0));
        a.send(roce_peer);
        ASSERT_EQ(mock_port.sent.size(), 1);
        const verbs::Mad& sent = mock_port.sent[0];
        EXPECT_EQ(load<Gid>(sent.address.gid), roce_peer);
        EXPECT_THAT(std::tuple(sent.address.gid_index, sent.address.traffic_class, sent.bytes.back()),
                    testing::FieldsAre(1, 8, 77));

        mock_port.deliver(mad_from(infiniband_peer, 9)); // to no GID
        mock_port.deliver(mad_from(roce_peer, 1));
        EXPECT_EQ(a.next().length, 296);
        EXPECT_THAT(a.first_received().subspan(32, 8), testing::ElementsAre(192, 0, 2, 7, 10, 0, 0, 1));
        EXPECT_EQ(a.first_received().back(), 88);
        EXPECT_EQ(b.counted("datagrams_received"), 0);
    });
}

TEST_F(Datagrams, ThoseThatMustNotLeaveAreDroppedWithTheCause) {
    simulate([&] {
        Manager a(host(0));
        Manager b(host(1));
        a.send(roce_peer, UMAD_CLASS_PERF_MGMT);
        EXPECT_THAT(warnings(), HasSubstr("other than the connection manager's are dropped"));
        b.send(roce_peer);
        EXPECT_THAT(warnings(), HasSubstr("the port has no GID 10.0.0.2 (--netdev would add it)"));
        EXPECT_TRUE(mock_port.sent.empty());
        EXPECT_EQ(a.counted("datagrams_dropped") + b.counted("datagrams_dropped"), 2);
    });
}

TEST_F(Datagrams, ABufferThatIsTooShortFails) {
    expect_diagnosis("receive-length");
    simulate([&] {
        End a(host(0), {.type = QpType::gsi});
        a.qp.connect({});
        a.receive(1, a.region.sge(0, 256));
        mock_port.deliver(mad_from(roce_peer, 1));
        EXPECT_EQ(a.next().status, Status::local_length_error);
    });
}

struct Obstacle {
    const char* name;
    int MockPort::*call;
    int error;
    const char* remedy;
};
class Obstacles : public BackendBench, public testing::WithParamInterface<Obstacle> {};

TEST_P(Obstacles, AreToldWithTheirRemedy) {
    mock_port.*GetParam().call = GetParam().error;
    simulate([&] {
        system->real_port()->datagrams.claim_port();
        EXPECT_THAT(warnings(),
                    testing::AllOf(HasSubstr("rdma_cm will reach no real peer"), HasSubstr(GetParam().remedy)));
        Manager a(host(0));
        Manager b(host(1));
        a.send(ipv4_gid(0x0a000002));
        EXPECT_EQ(b.next().status, Status::success);
    });
}

INSTANTIATE_TEST_SUITE_P(Each, Obstacles,
                         testing::Values(Obstacle{"ClassTaken", &MockPort::umad_register_error, EINVAL,
                                                  "modprobe -r rdma_ucm rdma_cm ib_cm"},
                                         Obstacle{"NoRight", &MockPort::umad_open_error, EACCES, "run as root"},
                                         Obstacle{"NoModule", &MockPort::umad_open_error, ENOENT, "modprobe ib_umad"}),
                         [](const auto& each) { return std::string(each.param.name); });

class InfiniBand : public BackendBench {
protected:
    InfiniBand() {
        mock_port.infiniband = true;
        mock_port.lids[infiniband_peer] = 33;
    }
};

TEST_F(InfiniBand, PathsGetTheirLidsFromTheSubnetAdministrator) {
    expect_diagnosis("backend-refused");
    simulate([&] {
        End a(host(0), {.gid_index = 0});
        End b(host(1), {.gid_index = 0});
        EXPECT_EQ(a.device.capabilities().features & features::multicast, 0);
        connect(a, b);
        EXPECT_EQ(mock_port.paths.back().dlid, MockPort::own_lid);
        EXPECT_EQ(mock_port.path_queries, 0);
        for (int i = 0; i < 2; ++i) {
            a.qp.move_to(QpState::reset);
            a.qp.connect({.gid = infiniband_peer, .qp = QpNumber{99}});
        }
        EXPECT_THAT(std::tie(mock_port.paths.back().dlid, mock_port.paths.back().sl),
                    testing::FieldsAre(33, MockPort::service_level));
        EXPECT_EQ(mock_port.path_queries, 1);

        a.qp.move_to(QpState::reset);
        EXPECT_THAT(error_of([&] { a.qp.connect({.gid = {0xfe, 0x80, 1}}); }), HasSubstr("ENOENT"));
        EXPECT_THAT(diagnoses().at(0).detail, HasSubstr("the subnet administrator gives no path to fe80:100::"));
    });
}

TEST_F(InfiniBand, DatagramsGoByLid) {
    simulate([&] {
        Manager a(host(0));
        a.send(infiniband_peer, UMAD_CLASS_CM, 0);
        ASSERT_EQ(mock_port.sent.size(), 1);
        EXPECT_EQ(big_endian(mock_port.sent[0].address.lid), 33);

        mock_port.lids[roce_peer] = 34;
        verbs::Mad local;
        for (const std::uint16_t lid : {35, 34}) {
            local.address.lid = big_endian(lid);
            mock_port.deliver(local);
        }
        EXPECT_EQ(a.next().status, Status::success);
        EXPECT_EQ(load<Gid>(&a.first_received()[8]), roce_peer);
        EXPECT_THAT(warnings(), HasSubstr("no path to LID 35"));
    });
}

class Failures : public BackendBench {
protected:
    Failures() { mock_port.has_own_events = true; }

    void lose_device(const std::function<void()>& lose) {
        simulate([&] {
            End a(host(0));
            End b(host(1));
            connect(a, b);
            a.receive(1, a.region.sge(0, 8));
            a.post({.id = 2}); // which waits for a receive
            wait_for(2ms);
            lose();
            EXPECT_EQ(a.next_event().type, EventType::device_fatal);
            for (int i = 0; i < 2; ++i) EXPECT_EQ(a.next().status, Status::flushed);
            EXPECT_EQ(a.carry_out({}), Status::flushed);
            EXPECT_EQ(a.qp.query().state, QpState::error);
            EXPECT_FALSE(a.device.require(command::QueryPort{}).port.active);
            EXPECT_EQ(a.device.wait_for_event(5ms), std::nullopt);
            EXPECT_THAT(warnings(), HasSubstr("the device has failed or gone away"));
        });
    }
};

TEST_F(Failures, ThePortsEventsReachEveryHost) {
    simulate([&] {
        End a(host(0));
        End b(host(1));
        for (const auto real : {IBV_EVENT_PORT_ERR, IBV_EVENT_GID_CHANGE, IBV_EVENT_PORT_ACTIVE}) mock_port.raise(real);
        for (End* end : {&a, &b}) {
            EXPECT_THAT(end->next_event(), testing::FieldsAre(EventType::port_error, 1));
            EXPECT_THAT(end->next_event(), testing::FieldsAre(EventType::port_active, 1));
        }
    });
}

TEST_F(Failures, AFatalErrorFlushesEverything) {
    lose_device([] { mock_port.raise(IBV_EVENT_DEVICE_FATAL); });
}

TEST_F(Failures, ADeviceThatGoesAwayIsFatal) {
    lose_device([] { mock_port.unplug(); });
}

using Addresses = BackendBench;

bool interface_has(std::string_view address) {
    return std::system(fmt::format("ip address show lo | grep -q 'inet {}'", address).c_str()) == 0;
}

TEST_F(Addresses, AreLentWhileTheyAreBound) {
    if (!enter({.own_network = true})) GTEST_SKIP() << "this machine allows no user namespaces";
    ASSERT_EQ(std::system("ip link set lo up && ip address add 10.9.0.1/16 dev lo"), 0);
    scenario.external.netdev = "lo";
    simulate([&] {
        Manager a(host(0));
        Manager b(host(1));
        const auto bind = [](End& end, std::uint32_t index, std::uint32_t address) {
            end.device.require(command::BindGid{index, {ipv4_gid(address)}});
        };
        bind(a, 2, 0x0a090002);
        bind(a, 3, 0x0a090002);
        bind(b, 2, 0x0a090003);
        EXPECT_TRUE(interface_has("10.9.0.2/32"));
        mock_port.deliver(mad_from(roce_peer, 4));
        EXPECT_EQ(b.next().status, Status::success);
        EXPECT_EQ(a.counted("datagrams_received"), 0);

        a.device.require(command::UnbindGid{2});
        EXPECT_TRUE(interface_has("10.9.0.2/32"));
        a.device.require(command::UnbindGid{3});
        EXPECT_FALSE(interface_has("10.9.0.2/32"));

        bind(a, 2, 0x08080808);
        a.send(roce_peer, UMAD_CLASS_CM, 2);
        EXPECT_FALSE(interface_has("8.8.8.8"));
        EXPECT_THAT(warnings(), HasSubstr("it is in none of the subnets of lo"));

        bind(a, 2, 0x0a090001);
        system->real_port()->addresses.bind(ipv4_gid(0x0a090004));
    });
    EXPECT_TRUE(interface_has("10.9.0.4/32"));
    system.reset();
    EXPECT_FALSE(interface_has("10.9.0.[234]"));
    EXPECT_TRUE(interface_has("10.9.0.1/16")) << "that one was the machine's own";
}

TEST_F(Addresses, StayOutOfTheMachineUnlessAskedFor) {
    if (!enter({.own_network = true})) GTEST_SKIP() << "this machine allows no user namespaces";
    ASSERT_EQ(std::system("ip link set lo up && ip address add 10.0.0.99/16 dev lo"), 0);
    simulate([&] {
        const End b(host(1));
        EXPECT_FALSE(interface_has("10.0.0.2"));
    });
}

} // namespace
} // namespace rnicsim::bench
