/// What the `rdma` tool shows of this process's objects.
#include "fixture.hpp"

#include <rdma/rdma_cma.h>
#include <unistd.h>

namespace check {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

std::string text(std::uint64_t number) { return std::to_string(number); }
std::string owner() { return " pid " + text(getpid()) + " comm tools_inside"; }

/// Without the kernel's own.
std::string shown(const std::string& arguments) {
    return output_of("rdma resource show " + arguments + " pid " + text(getpid()));
}

using Shown = Connected;

TEST_F(Shown, AQpHasItsPeerItsStateAndItsSequenceNumbers) {
    send_packet();
    EXPECT_THAT(shown("qp link rnic0/1"),
                HasSubstr("link rnic0/1 lqpn " + text(a.qp->qp_num) + " rqpn " + text(b.qp->qp_num) +
                          " type RC state RTS rq-psn 77 sq-psn 78 path-mig-state MIGRATED pdn " +
                          text(a.device.pd->handle) + owner()));
    EXPECT_THAT(shown("qp link rnic1/1 lqpn " + text(b.qp->qp_num)), HasSubstr("rq-psn 78 sq-psn 77"));
    const auto fresh = a.make_qp();
    EXPECT_THAT(shown("qp"), ContainsRegex("link rnic0/- lqpn " + text(fresh->qp_num) + " .*state RESET"));
}

TEST_F(Shown, CqsRegionsDomainsAndContextsHaveTheirSizesAndUsers) {
    EXPECT_THAT(shown("cq dev rnic0"), ContainsRegex("cqn " + text(a.cq->handle) + " cqe [0-9]+ users 2 .*" + owner()));
    EXPECT_THAT(shown("mr dev rnic0"),
                HasSubstr("mrn " + text(a.mr->handle) + " mrlen 4096 pdn " + text(a.device.pd->handle) + owner()));
    EXPECT_THAT(shown("pd dev rnic0"),
                ContainsRegex("pdn " + text(a.device.pd->handle) + " users 2 ctxn [0-9]+" + owner()));
    EXPECT_THAT(shown("ctx dev rnic1"), ContainsRegex("^dev rnic1 ctxn [0-9]+" + owner()));
    a.qp.reset();
    EXPECT_THAT(output_of("rdma resource show cq dev rnic0 cqn " + text(a.cq->handle)), HasSubstr(" users 0 "));
}

TEST_F(Shown, AnSrqHasItsQps) {
    if (a.device.attributes.max_srq == 0) GTEST_SKIP();
    ibv_srq_init_attr wanted{.attr = {4, 1}};
    const auto srq = own(ibv_create_srq(a.device.pd.get(), &wanted), ibv_destroy_srq, "ibv_create_srq");
    const auto first = a.make_qp(srq.get());
    const auto second = a.make_qp(srq.get());
    EXPECT_THAT(shown("srq"), ContainsRegex("srqn " + text(srq->handle) + " type BASIC lqpn [0-9]+[-,][0-9]+ pdn"));
}

TEST_F(Shown, TheSummaryCountsObjectsAsTheyComeAndGo) {
    const auto regions = [] { return output_of("rdma resource show rnic1 | grep -o ' mr [0-9]*' | cut -c5-"); };
    const long before = std::stol(regions());
    b.mr.reset();
    EXPECT_EQ(std::stol(regions()), before - 1);
    EXPECT_THAT(output_of("rdma resource"),
                ContainsRegex("1: rnic1: pd [0-9]+ cq [0-9]+ qp [0-9]+ cm_id 0 mr [0-9]+ ctx 1 srq 0"));
}

TEST_F(Shown, AListThatOverflowsTheSocketComesWhole) {
    constexpr int count = 12000;
    std::vector<Owned<ibv_pd>> pds;
    pds.reserve(count);
    for (int i = 1; i < count; ++i)
        pds.push_back(own(ibv_alloc_pd(a.device.context.get()), ibv_dealloc_pd, "ibv_alloc_pd"));
    EXPECT_EQ(std::ranges::count(shown("pd dev rnic0"), '\n'), count);
    while (!pds.empty()) pds.pop_back();
}

TEST(Listener, OnTheWildcardAddressIsShownOnEachAdapter) {
    rdma_event_channel* channel = rdma_create_event_channel();
    rdma_cm_id* id = nullptr;
    ASSERT_EQ(rdma_create_id(channel, &id, nullptr, RDMA_PS_TCP), 0);
    sockaddr_in address{.sin_family = AF_INET, .sin_port = htobe16(7471)};
    ASSERT_EQ(rdma_bind_addr(id, reinterpret_cast<sockaddr*>(&address)), 0);
    ASSERT_EQ(rdma_listen(id, 1), 0);
    const std::string ids = shown("cm_id");
    for (const std::string link : {"rnic0/-", "rnic1/-"})
        EXPECT_THAT(ids,
                    ContainsRegex(link + " cm-idn [0-9]+ state LISTEN ps TCP" + owner() + " src-addr 0.0.0.0:7471"));
    rdma_destroy_id(id);
    rdma_destroy_event_channel(channel);
    EXPECT_EQ(shown("cm_id"), "");
}

} // namespace
} // namespace check
