/// Every attribute of a QP, an address or an SRQ is obeyed or refused, through each interface's own commands.
#include "pair.hpp"

#include <rnicsim/roce/packet.hpp>

namespace rnicsim::bench {
namespace {

using namespace driver;

class Attributes : public Pair, public testing::WithParamInterface<const char*> {
protected:
    static constexpr std::uint32_t message = 4096;

    struct End : Side {
        using Side::Side;
        HostBuffer buffer{device.machine(), 64 * message};
        MemoryRegion region{pd, buffer, rights::local_write | rights::remote_write | rights::remote_read};
    };

    Attributes() : Pair({.interface = {.name = GetParam()}}) { time_limit = 100s; }

    void with_ends(const std::function<void(End&, End&)>& body) {
        run([&] {
            End a(host0);
            End b(host1);
            body(a, b);
        });
    }

    /// Payload, in gigabits per second.
    static double rate_of(End& end, QueuePair& qp, SendRequest request) {
        constexpr int count = 100;
        const Sge data = end.region.sge(0, message);
        request.sges = {&data, 1};
        const Time start = end.device.machine().now();
        for (int i = 1; i <= count; ++i) {
            request.flags = i == count ? send_flags::signalled : 0;
            EXPECT_EQ(qp.post_send(request), Error::none);
        }
        EXPECT_EQ(end.next_status(), Status::success);
        return count * message * 8 / to_nanoseconds(end.device.machine().now() - start);
    }
};

INSTANTIATE_TEST_SUITE_P(Interfaces, Attributes, testing::Values("pvrdma", "native", "mlx5", "ionic", "ocrdma"),
                         [](const auto& parameter) { return parameter.param; });

testing::Matcher<double> just_below(double limit) {
    return testing::AllOf(testing::Le(limit), testing::Ge(0.92 * limit));
}

TEST_P(Attributes, AStaticRateHoldsForRequestsResponsesAndDatagrams) {
    with_ends([](End& a, End& b) {
        a.qp.connect(b.qp.address(), {.static_rate = StaticRate::gbps_10});
        b.qp.connect(a.qp.address(), {.static_rate = StaticRate::gbps_2_5});
        SendRequest request{.remote_address = b.region.address(), .remote_key = b.region.remote_key()};
        request.opcode = Opcode::write;
        EXPECT_THAT(rate_of(a, a.qp, request), just_below(10));
        request.opcode = Opcode::read;
        EXPECT_THAT(rate_of(a, a.qp, request), just_below(2.5));

        QueuePair datagrams(a.pd, a.cq, a.cq, {.type = QpType::ud});
        datagrams.connect({});
        for (const auto& [code, limit] : {std::pair{StaticRate::gbps_5, 5}, {StaticRate::gbps_25, 25}}) {
            const AddressHandle peer(a.device, datagrams.path_to(b.qp.address(), {.static_rate = code}));
            EXPECT_THAT(rate_of(a, datagrams, {.datagram = peer.to(QpNumber{999}, 1)}), just_below(limit));
        }
        const AddressHandle peer(a.device, datagrams.path_to(b.qp.address()));
        EXPECT_GT(rate_of(a, datagrams, {.datagram = peer.to(QpNumber{999}, 1)}), 70);
    });
}

TEST_P(Attributes, AQueryGivesBackEveryAttribute) {
    with_ends([](End& a, End& b) {
        QpAttributes wanted{
            .address = a.qp.path_to(
                b.qp.address(),
                {.traffic_class = 0x68, .service_level = 3, .flow_label = 0x12345, .static_rate = StaticRate::gbps_40}),
            .access = rights::remote_read,
            .receive_psn = 11,
            .send_psn = 22,
            .destination_qp = QpNumber{33},
            .path_mtu = 512,
            .timeout = 9,
            .retry_count = 3,
            .rnr_retry = 4,
            .min_rnr_timer = 5,
            .max_reads_outgoing = 2,
            .max_reads_incoming = 6};
        wanted.address.hop_limit = 17;
        using namespace qp_mask;
        for (const auto& [next, mask] :
             {std::pair{QpState::init, pkey_index | port | qp_mask::access},
              {QpState::rtr, address | path_mtu | destination_qp | receive_psn | max_reads_incoming | min_rnr_timer},
              {QpState::rts, send_psn | timeout | retry_count | rnr_retry | max_reads_outgoing | migration_state}}) {
            wanted.state = wanted.current_state = next;
            ASSERT_EQ(a.qp.modify(state | mask, wanted), Error::none);
        }
        const QpAttributes got = a.qp.query();
        EXPECT_THAT(bytes_of(got), testing::ElementsAreArray(bytes_of(wanted)));
    });
}

TEST_P(Attributes, AnAddressMarksThePackets) {
    std::vector<std::tuple<int, int, std::uint32_t>> marks;
    link.a_to_b.on_entry = [&](ConstBytes frame, Time) {
        roce::Packet packet;
        ASSERT_EQ(roce::parse_frame(frame, packet), roce::FrameFault::none);
        marks.emplace_back(packet.route.traffic_class, packet.route.hop_limit, packet.route.flow_label);
    };
    with_ends([](End& a, End& b) {
        // Only IPv6 has a flow label.
        QueuePair target(b.pd, b.cq, b.cq, {.gid_index = 0});
        for (const QpType type : {QpType::rc, QpType::ud}) {
            const ConnectionOptions options{.traffic_class = 0x68, .flow_label = 0x12345};
            QueuePair qp(a.pd, a.cq, a.cq, {.type = type, .gid_index = 0});
            qp.connect(target.address(), options);
            AddressVector path = qp.path_to(target.address(), options);
            path.hop_limit = 17;
            const AddressHandle peer(a.device, path);
            qp.post_send({.flags = 0, .datagram = peer.to(target.number(), 1)});
            wait_for(20us);
        }
    });
    EXPECT_THAT(marks, testing::ElementsAre(std::tuple(0x68, 64, 0x12345), std::tuple(0x68, 17, 0x12345)));
}

TEST_P(Attributes, WhatCannotBeObeyedIsRefused) {
    for (const char* rule : {"feature-not-offered", "static-rate", "qp-attribute-forbidden"}) expect_diagnosis(rule);
    with_ends([](End& a, End& b) {
        connect(a, b);
        EXPECT_EQ(a.qp.modify(qp_mask::alternate_path, {}), Error::invalid);
        EXPECT_EQ(a.qp.modify(qp_mask::migration_state, {.migration_state = MigrationState::rearm}), Error::invalid);
        EXPECT_EQ(a.qp.modify(qp_mask::capacity, {}), Error::invalid);
        for (const StaticRate rate : {StaticRate{1}, StaticRate{25}}) {
            QueuePair qp(a.pd, a.cq, a.cq, {});
            EXPECT_THROW(qp.connect(b.qp.address(), {.static_rate = rate}), DriverError);
            EXPECT_THROW(AddressHandle(a.device, qp.path_to(b.qp.address(), {.static_rate = rate})), DriverError);
        }
    });
}

TEST_P(Attributes, AnSrqsLimitCountsRequestsThatTheAdapterHasYetToFetch) {
    if (GetParam() == std::string_view("ionic")) GTEST_SKIP() << "ionic has no SRQs";
    with_ends([](End& a, End& b) {
        constexpr std::uint32_t posted = 1000;
        constexpr std::uint32_t limit = posted - 20;
        SharedReceiveQueue srq(b.pd, posted);
        QueuePair qp(b.pd, b.cq, b.cq, {.srq = &srq});
        srq.post(ReceiveRequest{});
        qp.connect(a.qp.address());
        a.qp.connect(qp.address());
        srq.set_limit(limit);
        // The first message arrives while these are being fetched or, without a doorbell, before they have been seen.
        ASSERT_EQ(srq.post(std::vector<ReceiveRequest>(posted - 1)), Error::none);
        for (std::uint32_t left = posted - 1; left >= limit - 2; --left) {
            a.qp.post_send(SendRequest{});
            ASSERT_EQ(a.next_status(), Status::success);
            ASSERT_EQ(b.next_status(), Status::success);
            EXPECT_EQ(b.device.wait_for_event(20us).has_value(), left == limit - 1) << left << " are left";
            EXPECT_EQ(srq.query().limit, left < limit ? 0 : limit);
        }
    });
}

TEST_P(Attributes, AReceivePostedLongAfterAFailureIsFlushed) {
    with_ends([](End& a, End& b) {
        connect(a, b);
        a.qp.move_to(QpState::error);
        for (const Duration delay : {Duration{300ms}, Duration{3s}, Duration{20s}}) {
            wait_for(delay);
            ASSERT_EQ(a.qp.post_receive({.id = 7}), Error::none);
            const Completion flushed = a.cq.wait(1ms + delay / 900).value_or(Completion{});
            EXPECT_EQ(std::pair(flushed.id, flushed.status), std::pair(7UL, Status::flushed));
        }
    });
}

} // namespace
} // namespace rnicsim::bench
