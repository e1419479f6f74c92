#include <rnicsim/exec/uverbs/device_commands.hpp>

#include <rnicsim/exec/uverbs/device_attributes.hpp>
#include <rnicsim/exec/uverbs/raw_commands.hpp>

#include <rdma/ib_user_ioctl_verbs.h>

namespace rnicsim::exec {
namespace {

ib_uverbs_query_device_resp device_attributes(const Node& node, const Provider& provider) {
    const Capabilities& limits = node.capabilities;
    const auto if_offered = [&](std::uint32_t feature, std::uint32_t value) {
        return (limits.features & feature) != 0 ? value : 0;
    };
    constexpr std::uint32_t atomic_within_adapter = 1;
    ib_uverbs_query_device_resp attributes{
        .fw_ver = firmware_version,
        .node_guid = big_endian(limits.node_guid),
        .sys_image_guid = big_endian(limits.node_guid),
        .max_mr_size = limits.max_mr_size,
        .page_size_cap = page_size,
        .vendor_id = node.vendor_id,
        .vendor_part_id = node.device_id,
        .max_qp = limits.max_qps,
        .max_qp_wr = limits.max_queue_requests,
        .device_cap_flags = device_flags_of(node),
        .max_sge = limits.max_sges,
        .max_sge_rd = limits.max_sges,
        .max_cq = limits.max_cqs,
        .max_cqe = limits.max_cq_entries - provider.spare_cq_slots(),
        .max_mr = limits.max_mrs,
        .max_pd = limits.max_pds,
        .max_qp_rd_atom = limits.max_reads,
        .max_res_rd_atom = limits.max_reads * limits.max_qps,
        .max_qp_init_rd_atom = limits.max_reads,
        .atomic_cap = if_offered(features::atomics, atomic_within_adapter),
        .max_mw = if_offered(features::windows, limits.max_windows),
        .max_mcast_grp = if_offered(features::multicast, limits.max_multicast_groups),
        .max_mcast_qp_attach = if_offered(features::multicast, limits.max_group_members),
        .max_total_mcast_qp_attach =
            if_offered(features::multicast, limits.max_multicast_groups * limits.max_group_members),
        .max_ah = limits.max_address_handles,
        .max_srq = limits.max_srqs,
        .max_srq_wr = limits.max_queue_requests,
        .max_srq_sge = limits.max_sges,
        .max_pkeys = node.port.pkey_table_size,
        .phys_port_cnt = 1};
    provider.describe(attributes);
    return attributes;
}

} // namespace

void get_context(UserContext& context, Invocation& call) {
    call.take<ib_uverbs_get_context>();
    context.open(*call.udata);
    call.give(ib_uverbs_get_context_resp{.num_comp_vectors = 1});
    call.attach(context.device().files.open(context.async_events(), call.process),
                offsetof(ib_uverbs_get_context_resp, async_fd));
}

void query_device(UserContext& context, Invocation& call) {
    call.take<ib_uverbs_query_device>();
    call.give(device_attributes(context.device().node, context.provider()));
}

void query_device_extended(UserContext& context, Invocation& call) {
    require(call.take<ib_uverbs_ex_query_device>().comp_mask == 0);
    const ib_uverbs_query_device_resp base = device_attributes(context.device().node, context.provider());
    ib_uverbs_ex_query_device_resp response{.base = base,
                                            .response_length = offsetof(ib_uverbs_ex_query_device_resp, tm_caps),
                                            .device_cap_flags_ex = base.device_cap_flags};
    if ((context.device().node.capabilities.features & features::raw_packet) != 0) {
        response.rss_caps = {1U << raw(QpType::raw_packet), most_indirection_tables, FlowTargets::most_qps};
        response.max_wq_type_rq = base.max_qp;
    }
    context.provider().describe_extended(response, *call.udata);
    call.give(response);
}

void query_port(UserContext& context, Invocation& call) {
    require(call.take<ib_uverbs_query_port>().port_num == 1);
    call.give(port_attributes_of(context.device().node, context.execute(command::QueryPort{}).port));
}

void allocate_pd(UserContext& context, Invocation& call) {
    call.take<ib_uverbs_alloc_pd>();
    call.give(
        ib_uverbs_alloc_pd_resp{context.create(ObjectType::pd, command::CreatePd{context.handle()}, call, {}).handle});
}

} // namespace rnicsim::exec
