#include <rnicsim/exec/uverbs/raw_commands.hpp>

#include <rdma/ib_user_ioctl_verbs.h>

namespace rnicsim::exec {
namespace {

// enum ibv_flow_attr_type, ibv_flow_spec_type and ibv_wq_state.
enum FlowType : std::uint8_t { flow_normal, flow_all_default, flow_multicast_default };
enum SpecType : std::uint8_t {
    spec_ethernet = 0x20,
    spec_ipv4 = 0x30,
    spec_ipv6,
    spec_ipv4_extended,
    spec_tcp = 0x40,
    spec_udp
};
constexpr std::array work_queue_states{QpState::reset, QpState::rtr, QpState::error};

void take_filter(const ib_uverbs_flow_eth_filter& filter, FlowFields& fields) {
    fields.destination_mac = std::to_array(filter.dst_mac);
    fields.source_mac = std::to_array(filter.src_mac);
    fields.ether_type = filter.ether_type;
    fields.vlan_tag = filter.vlan_tag;
}

void take_filter(const ib_uverbs_flow_ipv4_filter& filter, FlowFields& fields) {
    store(fields.source.data(), filter.src_ip);
    store(fields.destination.data(), filter.dst_ip);
    fields.protocol |= filter.proto;
    fields.traffic_class = filter.tos;
    fields.hop_limit = filter.ttl;
}

void take_filter(const ib_uverbs_flow_ipv6_filter& filter, FlowFields& fields) {
    fields.source = std::to_array(filter.src_ip);
    fields.destination = std::to_array(filter.dst_ip);
    fields.flow_label = filter.flow_label;
    fields.protocol |= filter.next_hdr;
    fields.traffic_class = filter.traffic_class;
    fields.hop_limit = filter.hop_limit;
}

void take_filter(const ib_uverbs_flow_tcp_udp_filter& filter, FlowFields& fields) {
    fields.source_port = filter.src_port;
    fields.destination_port = filter.dst_port;
}

/// A specification's body is a value and a mask, each of which may end before its last fields. Returns the mask.
template <typename Filter>
Filter take_filters(ConstBytes body, FlowRule& rule) {
    const std::size_t size = body.size() / 2;
    require(size <= sizeof(Filter), EOPNOTSUPP);
    Filter value{};
    Filter mask{};
    std::ranges::copy(body.first(size), writable_bytes_of(value).begin());
    std::ranges::copy(body.last(size), writable_bytes_of(mask).begin());
    take_filter(value, rule.value);
    take_filter(mask, rule.mask);
    return mask;
}

void take_specification(std::uint32_t type, ConstBytes body, FlowRule& rule) {
    const auto demand = [&rule](std::uint8_t FlowFields::*field, std::uint8_t value) {
        rule.value.*field = value;
        rule.mask.*field = 0xff;
    };
    switch (type) {
    case spec_ethernet: take_filters<ib_uverbs_flow_eth_filter>(body, rule); return;
    case spec_ipv4:
    case spec_ipv4_extended:
        require(take_filters<ib_uverbs_flow_ipv4_filter>(body, rule).flags == 0, EOPNOTSUPP);
        return demand(&FlowFields::ip_version, 4);
    case spec_ipv6: take_filters<ib_uverbs_flow_ipv6_filter>(body, rule); return demand(&FlowFields::ip_version, 6);
    case spec_tcp:
    case spec_udp:
        take_filters<ib_uverbs_flow_tcp_udp_filter>(body, rule);
        return demand(&FlowFields::protocol, type == spec_tcp ? 6 : 17);
    default: throw Refusal{EOPNOTSUPP};
    }
}

FlowRule rule_from(const ib_uverbs_flow_attr& attributes, ConstBytes specifications) {
    constexpr std::uint32_t last_priority = 1U << 17;
    require(attributes.type <= flow_multicast_default && attributes.flags == 0, EOPNOTSUPP);
    FlowRule rule{.priority = attributes.type == flow_normal ? attributes.priority : last_priority - attributes.type};
    if (attributes.type == flow_multicast_default) rule.value.destination_mac[0] = rule.mask.destination_mac[0] = 1;
    for (unsigned i = 0; i < attributes.num_of_specs; ++i) {
        constexpr std::size_t header_size = sizeof(ib_uverbs_flow_spec_hdr);
        require(specifications.size() >= header_size);
        const auto size = load<std::uint16_t>(&specifications[offsetof(ib_uverbs_flow_spec_hdr, size)]);
        require(size >= header_size && size <= specifications.size());
        take_specification(load<std::uint32_t>(specifications.data()), specifications.first(size).subspan(header_size),
                           rule);
        specifications = specifications.subspan(size);
    }
    return rule;
}

} // namespace

void create_flow(UserContext& context, Invocation& call) {
    context.require_feature(features::raw_packet);
    constexpr std::size_t start = offsetof(ib_uverbs_create_flow, flow_attr);
    const std::uint32_t handle = call.take<std::array<std::uint32_t, 2>>()[1];
    const ConstBytes input = call.udata->common.subspan(start);
    ib_uverbs_flow_attr attributes{};
    require(input.size() >= sizeof attributes);
    std::memcpy(&attributes, input.data(), sizeof attributes);
    const UserObject& qp = context.objects().find(ObjectType::qp, handle);
    if (!qp.targets) throw Refusal{EOPNOTSUPP};
    command::CreateFlow command{rule_from(attributes, input.subspan(sizeof attributes))};
    command.rule.targets = *qp.targets;
    call.give(ib_uverbs_create_flow_resp{
        0, context.create(ObjectType::flow, command, call, {.uses = {{ObjectType::qp, handle}}}).handle});
}

void create_work_queue(UserContext& context, Invocation& call) {
    context.require_feature(features::raw_packet);
    const auto input = call.take<ib_uverbs_ex_create_wq>();
    require(input.comp_mask == 0 && input.wq_type == IB_UVERBS_WQT_RQ && input.create_flags == 0, EOPNOTSUPP);
    context.objects().find(ObjectType::pd, input.pd_handle);
    context.objects().find(ObjectType::cq, input.cq_handle);
    command::CreateQp command{.pd = PdHandle{input.pd_handle},
                              .send_cq = CqHandle{input.cq_handle},
                              .receive_cq = CqHandle{input.cq_handle},
                              .capacity = {0, input.max_wr, 0, input.max_sge},
                              .type = QpType::raw_packet};
    context.provider().plan_work_queue(command, *call.udata);
    const rnicsim::Reply reply =
        context.create(ObjectType::work_queue, command, call,
                       {.user_handle = input.user_handle, .uses = {{ObjectType::cq, input.cq_handle}}});
    call.give(ib_uverbs_ex_create_wq_resp{0, sizeof(ib_uverbs_ex_create_wq_resp), reply.handle, input.max_wr,
                                          input.max_sge, raw(reply.qp_number)});
}

void modify_work_queue(UserContext& context, Invocation& call) {
    constexpr std::uint32_t sets_state = 1;
    constexpr std::uint32_t knows_state = 2;
    const auto input = call.take<ib_uverbs_ex_modify_wq>();
    context.objects().find(ObjectType::work_queue, input.wq_handle);
    require((input.attr_mask & ~(sets_state | knows_state)) == 0, EOPNOTSUPP);
    require((input.attr_mask & sets_state) != 0 && input.wq_state < work_queue_states.size());
    const QpHandle qp{input.wq_handle};
    const QpState from = context.execute(command::QueryQp{qp}).qp.state;
    const QpState to = work_queue_states[input.wq_state];
    require((input.attr_mask & knows_state) == 0 ||
            (input.curr_wq_state < work_queue_states.size() && work_queue_states[input.curr_wq_state] == from));
    if (from == QpState::reset && to != from) {
        context.execute(command::ModifyQp{qp, qp_mask::state | qp_mask::port, {.state = QpState::init}});
    }
    if (to != from) context.execute(command::ModifyQp{qp, qp_mask::state, {.state = to}});
}

void create_indirection_table(UserContext& context, Invocation& call) {
    context.require_feature(features::raw_packet);
    const auto [mask, log_size] = call.take<std::array<std::uint32_t, 2>>();
    const ConstBytes handles = call.udata->common.subspan(sizeof(ib_uverbs_ex_create_rwq_ind_table));
    require(mask == 0, EOPNOTSUPP);
    require(log_size < std::bit_width(FlowTargets::most_qps) && handles.size() >= sizeof(QpHandle) << log_size);
    UserObject table;
    FlowTargets& targets = table.targets.emplace(FlowTargets{.count = 1U << log_size});
    for (std::uint32_t i = 0; i < targets.count; ++i) {
        targets.qps[i] = load<QpHandle>(&handles[i * sizeof(QpHandle)]);
        context.objects().find(ObjectType::work_queue, raw(targets.qps[i]));
        table.uses.emplace_back(ObjectType::work_queue, raw(targets.qps[i]));
    }
    std::uint32_t handle = 1;
    while (context.objects().lookup(ObjectType::indirection_table, handle) != nullptr) ++handle;
    require(handle <= most_indirection_tables, ENOMEM);
    context.objects().add(ObjectType::indirection_table, handle, std::move(table));
    call.give(
        ib_uverbs_ex_create_rwq_ind_table_resp{0, sizeof(ib_uverbs_ex_create_rwq_ind_table_resp), handle, handle});
}

// The adapter's QP has no queues, and only lends its number.
ib_uverbs_create_qp_resp make_rss_qp(UserContext& context, Invocation& call, const ib_uverbs_ex_create_qp& input) {
    require(input.qp_type == raw(QpType::raw_packet) && input.max_send_wr == 0, EOPNOTSUPP);
    context.objects().find(ObjectType::pd, input.pd_handle);
    FlowTargets targets =
        context.objects().find(ObjectType::indirection_table, input.rwq_ind_tbl_handle).targets.value_or(FlowTargets{});
    context.provider().plan_rss(targets, *call.udata);
    const CqHandle cq{context.objects().find(ObjectType::work_queue, raw(targets.qps[0])).uses.front().second};
    const command::CreateQp command{.pd = PdHandle{input.pd_handle},
                                    .send_cq = cq,
                                    .receive_cq = cq,
                                    .capacity = {0, 0, 0, 0},
                                    .type = QpType::raw_packet};
    const rnicsim::Reply reply = context.create(ObjectType::qp, command, call,
                                                {.user_handle = input.user_handle,
                                                 .capacity = command.capacity,
                                                 .uses = {{ObjectType::indirection_table, input.rwq_ind_tbl_handle}},
                                                 .targets = targets});
    return {reply.handle, raw(reply.qp_number)};
}

} // namespace rnicsim::exec
