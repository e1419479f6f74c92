#include <rnicsim/exec/uverbs/address_commands.hpp>

namespace rnicsim::exec {

AddressVector resolve_path(UserContext& context, const ib_uverbs_qp_dest& destination) {
    AddressVector address{.destination = std::to_array(destination.dgid),
                          .flow_label = destination.flow_label,
                          .source_gid_index = destination.sgid_index,
                          .hop_limit = destination.hop_limit,
                          .traffic_class = destination.traffic_class,
                          .service_level = destination.sl,
                          .static_rate = StaticRate{destination.static_rate}};
    const auto gids = context.device().node.gids();
    require(destination.is_global != 0 && destination.port_num == 1);
    require(destination.sgid_index < gids.size(), ENODATA);
    require(is_ipv4(gids[destination.sgid_index]) == is_ipv4(address.destination));
    const auto mac = resolve_neighbour(context.device().nodes, address.destination);
    if (!mac) throw Refusal{EHOSTUNREACH};
    address.destination_mac = *mac;
    return address;
}

void create_address(UserContext& context, Invocation& call) {
    const auto input = call.take<ib_uverbs_create_ah>();
    context.objects().find(ObjectType::pd, input.pd_handle);
    const ib_uverbs_global_route& route = input.attr.grh;
    ib_uverbs_qp_dest destination{.flow_label = route.flow_label,
                                  .sgid_index = route.sgid_index,
                                  .hop_limit = route.hop_limit,
                                  .traffic_class = route.traffic_class,
                                  .sl = input.attr.sl,
                                  .static_rate = input.attr.static_rate,
                                  .is_global = input.attr.is_global,
                                  .port_num = input.attr.port_num};
    std::ranges::copy(route.dgid, destination.dgid);
    const command::CreateAddress command{resolve_path(context, destination), context.handle()};
    call.give(ib_uverbs_create_ah_resp{
        context
            .create(ObjectType::address, command, call,
                    {.pd = PdHandle{input.pd_handle}, .uses = {{ObjectType::pd, input.pd_handle}}})
            .handle});
}

void attach_multicast(UserContext& context, Invocation& call) {
    context.require_feature(features::multicast);
    const auto input = call.take<ib_uverbs_attach_mcast>();
    UserObject& qp = context.objects().find(ObjectType::qp, input.qp_handle);
    context.execute(command::AttachMulticast{QpHandle{input.qp_handle}, std::to_array(input.gid)});
    qp.groups.insert(std::to_array(input.gid));
}

void detach_multicast(UserContext& context, Invocation& call) {
    context.require_feature(features::multicast);
    const auto input = call.take<ib_uverbs_detach_mcast>();
    require(context.objects().find(ObjectType::qp, input.qp_handle).groups.erase(std::to_array(input.gid)) != 0);
    context.execute(command::DetachMulticast{QpHandle{input.qp_handle}, std::to_array(input.gid)});
}

} // namespace rnicsim::exec
