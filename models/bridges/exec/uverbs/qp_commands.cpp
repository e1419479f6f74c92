#include <rnicsim/exec/uverbs/qp_commands.hpp>

#include <rnicsim/exec/uverbs/address_commands.hpp>
#include <rnicsim/exec/uverbs/limits.hpp>
#include <rnicsim/exec/uverbs/raw_commands.hpp>
#include <rnicsim/exec/uverbs/xrc_commands.hpp>

namespace rnicsim::exec {
namespace {

void check_capacity(const VerbsDevice& device, const ib_uverbs_ex_create_qp& input) {
    const Capabilities& limits = device.node.capabilities;
    require_within_limit(device, std::max(input.max_send_sge, input.max_recv_sge), limits.max_sges,
                         "the QP's SGE count", "sges");
    require_within_limit(device, std::max(input.max_send_wr, input.is_srq != 0 ? 0 : input.max_recv_wr),
                         limits.max_queue_requests, "the queue's size", "queue_requests");
    // An adapter without inline data grants none, whatever is asked.
    if (limits.max_inline_bytes != 0)
        require_within_limit(device, input.max_inline_data, limits.max_inline_bytes, "the inline size", "inline_bytes");
}

ib_uverbs_create_qp_resp make_qp(UserContext& context, Invocation& call, const ib_uverbs_ex_create_qp& input) {
    const QpType type{input.qp_type};
    if (is_xrc(type) || type == QpType::raw_packet) {
        context.require_feature(is_xrc(type) ? features::xrc : features::raw_packet);
    } else {
        require(type >= QpType::rc && type <= QpType::ud, EOPNOTSUPP);
    }
    if (type == QpType::xrc_receive) return make_xrc_receive_qp(context, input);
    const std::uint32_t receive_cq = type == QpType::xrc_send ? input.send_cq_handle : input.recv_cq_handle;
    context.objects().find(ObjectType::pd, input.pd_handle);
    check_capacity(context.device(), input);
    context.objects().find(ObjectType::cq, input.send_cq_handle);
    context.objects().find(ObjectType::cq, receive_cq);
    if (input.is_srq != 0) context.objects().find(ObjectType::srq, input.srq_handle);
    command::CreateQp command{.pd = PdHandle{input.pd_handle},
                              .send_cq = CqHandle{input.send_cq_handle},
                              .receive_cq = CqHandle{receive_cq},
                              .srq = input.is_srq != 0 ? SrqHandle{input.srq_handle} : no_srq,
                              .capacity = {input.max_send_wr, input.max_recv_wr, input.max_send_sge, input.max_recv_sge,
                                           input.max_inline_data},
                              .type = type,
                              .signal_all = input.sq_sig_all};
    const QpCapacity asked = command.capacity;
    context.provider().plan(command, *call.udata);
    const QpCapacity size = context.provider().granted(asked, command);
    const rnicsim::Reply reply =
        context.create(ObjectType::qp, command, call,
                       {.user_handle = input.user_handle, .capacity = size, .signal_all = input.sq_sig_all != 0});
    if (type == QpType::raw_packet)
        context.objects().find(ObjectType::qp, reply.handle).targets = FlowTargets{.qps = {QpHandle{reply.handle}}};
    return {reply.handle,   raw(reply.qp_number), size.send_requests, size.receive_requests,
            size.send_sges, size.receive_sges,    size.inline_bytes};
}

} // namespace

void create_qp(UserContext& context, Invocation& call) {
    const auto input = call.take<ib_uverbs_create_qp>();
    call.give(make_qp(context, call,
                      {input.user_handle, input.pd_handle, input.send_cq_handle, input.recv_cq_handle, input.srq_handle,
                       input.max_send_wr, input.max_recv_wr, input.max_send_sge, input.max_recv_sge,
                       input.max_inline_data, input.sq_sig_all, input.qp_type, input.is_srq}));
}

void create_qp_extended(UserContext& context, Invocation& call) {
    const auto input = call.take<ib_uverbs_ex_create_qp>();
    require((input.comp_mask & ~IB_UVERBS_CREATE_QP_MASK_IND_TABLE) == 0 && input.create_flags == 0, EOPNOTSUPP);
    call.give(ib_uverbs_ex_create_qp_resp{input.comp_mask != 0 ? make_rss_qp(context, call, input)
                                                               : make_qp(context, call, input),
                                          0, sizeof(ib_uverbs_ex_create_qp_resp)});
}

void modify_qp(UserContext& context, Invocation& call) {
    const auto input = call.take<ib_uverbs_modify_qp>();
    context.objects().find(ObjectType::qp, input.qp_handle);
    constexpr std::uint32_t low_24_bits = 0xffffff;
    context.execute(command::ModifyQp{.qp = QpHandle{input.qp_handle},
                                      .mask = input.attr_mask,
                                      .attributes = {.address = (input.attr_mask & qp_mask::address) != 0
                                                                    ? resolve_path(context, input.dest)
                                                                    : AddressVector{},
                                                     .access = input.qp_access_flags,
                                                     .qkey = input.qkey,
                                                     .receive_psn = input.rq_psn & low_24_bits,
                                                     .send_psn = input.sq_psn & low_24_bits,
                                                     .destination_qp = QpNumber{input.dest_qp_num},
                                                     .path_mtu = mtu_bytes(input.path_mtu),
                                                     .pkey_index = input.pkey_index,
                                                     .state = QpState{input.qp_state},
                                                     .current_state = QpState{input.cur_qp_state},
                                                     .port = input.port_num,
                                                     .timeout = input.timeout,
                                                     .retry_count = input.retry_cnt,
                                                     .rnr_retry = input.rnr_retry,
                                                     .min_rnr_timer = input.min_rnr_timer,
                                                     .max_reads_outgoing = input.max_rd_atomic,
                                                     .max_reads_incoming = input.max_dest_rd_atomic,
                                                     .notify_when_drained = input.en_sqd_async_notify,
                                                     .migration_state = MigrationState{input.path_mig_state}}});
}

void query_qp(UserContext& context, Invocation& call) {
    const auto input = call.take<ib_uverbs_query_qp>();
    const UserObject& object = context.objects().find(ObjectType::qp, input.qp_handle);
    const QpAttributes qp = context.execute(command::QueryQp{QpHandle{input.qp_handle}}).qp;
    const AddressVector& address = qp.address;
    ib_uverbs_query_qp_resp response{.dest = {.flow_label = address.flow_label,
                                              .sgid_index = address.source_gid_index,
                                              .hop_limit = address.hop_limit,
                                              .traffic_class = address.traffic_class,
                                              .sl = address.service_level,
                                              .static_rate = raw(address.static_rate),
                                              .is_global = 1,
                                              .port_num = qp.port},
                                     .max_send_wr = object.capacity.send_requests,
                                     .max_recv_wr = object.capacity.receive_requests,
                                     .max_send_sge = object.capacity.send_sges,
                                     .max_recv_sge = object.capacity.receive_sges,
                                     .max_inline_data = object.capacity.inline_bytes,
                                     .qkey = qp.qkey,
                                     .rq_psn = qp.receive_psn,
                                     .sq_psn = qp.send_psn,
                                     .dest_qp_num = raw(qp.destination_qp),
                                     .qp_access_flags = qp.access,
                                     .pkey_index = qp.pkey_index,
                                     .qp_state = raw(qp.state),
                                     .cur_qp_state = raw(qp.state),
                                     .path_mtu = mtu_code(qp.path_mtu),
                                     .path_mig_state = raw(qp.migration_state),
                                     .sq_draining = qp.draining,
                                     .max_rd_atomic = qp.max_reads_outgoing,
                                     .max_dest_rd_atomic = qp.max_reads_incoming,
                                     .min_rnr_timer = qp.min_rnr_timer,
                                     .port_num = qp.port,
                                     .timeout = qp.timeout,
                                     .retry_cnt = qp.retry_count,
                                     .rnr_retry = qp.rnr_retry,
                                     .sq_sig_all = static_cast<std::uint8_t>(object.signal_all)};
    std::ranges::copy(address.destination, response.dest.dgid);
    call.give(response);
}

void create_srq(UserContext& context, Invocation& call) {
    const auto input = call.take<ib_uverbs_create_srq>();
    context.objects().find(ObjectType::pd, input.pd_handle);
    command::CreateSrq command{.pd = PdHandle{input.pd_handle}, .attributes = {input.max_wr, input.max_sge}};
    context.provider().plan(command, *call.udata);
    const std::uint32_t srq = context.create(ObjectType::srq, command, call, {.user_handle = input.user_handle}).handle;
    call.give(ib_uverbs_create_srq_resp{srq, command.attributes.requests, command.attributes.sges});
}

void modify_srq(UserContext& context, Invocation& call) {
    const auto input = call.take<ib_uverbs_modify_srq>();
    context.objects().find(ObjectType::srq, input.srq_handle);
    context.execute(command::ModifySrq{SrqHandle{input.srq_handle}, input.attr_mask, input.srq_limit});
}

void query_srq(UserContext& context, Invocation& call) {
    const auto input = call.take<ib_uverbs_query_srq>();
    context.objects().find(ObjectType::srq, input.srq_handle);
    const SrqAttributes srq = context.execute(command::QuerySrq{SrqHandle{input.srq_handle}}).srq;
    call.give(ib_uverbs_query_srq_resp{srq.requests, srq.sges, srq.limit});
}

} // namespace rnicsim::exec
