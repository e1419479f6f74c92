/// The commands for contexts, queries, protection domains and memory.
#include <rnicsim/bridges/exec/verbs_file.hpp>

#include <rnicsim/abi/port_speed.hpp>

#include <rdma/ib_user_ioctl_verbs.h>

namespace rnicsim::exec {
namespace {

ib_uverbs_query_device_resp device_attributes(const Node& node) {
    const Capabilities& limits = node.capabilities;
    const auto if_offered = [&](std::uint32_t feature, std::uint32_t value) {
        return (limits.features & feature) != 0 ? value : 0;
    };
    constexpr std::uint32_t atomic_within_adapter = 1;
    return {.fw_ver = 1ULL << 32,
            .node_guid = big_endian(limits.node_guid),
            .sys_image_guid = big_endian(limits.node_guid),
            .max_mr_size = limits.max_mr_size,
            .page_size_cap = page_size,
            .vendor_id = node.vendor_id,
            .vendor_part_id = node.device_id,
            .max_qp = limits.max_qps,
            .max_qp_wr = limits.max_queue_requests,
            .device_cap_flags =
                IB_UVERBS_DEVICE_PORT_ACTIVE_EVENT | IB_UVERBS_DEVICE_RC_RNR_NAK_GEN | IB_UVERBS_DEVICE_SYS_IMAGE_GUID,
            .max_sge = limits.max_sges,
            .max_sge_rd = limits.max_sges,
            .max_cq = limits.max_cqs,
            .max_cqe = limits.max_cq_entries,
            .max_mr = limits.max_mrs,
            .max_pd = limits.max_pds,
            .max_qp_rd_atom = limits.max_reads,
            .max_res_rd_atom = limits.max_reads * limits.max_qps,
            .max_qp_init_rd_atom = limits.max_reads,
            .atomic_cap = if_offered(features::atomics, atomic_within_adapter),
            .max_ah = limits.max_address_handles,
            .max_srq = limits.max_srqs,
            .max_srq_wr = limits.max_queue_requests,
            .max_srq_sge = limits.max_sges,
            .max_pkeys = node.port.pkey_table_size,
            .phys_port_cnt = 1};
}

} // namespace

void VerbsFile::get_context(Invocation& call) {
    call.take<ib_uverbs_get_context>();
    command::CreateContext command;
    provider_->plan(command, *call.exchange);
    const auto first_page = device_.driver.allocate_doorbell_pages(command.pages);
    if (!first_page) throw Refusal{ENOMEM};
    command.first_page = *first_page;
    const rnicsim::Reply reply = device_.driver.execute(command);
    if (reply.error != Error::none) {
        device_.driver.free_doorbell_pages(command.first_page, command.pages);
        throw Refusal{static_cast<int>(reply.error)};
    }
    doorbells_ = command;
    context_ = ContextHandle{reply.handle};
    provider_->answer(command, reply, *call.exchange);
    call.give(ib_uverbs_get_context_resp{.num_comp_vectors = 1});
    call.attach(device_.files.open(events_), offsetof(ib_uverbs_get_context_resp, async_fd));
}

void VerbsFile::query_device(Invocation& call) {
    call.take<ib_uverbs_query_device>();
    call.give(device_attributes(device_.node));
}

void VerbsFile::query_device_extended(Invocation& call) {
    require(call.take<ib_uverbs_ex_query_device>().comp_mask == 0);
    const ib_uverbs_query_device_resp base = device_attributes(device_.node);
    call.give(ib_uverbs_ex_query_device_resp{.base = base,
                                             .response_length = offsetof(ib_uverbs_ex_query_device_resp, rss_caps),
                                             .device_cap_flags_ex = base.device_cap_flags});
}

void VerbsFile::query_port(Invocation& call) {
    require(call.take<ib_uverbs_query_port>().port_num == 1);
    const PortAttributes port = execute(command::QueryPort{}).port;
    enum : std::uint8_t { down = 1, active = 4, disabled = 3, link_up = 5, ethernet = 2 };
    const PortSpeed rate = port_speed_of(port.bits_per_second);
    const ib_uverbs_query_port_resp response{.port_cap_flags = IB_UVERBS_PCF_CM_SUP | IB_UVERBS_PCF_IP_BASED_GIDS,
                                             .max_msg_sz = port.max_message_bytes,
                                             .bad_pkey_cntr = port.bad_pkeys,
                                             .qkey_viol_cntr = port.bad_qkeys,
                                             .gid_tbl_len = port.gid_table_size,
                                             .pkey_tbl_len = port.pkey_table_size,
                                             .state = port.active != 0 ? active : down,
                                             .max_mtu = mtu_code(port.max_mtu),
                                             .active_mtu = mtu_code(port.active_mtu),
                                             .max_vl_num = 1,
                                             .active_width = rate.width,
                                             .active_speed = rate.speed,
                                             .phys_state = port.active != 0 ? link_up : disabled,
                                             .link_layer = ethernet,
                                             .flags = IB_UVERBS_QPF_GRH_REQUIRED};
    call.give(response);
}

void VerbsFile::allocate_pd(Invocation& call) {
    call.take<ib_uverbs_alloc_pd>();
    call.give(ib_uverbs_alloc_pd_resp{
        create(Kind::pd, command::CreatePd{context_.value_or(kernel_context)}, call, {}).handle});
}

void VerbsFile::register_memory(Invocation& call) {
    const auto input = call.take<ib_uverbs_reg_mr>();
    find(Kind::pd, input.pd_handle);
    const std::uint32_t access = input.access_flags & ~(IB_UVERBS_ACCESS_OPTIONAL_RANGE | IB_UVERBS_ACCESS_HUGETLB);
    require((access & IB_UVERBS_ACCESS_ON_DEMAND) == 0, EOPNOTSUPP);
    require((access & ~(rights::all | rights::zero_based)) == 0 && input.start % page_size == input.hca_va % page_size);
    require((access & (rights::remote_write | rights::remote_atomic)) == 0 || (access & rights::local_write) != 0);
    require(input.length <= device_.node.capabilities.max_mr_size);
    const bool writable = (access & (rights::local_write | rights::window_bind)) != 0;
    const command::CreateMr command{.directory = call.exchange->pin({{input.start, input.length}}, Use::data, writable),
                                    .address = input.hca_va,
                                    .length = input.length,
                                    .first_byte_offset = static_cast<std::uint32_t>(input.start % page_size),
                                    .pd = PdHandle{input.pd_handle},
                                    .access = access & rights::all};
    const rnicsim::Reply reply = create(Kind::mr, command, call, {});
    call.give(ib_uverbs_reg_mr_resp{reply.handle, raw(reply.local_key), raw(reply.remote_key)});
}

} // namespace rnicsim::exec
