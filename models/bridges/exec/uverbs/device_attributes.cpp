#include <rnicsim/exec/uverbs/device_attributes.hpp>

#include <rnicsim/abi/port_speed.hpp>

#include <rdma/ib_user_ioctl_verbs.h>

namespace rnicsim::exec {

std::uint32_t device_flags_of(const Node& node) {
    const auto offers = [&](std::uint32_t feature) { return (node.capabilities.features & feature) != 0; };
    std::uint32_t flags =
        IB_UVERBS_DEVICE_PORT_ACTIVE_EVENT | IB_UVERBS_DEVICE_RC_RNR_NAK_GEN | IB_UVERBS_DEVICE_SYS_IMAGE_GUID;
    if (offers(features::windows)) flags |= IB_UVERBS_DEVICE_MEM_WINDOW | IB_UVERBS_DEVICE_MEM_WINDOW_TYPE_2B;
    if (offers(features::xrc)) flags |= IB_UVERBS_DEVICE_XRC;
    if (offers(features::raw_packet)) flags |= IB_UVERBS_DEVICE_MANAGED_FLOW_STEERING;
    return flags;
}

ib_uverbs_query_port_resp port_attributes_of(const Node& node, const PortAttributes& port) {
    enum : std::uint8_t { disabled = 3, link_up = 5, ethernet = 2 };
    const PortSpeed rate = port_speed_of(port.bits_per_second);
    return {.port_cap_flags = IB_UVERBS_PCF_CM_SUP | IB_UVERBS_PCF_IP_BASED_GIDS,
            .max_msg_sz = port.max_message_bytes,
            .bad_pkey_cntr = port.bad_pkeys,
            .qkey_viol_cntr = port.bad_qkeys,
            .gid_tbl_len = port.gid_table_size,
            .pkey_tbl_len = port.pkey_table_size,
            .lid = node.real_port.value_or(RealPortAddresses{}).lid,
            .state = port.active != 0 ? port_state::active : port_state::down,
            .max_mtu = mtu_code(port.max_mtu),
            .active_mtu = mtu_code(port.active_mtu),
            .max_vl_num = 1,
            .active_width = rate.width,
            .active_speed = rate.speed,
            .phys_state = port.active != 0 ? link_up : disabled,
            .link_layer = ethernet,
            .flags = IB_UVERBS_QPF_GRH_REQUIRED};
}

ib_uverbs_query_port_resp present_port_attributes(const Node& node) {
    PortAttributes port = node.adapter->backend().control().query_port();
    port.gid_table_size = node.port.gid_table_size;
    return port_attributes_of(node, port);
}

} // namespace rnicsim::exec
