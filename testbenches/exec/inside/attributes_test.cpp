/// Every attribute of a QP, an address, a CQ or an SRQ is obeyed or refused. These cases run under `rnicsim exec`, on
/// every interface.
#include "../verbs_check/endpoint.hpp"

#include <gtest/gtest.h>

#include <chrono>
#include <thread>

namespace check {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

class Attributes : public testing::Test {
protected:
    static constexpr std::uint32_t message = 4096;
    static constexpr int for_rtr = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                                   IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
    static constexpr int for_rts =
        IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;

    struct End {
        explicit End(const char* name) : device(name, 1) {}

        Owned<ibv_qp> make_qp(ibv_qp_type type = IBV_QPT_RC, ibv_srq* srq = nullptr) const {
            ibv_qp_init_attr wanted{
                .send_cq = cq.get(), .recv_cq = cq.get(), .srq = srq, .cap = {128, 4, 1, 1}, .qp_type = type};
            return own(ibv_create_qp(device.pd.get(), &wanted), ibv_destroy_qp, "ibv_create_qp");
        }
        ibv_ah_attr address(ibv_rate rate = IBV_RATE_MAX) const {
            return {.grh = {.dgid = device.gid, .sgid_index = 1, .hop_limit = 64},
                    .static_rate = static_cast<std::uint8_t>(rate),
                    .is_global = 1,
                    .port_num = 1};
        }
        ibv_wc_status next_status(Clock::duration patience = 10ms) const {
            ibv_wc completion{.status = IBV_WC_RESP_TIMEOUT_ERR};
            const auto deadline = Clock::now() + patience;
            while (ibv_poll_cq(cq.get(), 1, &completion) == 0 && Clock::now() < deadline) {
            }
            return completion.status;
        }

        Device device;
        std::vector<std::uint8_t> memory = std::vector<std::uint8_t>(message);
        Owned<ibv_mr> region = device.register_memory(memory);
        ibv_sge sge{reinterpret_cast<std::uintptr_t>(memory.data()), message, region->lkey};
        Owned<ibv_cq> cq =
            own(ibv_create_cq(device.context.get(), 64, nullptr, nullptr, 0), ibv_destroy_cq, "ibv_create_cq");
    };

    static ibv_qp_attr towards(const ibv_ah_attr& address, const ibv_qp* peer) {
        return {.path_mtu = IBV_MTU_4096,
                .dest_qp_num = peer->qp_num,
                .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
                .ah_attr = address,
                .port_num = 1,
                .timeout = 14};
    }
    /// Returns the first error.
    static int connect(ibv_qp* qp, ibv_qp_attr attributes) {
        const bool datagrams = qp->qp_type == IBV_QPT_UD;
        const int for_init = IBV_QP_PKEY_INDEX | IBV_QP_PORT | (datagrams ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
        for (const auto& [state, mask] : {std::pair{IBV_QPS_INIT, for_init},
                                          {IBV_QPS_RTR, datagrams ? 0 : for_rtr},
                                          {IBV_QPS_RTS, datagrams ? IBV_QP_SQ_PSN : for_rts}}) {
            attributes.qp_state = state;
            if (const int error = ibv_modify_qp(qp, &attributes, IBV_QP_STATE | mask); error != 0) return error;
        }
        return 0;
    }
    void join(ibv_qp* at_a, ibv_qp* at_b, ibv_rate rate = IBV_RATE_MAX) const {
        succeed(connect(at_a, towards(b.address(rate), at_b)), "connecting");
        succeed(connect(at_b, towards(a.address(), at_a)), "connecting");
    }
    /// Payload, in gigabits per second.
    double rate_of(ibv_qp* qp, ibv_send_wr request) {
        constexpr int count = 100;
        request.sg_list = &a.sge;
        request.num_sge = 1;
        ibv_send_wr* refused = nullptr;
        const auto start = Clock::now();
        for (int i = 1; i <= count; ++i) {
            request.send_flags = i == count ? IBV_SEND_SIGNALED : 0;
            succeed(ibv_post_send(qp, &request, &refused), "ibv_post_send");
        }
        EXPECT_EQ(a.next_status(), IBV_WC_SUCCESS);
        return count * message * 8.0 / static_cast<double>((Clock::now() - start) / 1ns);
    }
    bool is_from(std::uint32_t vendor) const { return a.device.attributes.vendor_id == vendor; }

    static constexpr std::uint32_t vmware = 0x15ad, mellanox = 0x15b3, emulex = 0x10df, pensando = 0x1dd8;
    End a{"rnic0"};
    End b{"rnic1"};
    Owned<ibv_qp> from = a.make_qp();
    Owned<ibv_qp> to = b.make_qp();
};

TEST_F(Attributes, AConnectionKeepsToItsStaticRate) {
    for (const auto& [code, limit] :
         {std::pair{IBV_RATE_2_5_GBPS, 2.5}, {IBV_RATE_10_GBPS, 10}, {IBV_RATE_25_GBPS, 25}}) {
        const auto here = a.make_qp();
        const auto there = b.make_qp();
        join(here.get(), there.get(), code);
        const double rate = rate_of(here.get(), {.wr = {.rdma = {b.sge.addr, b.region->rkey}}});
        EXPECT_LE(rate, limit);
        EXPECT_GE(rate, 0.92 * limit);
    }
}

TEST_F(Attributes, DatagramsKeepToTheirAddressesStaticRate) {
    if (is_from(vmware)) GTEST_SKIP() << "the pvrdma provider tells neither the kernel nor the device";
    const auto qp = a.make_qp(IBV_QPT_UD);
    ASSERT_EQ(connect(qp.get(), {.port_num = 1}), 0);
    ibv_ah_attr address = b.address(IBV_RATE_5_GBPS);
    const auto handle = own(ibv_create_ah(a.device.pd.get(), &address), ibv_destroy_ah, "ibv_create_ah");
    EXPECT_NEAR(rate_of(qp.get(), {.opcode = IBV_WR_SEND, .wr = {.ud = {handle.get(), 999, 1}}}), 4.8, 0.2);

    address.static_rate = 1;
    EXPECT_EQ(ibv_create_ah(a.device.pd.get(), &address), nullptr);
}

TEST_F(Attributes, AQueryGivesBackEveryAttribute) {
    const auto fields = [](const ibv_qp_attr& qp) {
        const ibv_ah_attr& path = qp.ah_attr;
        return std::tuple(qp.path_mtu, qp.path_mig_state, qp.rq_psn, qp.sq_psn, qp.dest_qp_num, qp.qp_access_flags,
                          +qp.max_rd_atomic, +qp.max_dest_rd_atomic, +qp.min_rnr_timer, +qp.port_num, +qp.timeout,
                          +qp.retry_cnt, +qp.rnr_retry, path.grh.dgid.global.interface_id, path.grh.flow_label,
                          +path.grh.sgid_index, +path.grh.hop_limit, +path.grh.traffic_class, +path.sl,
                          +path.static_rate, +path.is_global, +path.port_num);
    };
    const ibv_qp_attr wanted{.path_mtu = IBV_MTU_512,
                             .rq_psn = 11,
                             .sq_psn = 22,
                             .dest_qp_num = 33,
                             .qp_access_flags = IBV_ACCESS_REMOTE_READ,
                             .ah_attr = {{b.device.gid, 0x12345, 1, 17, 0x68}, 0, 3, 0, IBV_RATE_40_GBPS, 1, 1},
                             .max_rd_atomic = 2,
                             .max_dest_rd_atomic = 6,
                             .min_rnr_timer = 5,
                             .port_num = 1,
                             .timeout = 9,
                             .retry_cnt = 3,
                             .rnr_retry = 4};
    ASSERT_EQ(connect(from.get(), wanted), 0);
    ibv_qp_attr got{};
    ibv_qp_init_attr made{};
    ASSERT_EQ(ibv_query_qp(from.get(), &got, 2 * IBV_QP_DEST_QPN - 1, &made), 0);
    EXPECT_EQ(fields(got), fields(wanted));

    const auto datagrams = a.make_qp(IBV_QPT_UD);
    ASSERT_EQ(connect(datagrams.get(), {.qkey = 0x1234, .port_num = 1}), 0);
    ASSERT_EQ(ibv_query_qp(datagrams.get(), &got, IBV_QP_QKEY, &made), 0);
    EXPECT_EQ(got.qkey, 0x1234);
}

TEST_F(Attributes, WhatAQpCannotObeyIsRefused) {
    EXPECT_EQ(connect(a.make_qp().get(), towards(b.address(static_cast<ibv_rate>(1)), to.get())), EINVAL);
    join(from.get(), to.get());
    ibv_qp_attr change{.alt_ah_attr = b.address(), .alt_port_num = 1, .rate_limit = 1000};
    EXPECT_EQ(ibv_modify_qp(from.get(), &change, IBV_QP_PATH_MIG_STATE), 0);
    change.path_mig_state = IBV_MIG_REARM;
    for (const int mask : {IBV_QP_PATH_MIG_STATE, IBV_QP_ALT_PATH, IBV_QP_CAP})
        EXPECT_EQ(ibv_modify_qp(from.get(), &change, mask), EINVAL) << mask;
    EXPECT_EQ(ibv_modify_qp(from.get(), &change, IBV_QP_RATE_LIMIT), EOPNOTSUPP);

    for (const std::uint32_t flag :
         {IBV_QP_CREATE_BLOCK_SELF_MCAST_LB, IBV_QP_CREATE_SCATTER_FCS, IBV_QP_CREATE_CVLAN_STRIPPING,
          IBV_QP_CREATE_SOURCE_QPN, IBV_QP_CREATE_PCI_WRITE_END_PADDING}) {
        ibv_qp_init_attr_ex wanted{.send_cq = a.cq.get(),
                                   .recv_cq = a.cq.get(),
                                   .cap = {4, 4, 1, 1},
                                   .qp_type = IBV_QPT_UD,
                                   .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_CREATE_FLAGS,
                                   .pd = a.device.pd.get(),
                                   .create_flags = flag};
        EXPECT_EQ(ibv_create_qp_ex(a.device.context.get(), &wanted), nullptr) << flag;
    }
}

TEST_F(Attributes, WhatACqCannotObeyIsRefused) {
    ibv_context* context = a.device.context.get();
    EXPECT_EQ(ibv_create_cq(context, 8, nullptr, nullptr, context->num_comp_vectors), nullptr);
    ibv_modify_cq_attr moderation{IBV_CQ_ATTR_MODERATE, {4, 100}};
    EXPECT_EQ(ibv_modify_cq(a.cq.get(), &moderation), EOPNOTSUPP);
    // The cases for mlx5 see these obeyed.
    for (ibv_cq_init_attr_ex wanted :
         {ibv_cq_init_attr_ex{.cqe = 8, .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP},
          {.cqe = 8, .comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS, .flags = IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN}}) {
        if (wanted.flags != 0 && is_from(pensando)) continue; // its provider keeps the flag from the kernel
        const Owned<ibv_cq> cq(ibv_cq_ex_to_cq(ibv_create_cq_ex(context, &wanted)), ibv_destroy_cq);
        EXPECT_EQ(cq != nullptr, is_from(mellanox));
    }
}

TEST_F(Attributes, AnSrqReachesItsLimitWhenThatFewRequestsAreLeft) {
    if (b.device.attributes.max_srq == 0) GTEST_SKIP() << "the device has no SRQs";
    constexpr std::uint32_t posted = 200;
    ibv_srq_init_attr size{.attr = {posted, 1}};
    const auto srq = own(ibv_create_srq(b.device.pd.get(), &size), ibv_destroy_srq, "ibv_create_srq");
    const auto qp = b.make_qp(IBV_QPT_RC, srq.get());
    ibv_recv_wr receive{.sg_list = &b.sge, .num_sge = 1};
    ibv_recv_wr* unposted = nullptr;
    for (std::uint32_t i = 0; i < posted; ++i) {
        if (i == 4) join(from.get(), qp.get());
        ASSERT_EQ(ibv_post_srq_recv(srq.get(), &receive, &unposted), 0);
    }
    ibv_srq_attr wanted{.max_wr = 2 * posted, .srq_limit = posted - 10};
    EXPECT_NE(ibv_modify_srq(srq.get(), &wanted, IBV_SRQ_MAX_WR), 0);
    ASSERT_EQ(ibv_modify_srq(srq.get(), &wanted, IBV_SRQ_LIMIT), 0);

    for (std::uint32_t left = posted - 1; left >= wanted.srq_limit - 1; --left) {
        ibv_send_wr send{.opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED};
        ibv_send_wr* unsent = nullptr;
        ASSERT_EQ(ibv_post_send(from.get(), &send, &unsent), 0);
        ASSERT_EQ(a.next_status(), IBV_WC_SUCCESS);
        ibv_srq_attr got{};
        ASSERT_EQ(ibv_query_srq(srq.get(), &got), 0);
        ASSERT_EQ(got.srq_limit, left < wanted.srq_limit ? 0 : wanted.srq_limit) << left << " are left";
    }
    b.device.await_event(IBV_EVENT_SRQ_LIMIT_REACHED);
}

TEST_F(Attributes, AReceivePostedLongAfterAFailureIsFlushed) {
    if (is_from(emulex)) GTEST_SKIP() << "the ocrdma provider refuses posts to a failed QP";
    join(from.get(), to.get());
    ibv_qp_attr failed{IBV_QPS_ERR};
    ASSERT_EQ(ibv_modify_qp(from.get(), &failed, IBV_QP_STATE), 0);
    std::this_thread::sleep_for(1200ms);
    ibv_recv_wr receive{.sg_list = &a.sge, .num_sge = 1};
    ibv_recv_wr* refused = nullptr;
    ASSERT_EQ(ibv_post_recv(from.get(), &receive, &refused), 0);
    EXPECT_EQ(a.next_status(), IBV_WC_WR_FLUSH_ERR);
}

} // namespace
} // namespace check
