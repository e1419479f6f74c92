#include <rnicsim/exec/uverbs/dispatch.hpp>

#include <rnicsim/exec/uverbs/address_commands.hpp>
#include <rnicsim/exec/uverbs/cq_commands.hpp>
#include <rnicsim/exec/uverbs/device_commands.hpp>
#include <rnicsim/exec/uverbs/memory_commands.hpp>
#include <rnicsim/exec/uverbs/qp_commands.hpp>
#include <rnicsim/exec/uverbs/raw_commands.hpp>
#include <rnicsim/exec/uverbs/xrc_commands.hpp>

namespace rnicsim::exec {
namespace {

void dispatch_extended(UserContext& context, Invocation& call) {
    switch (call.code ^ IB_USER_VERBS_CMD_FLAG_EXTENDED) {
    case IB_USER_VERBS_EX_CMD_QUERY_DEVICE: return query_device_extended(context, call);
    case IB_USER_VERBS_EX_CMD_CREATE_CQ: return create_cq_extended(context, call);
    case IB_USER_VERBS_EX_CMD_CREATE_QP: return create_qp_extended(context, call);
    case IB_USER_VERBS_EX_CMD_CREATE_FLOW: return create_flow(context, call);
    case IB_USER_VERBS_EX_CMD_DESTROY_FLOW:
        context.destroy(ObjectType::flow, call.take<ib_uverbs_destroy_flow>().flow_handle);
        return;
    case IB_USER_VERBS_EX_CMD_CREATE_WQ: return create_work_queue(context, call);
    case IB_USER_VERBS_EX_CMD_MODIFY_WQ: return modify_work_queue(context, call);
    case IB_USER_VERBS_EX_CMD_DESTROY_WQ:
        return call.give(ib_uverbs_ex_destroy_wq_resp{
            0, sizeof(ib_uverbs_ex_destroy_wq_resp),
            context.destroy(ObjectType::work_queue, call.take<ib_uverbs_ex_destroy_wq>().wq_handle).events});
    case IB_USER_VERBS_EX_CMD_CREATE_RWQ_IND_TBL: return create_indirection_table(context, call);
    case IB_USER_VERBS_EX_CMD_DESTROY_RWQ_IND_TBL:
        context.destroy(ObjectType::indirection_table, call.take<ib_uverbs_ex_destroy_rwq_ind_table>().ind_tbl_handle);
        return;
    default: throw Refusal{EOPNOTSUPP};
    }
}

} // namespace

void dispatch_command(UserContext& context, Invocation& call) {
    require(context.is_open() != (call.code == IB_USER_VERBS_CMD_GET_CONTEXT));
    switch (call.code) {
    case IB_USER_VERBS_CMD_GET_CONTEXT: return get_context(context, call);
    case IB_USER_VERBS_CMD_QUERY_DEVICE: return query_device(context, call);
    case IB_USER_VERBS_CMD_QUERY_PORT: return query_port(context, call);
    case IB_USER_VERBS_CMD_ALLOC_PD: return allocate_pd(context, call);
    case IB_USER_VERBS_CMD_DEALLOC_PD:
        context.destroy(ObjectType::pd, call.take<ib_uverbs_dealloc_pd>().pd_handle);
        return;
    case IB_USER_VERBS_CMD_REG_MR: return register_memory(context, call);
    case IB_USER_VERBS_CMD_DEREG_MR: context.destroy(ObjectType::mr, call.take<ib_uverbs_dereg_mr>().mr_handle); return;
    case IB_USER_VERBS_CMD_REREG_MR: return reregister_memory(context, call);
    case IB_USER_VERBS_CMD_ALLOC_MW: return allocate_window(context, call);
    case IB_USER_VERBS_CMD_DEALLOC_MW:
        context.destroy(ObjectType::window, call.take<ib_uverbs_dealloc_mw>().mw_handle);
        return;
    case IB_USER_VERBS_CMD_CREATE_AH: return create_address(context, call);
    case IB_USER_VERBS_CMD_DESTROY_AH:
        context.destroy(ObjectType::address, call.take<ib_uverbs_destroy_ah>().ah_handle);
        return;
    case IB_USER_VERBS_CMD_ATTACH_MCAST: return attach_multicast(context, call);
    case IB_USER_VERBS_CMD_DETACH_MCAST: return detach_multicast(context, call);
    case IB_USER_VERBS_CMD_RESIZE_CQ: return resize_cq(context, call);
    case IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL: return create_channel(context, call);
    case IB_USER_VERBS_CMD_CREATE_CQ: return create_cq(context, call);
    case IB_USER_VERBS_CMD_DESTROY_CQ: return destroy_cq(context, call);
    case IB_USER_VERBS_CMD_CREATE_SRQ: return create_srq(context, call);
    case IB_USER_VERBS_CMD_MODIFY_SRQ: return modify_srq(context, call);
    case IB_USER_VERBS_CMD_QUERY_SRQ: return query_srq(context, call);
    case IB_USER_VERBS_CMD_DESTROY_SRQ:
        return call.give(ib_uverbs_destroy_srq_resp{
            context.destroy(ObjectType::srq, call.take<ib_uverbs_destroy_srq>().srq_handle).events});
    case IB_USER_VERBS_CMD_CREATE_QP: return create_qp(context, call);
    case IB_USER_VERBS_CMD_MODIFY_QP: return modify_qp(context, call);
    case IB_USER_VERBS_CMD_QUERY_QP: return query_qp(context, call);
    case IB_USER_VERBS_CMD_DESTROY_QP:
        return call.give(ib_uverbs_destroy_qp_resp{
            context.destroy(ObjectType::qp, call.take<ib_uverbs_destroy_qp>().qp_handle).events});
    case IB_USER_VERBS_CMD_OPEN_XRCD: return open_xrc_domain(context, call);
    case IB_USER_VERBS_CMD_CLOSE_XRCD:
        context.destroy(ObjectType::xrc_domain, call.take<ib_uverbs_close_xrcd>().xrcd_handle);
        return;
    case IB_USER_VERBS_CMD_CREATE_XSRQ: return create_xrc_srq(context, call);
    case IB_USER_VERBS_CMD_OPEN_QP: return open_qp(context, call);
    default: return dispatch_extended(context, call);
    }
}

} // namespace rnicsim::exec
