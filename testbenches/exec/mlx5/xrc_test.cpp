#include "fixture.hpp"

#include <fcntl.h>

namespace check {
namespace {

/// One user of an XRC domain, with an SRQ in it.
struct DomainMember {
    DomainMember(const Host& host, FILE* file) : domain(open(host, file)) {
        ibv_srq_init_attr_ex wanted{.attr = {.max_wr = 4, .max_sge = 1},
                                    .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
                                                 IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
                                    .srq_type = IBV_SRQT_XRC,
                                    .pd = host.device.pd.get(),
                                    .xrcd = domain.get(),
                                    .cq = host.cq.get()};
        srq = own(ibv_create_srq_ex(host.device.context.get(), &wanted), ibv_destroy_srq, "ibv_create_srq_ex");
        succeed(ibv_get_srq_num(srq.get(), &number), "ibv_get_srq_num");
    }

    static Owned<ibv_xrcd> open(const Host& host, FILE* file) {
        ibv_xrcd_init_attr wanted{IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
                                  file != nullptr ? fileno(file) : -1, O_CREAT};
        return own(ibv_open_xrcd(host.device.context.get(), &wanted), ibv_close_xrcd, "ibv_open_xrcd");
    }

    Owned<ibv_xrcd> domain;
    Owned<ibv_srq> srq{nullptr, nullptr};
    std::uint32_t number = 0;
};

class Xrc : public TwoMlx5Hosts {
protected:
    Owned<FILE> file = own(tmpfile(), fclose, "tmpfile");
    Host neighbour{"rnic1"};
    DomainMember first{b, file.get()};
    DomainMember second{neighbour, file.get()};
    Owned<ibv_qp> from = a.make_qp({.send_cq = a.cq.get(), .cap = {4, 0, 1}, .qp_type = IBV_QPT_XRC_SEND});
    Owned<ibv_qp> to =
        b.make_qp({.qp_type = IBV_QPT_XRC_RECV, .comp_mask = IBV_QP_INIT_ATTR_XRCD, .xrcd = first.domain.get()});

    void SetUp() override { join(from.get(), to.get()); }

    void send_to(const DomainMember& member, ibv_wc_status status = IBV_WC_SUCCESS,
                 ibv_send_wr request = {.opcode = IBV_WR_SEND}) {
        request.qp_type.xrc.remote_srqn = member.number;
        post_send(from.get(), a.sge(0, 3000), request);
        take(a.cq.get(), status);
    }
};

TEST_F(Xrc, OneConnectionReachesTheSrqsOfTwoContexts) {
    post_receive(ibv_post_srq_recv, first.srq.get(), b.sge(0, 3000), 1);
    post_receive(ibv_post_srq_recv, second.srq.get(), neighbour.sge(0, 3000), 2);
    send_to(second);
    send_to(first);
    EXPECT_EQ(take(b.cq.get()).wr_id, 1);
    EXPECT_EQ(take(neighbour.cq.get()).wr_id, 2);
    EXPECT_TRUE(arrived(0, 0, 3000));
    EXPECT_EQ(neighbour.memory, b.memory);
}

TEST_F(Xrc, AReceiveQpLastsWhileAnyContextHasItOpen) {
    ibv_qp_open_attr wanted{.comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
                            .qp_num = to->qp_num,
                            .xrcd = second.domain.get(),
                            .qp_type = IBV_QPT_XRC_RECV};
    // Left to the context: the provider of rdma-core 44 crashes when it destroys a QP that it has only opened.
    ASSERT_NE(ibv_open_qp(neighbour.device.context.get(), &wanted), nullptr);
    to.reset();
    post_receive(ibv_post_srq_recv, second.srq.get(), neighbour.sge(0, 3000));
    send_to(second);
    ++wanted.qp_num;
    EXPECT_EQ(ibv_open_qp(neighbour.device.context.get(), &wanted), nullptr);
}

TEST_F(Xrc, AKeyIsLookedUpInThePdOfTheSrq) {
    const ibv_send_wr write{.opcode = IBV_WR_RDMA_WRITE, .wr = {.rdma = {b.sge(0, 0).addr, b.region->rkey}}};
    send_to(first, IBV_WC_SUCCESS, write);
    send_to(second, IBV_WC_REM_ACCESS_ERR, write);
    EXPECT_TRUE(arrived(0, 0, 3000));
}

TEST_F(Xrc, AnSrqOfAnotherDomainIsOutOfReach) {
    const DomainMember stranger(b, nullptr);
    post_receive(ibv_post_srq_recv, stranger.srq.get(), b.sge(0, 3000));
    send_to(stranger, IBV_WC_REM_INV_REQ_ERR);
    EXPECT_EQ(ibv_close_xrcd(stranger.domain.get()), EBUSY);
}

} // namespace
} // namespace check
