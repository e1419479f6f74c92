#include <rnicsim/verbs/window_binder.hpp>

#include <rnicsim/verbs/errors.hpp>

#include <thread>

namespace rnicsim::verbs {
namespace {

constexpr std::string_view binding = "bind a window";

void connect_to_itself(ibv_qp* qp, const ibv_ah_attr& path) {
    ibv_qp_attr attributes{
        .path_mtu = IBV_MTU_256, .dest_qp_num = qp->qp_num, .ah_attr = path, .port_num = path.port_num};
    const auto move = [&](ibv_qp_state state, int mask) {
        attributes.qp_state = state;
        require_success(ibv_modify_qp(qp, &attributes, IBV_QP_STATE | mask), binding);
    };
    move(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
    move(IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
                          IBV_QP_MIN_RNR_TIMER);
    move(IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
}

void await_success(ibv_cq* cq) {
    const auto limit = bridges::RealClock::now() + 10s;
    ibv_wc completion{};
    while (ibv_poll_cq(cq, 1, &completion) <= 0) {
        if (bridges::RealClock::now() > limit) refuse_action(binding, ETIMEDOUT);
        std::this_thread::sleep_for(20us);
    }
    if (completion.status != IBV_WC_SUCCESS) refuse_action(binding, EIO);
}

} // namespace

void bind_window(const GidTable& gids, ibv_mw* window, const ibv_mw_bind_info& bytes, std::uint8_t lowest_byte) {
    constexpr int most_binds = 256;
    const Owned<ibv_cq, ibv_destroy_cq> cq(
        require_made(ibv_create_cq(window->context, most_binds, nullptr, nullptr, 0), binding));
    ibv_qp_init_attr wanted{
        .send_cq = cq.get(), .recv_cq = cq.get(), .cap = {most_binds, 1, 1, 1}, .qp_type = IBV_QPT_RC};
    const Owned<ibv_qp, ibv_destroy_qp> qp(require_made(ibv_create_qp(window->pd, &wanted), binding));
    connect_to_itself(qp.get(), gids.loopback_path());

    // Each bind adds one to the lowest byte, and an empty one opens nothing.
    for (bool is_last = false; !is_last;) {
        is_last = (ibv_inc_rkey(window->rkey) & 0xff) == lowest_byte;
        ibv_mw_bind request{.send_flags = is_last ? unsigned{IBV_SEND_SIGNALED} : 0U, .bind_info = bytes};
        if (!is_last) request.bind_info.length = 0;
        require_success(ibv_bind_mw(qp.get(), window, &request), binding);
    }
    await_success(cq.get());
}

} // namespace rnicsim::verbs
