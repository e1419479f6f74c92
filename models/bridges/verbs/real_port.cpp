#include <rnicsim/verbs/real_port.hpp>

#include <rnicsim/support/input_error.hpp>
#include <rnicsim/support/text.hpp>

#include <fmt/core.h>

namespace rnicsim::verbs {
namespace {

struct DeviceList {
    DeviceList() : list(ibv_get_device_list(&count)) {}
    std::span<ibv_device*> all() const { return {list.get(), list ? static_cast<std::size_t>(count) : 0}; }

    int count = 0;
    Owned<ibv_device*, ibv_free_device_list> list;
};

ibv_port_attr port_attributes(ibv_context* context, std::uint8_t number) {
    ibv_port_attr attributes{};
    if (context == nullptr || ibv_query_port(context, number, &attributes) != 0) attributes = {};
    return attributes;
}

std::string list_real_ports() {
    std::string text;
    const DeviceList devices;
    for (ibv_device* device : devices.all()) {
        const Context context(ibv_open_device(device));
        ibv_device_attr attributes{};
        if (!context || ibv_query_device(context.get(), &attributes) != 0) {
            text += fmt::format("\n  {}: cannot be opened: {}", device->name, std::strerror(errno));
        }
        for (int number = 1; number <= attributes.phys_port_cnt; ++number) {
            text += fmt::format("\n  {} port {}: {}", device->name, number,
                                ibv_port_state_str(port_attributes(context.get(), number).state));
        }
    }
    return text.empty() ? "this machine has no RDMA device; docs/drivers/real-peers.md names two stand-ins"
                        : "this machine has:" + text;
}

/// From the width and speed codes of the InfiniBand specification's PortInfo.
std::uint64_t data_rate_of(const ibv_port_attr& port) {
    constexpr std::array<std::uint64_t, 8> lane_megabits{2500, 5000, 10000, 10000, 14000, 25000, 50000, 100000};
    constexpr std::array<std::uint64_t, 5> lanes{1, 4, 8, 12, 2};
    return lane_megabits[std::countr_zero(port.active_speed) % lane_megabits.size()] * 1'000'000 *
           lanes[std::countr_zero(port.active_width) % lanes.size()];
}

} // namespace

RealPort::RealPort(std::string device, std::uint8_t number) : device_(std::move(device)), number_(number) {
    if (const DeviceList devices; device_.empty() && !devices.all().empty()) device_ = devices.all()[0]->name;
    context_ = open();
    const ibv_port_attr port = attributes();
    if (port.state != IBV_PORT_ACTIVE) {
        throw InputError(fmt::format("port {} of {} {}; {}", number_, device_,
                                     port.state == IBV_PORT_NOP ? "does not exist" : "is not active",
                                     list_real_ports()));
    }
    is_infiniband_ = port.link_layer != IBV_LINK_LAYER_ETHERNET;
    ibv_query_device(context_.get(), &limits_);
    longest_inline_data_ = find_longest_inline_data();
}

Context RealPort::open() const {
    const DeviceList devices;
    for (ibv_device* device : devices.all()) {
        if (Context context{device->name == device_ ? ibv_open_device(device) : nullptr}) return context;
    }
    throw InputError(fmt::format("cannot open {}; {}",
                                 device_.empty() ? "a device" : "the device " + in_quotes(device_), list_real_ports()));
}

// Two providers take short messages out of their completions, and copy them to the address in the request.
void RealPort::serve_other_processes() {
    constexpr std::uint32_t hisilicon = 0x19e5;
    if (limits_.vendor_id == hisilicon)
        throw InputError(device_ + " cannot serve exec: its provider would copy short messages into the wrong process");
    serves_other_processes_ = true;
}

ibv_qp* RealPort::create_qp(ibv_pd* pd, ibv_qp_init_attr& wanted) const {
    // Not earlier, or the programs would inherit it.
    if (serves_other_processes_) setenv("MLX5_SCATTER_TO_CQE", "0", 1);
    return ibv_create_qp(pd, &wanted);
}

void RealPort::warn_once(const std::string& text) {
    constexpr std::size_t most_warnings = 64; // some name an address that a guest or a peer has chosen
    if (warnings_.size() == most_warnings || !warnings_.insert(text).second) return;
    fmt::print(stderr, "rnicsim: warning: {}: {}{}\n", device_, text,
               warnings_.size() == most_warnings ? "; further warnings are left out" : "");
}

/// No attribute tells: a device refuses the QP.
std::uint32_t RealPort::find_longest_inline_data() const {
    const Owned<ibv_pd, ibv_dealloc_pd> pd(ibv_alloc_pd(context_.get()));
    const Owned<ibv_cq, ibv_destroy_cq> cq(ibv_create_cq(context_.get(), 2, nullptr, nullptr, 0));
    for (std::uint32_t wanted = 256; pd && cq && wanted != 0; wanted /= 2) {
        ibv_qp_init_attr trial{
            .send_cq = cq.get(), .recv_cq = cq.get(), .cap = {1, 1, 1, 1, wanted}, .qp_type = IBV_QPT_RC};
        if (Owned<ibv_qp, ibv_destroy_qp>(ibv_create_qp(pd.get(), &trial))) return wanted;
    }
    return 0;
}

Capabilities RealPort::limit(Capabilities wanted) {
    const ibv_device_attr& real = limits_;
    const auto cut = [&](std::string_view name, auto member, std::uint64_t most) {
        auto& value = wanted.*member;
        if (value <= most) return;
        if (value != Capabilities{}.*member)
            warn_once(fmt::format("adapter.limits.{} is cut from {} to {}", name, value, most));
        value = most;
    };
    cut("pds", &Capabilities::max_pds, real.max_pd);
    cut("mrs", &Capabilities::max_mrs, real.max_mr);
    cut("mr_size", &Capabilities::max_mr_size, real.max_mr_size);
    cut("qps", &Capabilities::max_qps, real.max_qp);
    cut("srqs", &Capabilities::max_srqs, real.max_srq);
    cut("queue_requests", &Capabilities::max_queue_requests,
        std::min({real.max_qp_wr, real.max_cqe, real.max_srq != 0 ? real.max_srq_wr : real.max_qp_wr}));
    cut("sges", &Capabilities::max_sges, real.max_sge);
    cut("reads", &Capabilities::max_reads, std::min(real.max_qp_rd_atom, real.max_qp_init_rd_atom));
    cut("multicast_groups", &Capabilities::max_multicast_groups, real.max_mcast_grp);
    if (real.atomic_cap == IBV_ATOMIC_NONE) warn_once("it has no atomics");

    // On InfiniBand a group needs a LID, which only its subnet manager gives out.
    const bool multicast = real.max_mcast_grp != 0 && !is_infiniband_;
    // Soft-RoCE's kernel crashes if a type 2 window is invalidated while it is free, which any peer can ask for.
    constexpr std::uint32_t soft_roce = 0xffffff;
    const bool windows =
        (real.device_cap_flags & (IBV_DEVICE_MEM_WINDOW_TYPE_2A | IBV_DEVICE_MEM_WINDOW_TYPE_2B)) != 0 &&
        (real.vendor_id != soft_roce || trusts_peers_);
    wanted.features &= features::unreliable_connected | features::cq_resize | (multicast ? features::multicast : 0) |
                       (real.atomic_cap != IBV_ATOMIC_NONE ? features::atomics : 0) |
                       (windows ? features::fast_registration : 0);
    wanted.max_windows = 0;
    if (!multicast) wanted.max_multicast_groups = wanted.max_group_members = 0;
    if (!windows) wanted.max_fast_register_pages = 0;
    return wanted;
}

ibv_port_attr RealPort::attributes() const { return port_attributes(context_.get(), number_); }

PortAttributes RealPort::query() const {
    const ibv_port_attr port = attributes();
    return {.bits_per_second = data_rate_of(port),
            .max_message_bytes = port.max_msg_sz,
            .bad_pkeys = port.bad_pkey_cntr,
            .bad_qkeys = port.qkey_viol_cntr,
            .max_mtu = static_cast<std::uint16_t>(128 << std::max(port.max_mtu, IBV_MTU_256)),
            .active_mtu = static_cast<std::uint16_t>(128 << std::max(port.active_mtu, IBV_MTU_256)),
            .pkey_table_size = std::max<std::uint16_t>(port.pkey_tbl_len, 1),
            .active = port.state == IBV_PORT_ACTIVE};
}

std::uint16_t RealPort::pkey(std::uint16_t index) const {
    std::uint16_t key = 0;
    ibv_query_pkey(context_.get(), number_, index, &key);
    return big_endian(key);
}

std::vector<ibv_gid_entry> RealPort::gids() const {
    std::size_t room = 0;
    for (int number = 1; number <= limits_.phys_port_cnt; ++number)
        room += port_attributes(context_.get(), number).gid_tbl_len;
    room = std::min(room, 0xffff / sizeof(ibv_gid_entry)); // the most that one call takes
    std::vector<ibv_gid_entry> entries(room);
    entries.resize(std::max<ssize_t>(ibv_query_gid_table(context_.get(), entries.data(), room, 0), 0));
    std::erase_if(entries, [this](const ibv_gid_entry& entry) { return entry.port_num != number_; });
    return entries;
}

} // namespace rnicsim::verbs
