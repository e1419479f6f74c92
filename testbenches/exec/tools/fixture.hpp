#pragma once

#include "../verbs_check/endpoint.hpp"

#include <gmock/gmock.h>

#include <array>
#include <cstdio>
#include <string>

namespace check {

/// What a shell command prints, which must succeed.
inline std::string output_of(const std::string& command) {
    FILE* pipe = popen(command.c_str(), "r"); // NOLINT(cert-env33-c)
    std::string output;
    for (int letter = 0; (letter = fgetc(pipe)) != EOF;) output += static_cast<char>(letter);
    EXPECT_EQ(pclose(pipe), 0) << command;
    return output;
}

/// One end of an RC connection, with a page to send from.
struct End {
    explicit End(const char* name) : device(name, 1) {}

    Owned<ibv_qp> make_qp(ibv_srq* srq = nullptr) const {
        ibv_qp_init_attr wanted{
            .send_cq = cq.get(), .recv_cq = cq.get(), .srq = srq, .cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_RC};
        return {ibv_create_qp(device.pd.get(), &wanted), ibv_destroy_qp};
    }

    void connect(const End& peer) const {
        ibv_qp_attr to{.qp_state = IBV_QPS_INIT,
                       .path_mtu = IBV_MTU_1024,
                       .rq_psn = 77,
                       .sq_psn = 77,
                       .dest_qp_num = peer.qp->qp_num,
                       .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
                       .ah_attr = {.grh = {.dgid = peer.device.gid, .sgid_index = 1, .hop_limit = 1},
                                   .is_global = 1,
                                   .port_num = 1},
                       .port_num = 1,
                       .timeout = 14};
        const auto move = [&](ibv_qp_state state, int mask) {
            to.qp_state = state;
            succeed(ibv_modify_qp(qp.get(), &to, IBV_QP_STATE | mask), "ibv_modify_qp");
        };
        move(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
        move(IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
                              IBV_QP_MIN_RNR_TIMER);
        move(IBV_QPS_RTS,
             IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC);
    }

    /// Sends the start of its page in an RDMA WRITE, and waits for the completion.
    void write_to(const void* address, std::uint32_t key, std::uint32_t length) const {
        ibv_sge from{reinterpret_cast<std::uintptr_t>(page.data()), length, mr->lkey};
        ibv_send_wr request{
            .sg_list = &from, .num_sge = 1, .opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED};
        request.wr.rdma = {reinterpret_cast<std::uintptr_t>(address), key};
        ibv_send_wr* refused = nullptr;
        succeed(ibv_post_send(qp.get(), &request, &refused), "ibv_post_send");
        ibv_wc completion{};
        while (ibv_poll_cq(cq.get(), 1, &completion) == 0) {
        }
        succeed(completion.status, "the WRITE");
    }

    Device device;
    std::array<std::uint8_t, 4096> page{};
    Owned<ibv_mr> mr = device.register_memory(page);
    Owned<ibv_cq> cq =
        own(ibv_create_cq(device.context.get(), 15, nullptr, nullptr, 0), ibv_destroy_cq, "ibv_create_cq");
    Owned<ibv_qp> qp = make_qp();
};

class Connected : public testing::Test {
protected:
    Connected() {
        a.connect(b);
        b.connect(a);
    }
    void send_packet() const { a.write_to(b.page.data(), b.mr->rkey, 64); }

    End a{"rnic0"};
    End b{"rnic1"};
};

} // namespace check
