/// Short forms of the verbs, for programs that use the mlx5 provider.
#pragma once

#include "../verbs_check/endpoint.hpp"

#include <infiniband/mlx5dv.h>

#include <chrono>
#include <functional>
#include <numeric>
#include <optional>
#include <utility>

namespace check {

/// A device with a CQ and registered memory, which counts from 1 on rnic0 and is zero on rnic1.
struct Host {
    explicit Host(const std::string& name) : device(name, 1) {
        if (name == "rnic0") std::iota(memory.begin(), memory.end(), 1);
    }

    ibv_sge sge(std::size_t offset, std::uint32_t length) const {
        return {reinterpret_cast<std::uintptr_t>(&memory[offset]), length, region->lkey};
    }
    Owned<ibv_qp> make_qp(ibv_qp_init_attr_ex attributes) const {
        attributes.pd = device.pd.get();
        attributes.comp_mask |= IBV_QP_INIT_ATTR_PD;
        return own(ibv_create_qp_ex(device.context.get(), &attributes), ibv_destroy_qp, "ibv_create_qp_ex");
    }
    Owned<ibv_qp> make_qp(ibv_qp_type type, ibv_srq* srq = nullptr) const {
        return make_qp({.send_cq = cq.get(), .recv_cq = cq.get(), .srq = srq, .cap = {16, 16, 1, 1}, .qp_type = type});
    }
    Owned<ibv_cq> make_cq() const {
        return own(ibv_create_cq(device.context.get(), 64, nullptr, nullptr, 0), ibv_destroy_cq, "ibv_create_cq");
    }

    Device device;
    std::vector<std::uint8_t> memory = std::vector<std::uint8_t>(16384);
    Owned<ibv_mr> region = device.register_memory(memory);
    Owned<ibv_cq> cq = make_cq();
};

template <typename Direct, typename Object>
Direct open_directly(Object* object) {
    Direct direct{};
    mlx5dv_obj request{};
    if constexpr (std::is_same_v<Object, ibv_qp>) {
        request.qp = {object, &direct};
    } else {
        request.cq = {object, &direct};
    }
    succeed(mlx5dv_init_obj(&request, request.qp.in != nullptr ? MLX5DV_OBJ_QP : MLX5DV_OBJ_CQ), "mlx5dv_init_obj");
    return direct;
}

using Change = std::function<void(ibv_qp_attr&)>;

/// Takes a reliable QP from RESET to RTS.
inline void connect(ibv_qp* qp, const Host& peer, std::uint32_t peer_qp, const Change& change = {}) {
    ibv_qp_attr to{
        .qp_state = IBV_QPS_INIT,
        .path_mtu = IBV_MTU_1024,
        .dest_qp_num = peer_qp,
        .qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ,
        .ah_attr = {.grh = {.dgid = peer.device.gid, .sgid_index = 1, .hop_limit = 1}, .is_global = 1, .port_num = 1},
        .max_rd_atomic = 1,
        .max_dest_rd_atomic = 1,
        .min_rnr_timer = 1,
        .port_num = 1,
        .timeout = 14,
        .retry_cnt = 7,
        .rnr_retry = 7};
    if (change) change(to);
    succeed(ibv_modify_qp(qp, &to, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS), "to INIT");
    to.qp_state = IBV_QPS_RTR;
    succeed(ibv_modify_qp(qp, &to,
                          IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                              IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER),
            "to RTR");
    to.qp_state = IBV_QPS_RTS;
    succeed(ibv_modify_qp(qp, &to,
                          IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                              IBV_QP_MAX_QP_RD_ATOMIC),
            "to RTS");
}

/// Gives up after `patience` of simulated time.
inline std::optional<ibv_wc> poll(ibv_cq* cq, std::chrono::microseconds patience = std::chrono::milliseconds(2)) {
    const auto deadline = std::chrono::steady_clock::now() + patience;
    for (ibv_wc completion{}; std::chrono::steady_clock::now() < deadline;) {
        if (ibv_poll_cq(cq, 1, &completion) == 1) return completion;
    }
    return std::nullopt;
}

inline ibv_wc take(ibv_cq* cq, ibv_wc_status status = IBV_WC_SUCCESS) {
    const ibv_wc completion = poll(cq).value_or(ibv_wc{.status = IBV_WC_RESP_TIMEOUT_ERR});
    expect(completion.status == status, ibv_wc_status_str(completion.status));
    return completion;
}

inline void post_send(ibv_qp* qp, ibv_sge sge, ibv_send_wr request = {.opcode = IBV_WR_SEND}) {
    ibv_send_wr* refused = nullptr;
    request.sg_list = &sge;
    request.num_sge = 1;
    request.send_flags |= IBV_SEND_SIGNALED;
    succeed(ibv_post_send(qp, &request, &refused), "ibv_post_send");
}

template <typename Queue>
void post_receive(int (*post)(Queue*, ibv_recv_wr*, ibv_recv_wr**), Queue* queue, ibv_sge sge, std::uint64_t id = 0) {
    ibv_recv_wr request{.wr_id = id, .sg_list = &sge, .num_sge = 1};
    ibv_recv_wr* refused = nullptr;
    succeed(post(queue, &request, &refused), "posting a receive");
}

} // namespace check
