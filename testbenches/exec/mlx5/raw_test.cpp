/// Raw packet QPs, flow rules and receive-side scaling.
#include "fixture.hpp"

#include <cstring>

#include <arpa/inet.h>

namespace check {
namespace {

class RawPackets : public TwoMlx5Hosts {
protected:
    static constexpr std::uint32_t frame_size = 200;
    Owned<ibv_qp> sender = started(a.make_qp(IBV_QPT_RAW_PACKET));

    static Owned<ibv_qp> started(Owned<ibv_qp> qp) {
        for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
            ibv_qp_attr to{.qp_state = state, .port_num = 1};
            succeed(ibv_modify_qp(qp.get(), &to, IBV_QP_STATE | (state == IBV_QPS_INIT ? IBV_QP_PORT : 0)),
                    "ibv_modify_qp");
        }
        return qp;
    }

    /// Port 0 matches all of TCP.
    static Owned<ibv_flow> steer_tcp(ibv_qp* qp, std::uint16_t port, std::uint16_t priority = 0) {
        struct {
            ibv_flow_attr flow;
            ibv_flow_spec_tcp_udp tcp;
        } rule{
            {.size = sizeof rule, .priority = priority, .num_of_specs = 1, .port = 1},
            {IBV_FLOW_SPEC_TCP, sizeof rule.tcp, {htons(port)}, {static_cast<std::uint16_t>(port != 0 ? 0xffff : 0)}}};
        return own(ibv_create_flow(qp, &rule.flow), ibv_destroy_flow, "ibv_create_flow");
    }

    void send_tcp(const char* source, std::uint16_t source_port, const char* destination, std::uint16_t port) {
        const std::array<std::uint8_t, 24> start{0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 2, 0, 0, 0, 0,  9,
                                                 8,    0,    0x45, 0,    0,    186,  0, 0, 0, 0, 64, IPPROTO_TCP};
        std::ranges::copy(start, a.memory.begin());
        inet_pton(AF_INET, source, &a.memory[26]);
        inet_pton(AF_INET, destination, &a.memory[30]);
        const std::array ports{htons(source_port), htons(port)};
        std::memcpy(&a.memory[34], ports.data(), sizeof ports);
        post_send(sender.get(), a.sge(0, frame_size));
        take(a.cq.get());
    }
    void send_to_port(std::uint16_t port) { send_tcp("192.0.2.1", 1, "192.0.2.2", port); }
};

TEST_F(RawPackets, TheMatchingRuleWithTheLowestPriorityNumberTakesAFrame) {
    const auto web = started(b.make_qp(IBV_QPT_RAW_PACKET));
    const auto rest = started(b.make_qp(IBV_QPT_RAW_PACKET));
    for (ibv_qp* qp : {web.get(), rest.get(), rest.get()}) post_receive(ibv_post_recv, qp, b.sge(0, frame_size));
    auto to_rest = steer_tcp(rest.get(), 0, 5);
    const auto to_web = steer_tcp(web.get(), 80, 1);
    send_to_port(80);
    EXPECT_EQ(take(b.cq.get()).qp_num, web->qp_num);
    EXPECT_TRUE(arrived(0, 0, frame_size));
    send_to_port(81);
    EXPECT_EQ(take(b.cq.get()).qp_num, rest->qp_num);
    EXPECT_EQ(ibv_destroy_qp(rest.get()), EBUSY);
    to_rest.reset();
    send_to_port(81);
    EXPECT_FALSE(poll(b.cq.get(), std::chrono::microseconds(50)));
}

// The key, the flows and their hashes are from Microsoft's "Verifying the RSS Hash Calculation".
TEST_F(RawPackets, TheToeplitzHashPicksTheWorkQueue) {
    std::array<std::uint8_t, 40> key{0x6d, 0x5a, 0x56, 0xda, 0x25, 0x5b, 0x0e, 0xc2, 0x41, 0x67, 0x25, 0x3d, 0x43, 0xa3,
                                     0x8f, 0xb0, 0xd0, 0xca, 0x2b, 0xcb, 0xae, 0x7b, 0x30, 0xb4, 0x77, 0xcb, 0x2d, 0xa3,
                                     0x80, 0x30, 0xf2, 0x0c, 0x6a, 0x42, 0xb7, 0x3b, 0xbe, 0xac, 0x01, 0xfa};
    ibv_context* context = b.device.context.get();
    std::vector<Owned<ibv_wq>> queues;
    std::array<ibv_wq*, 16> entries{};
    for (std::uint64_t i = 0; i < entries.size(); ++i) {
        ibv_wq_init_attr wanted{
            .wq_type = IBV_WQT_RQ, .max_wr = 4, .max_sge = 1, .pd = b.device.pd.get(), .cq = b.cq.get()};
        entries[i] = queues.emplace_back(own(ibv_create_wq(context, &wanted), ibv_destroy_wq, "ibv_create_wq")).get();
        ibv_wq_attr ready{.attr_mask = IBV_WQ_ATTR_STATE, .wq_state = IBV_WQS_RDY};
        succeed(ibv_modify_wq(entries[i], &ready), "ibv_modify_wq");
        post_receive(ibv_post_wq_recv, entries[i], b.sge(0, frame_size), i);
    }
    ibv_rwq_ind_table_init_attr wanted{.log_ind_tbl_size = 4, .ind_tbl = entries.data()};
    const auto table = own(ibv_create_rwq_ind_table(context, &wanted), ibv_destroy_rwq_ind_table, "the table");
    const auto qp = b.make_qp({.qp_type = IBV_QPT_RAW_PACKET,
                               .comp_mask = IBV_QP_INIT_ATTR_IND_TABLE | IBV_QP_INIT_ATTR_RX_HASH,
                               .rwq_ind_tbl = table.get(),
                               .rx_hash_conf = {IBV_RX_HASH_FUNC_TOEPLITZ, 40, key.data(),
                                                IBV_RX_HASH_SRC_IPV4 | IBV_RX_HASH_DST_IPV4 | IBV_RX_HASH_SRC_PORT_TCP |
                                                    IBV_RX_HASH_DST_PORT_TCP}});
    const auto rule = steer_tcp(qp.get(), 0);

    send_tcp("66.9.149.187", 2794, "161.142.100.80", 1766);
    EXPECT_EQ(take(b.cq.get()).wr_id, 0x51ccc178 % 16);
    send_tcp("199.92.111.2", 14230, "65.69.140.83", 4739);
    EXPECT_EQ(take(b.cq.get()).wr_id, 0xc626b0ea % 16);
    send_tcp("38.27.205.30", 48228, "209.142.163.6", 2217);
    EXPECT_EQ(take(b.cq.get()).wr_id, 0xafc7327f % 16);
    EXPECT_TRUE(arrived(0, 0, frame_size));
    EXPECT_EQ(ibv_destroy_wq(entries[0]), EBUSY);
}

} // namespace
} // namespace check
