#include <rnicsim/verbs/real_port.hpp>

#include <rnicsim/abi/addresses.hpp>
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
    return text.empty() ? "this machine has no RDMA device" : "this machine has:" + text;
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
    const ibv_port_state state = port_attributes(context_.get(), number_).state;
    if (state == IBV_PORT_ACTIVE) return;
    throw InputError(fmt::format("port {} of {} {}; {}", number_, device_,
                                 state == IBV_PORT_NOP ? "does not exist" : "is not active", list_real_ports()));
}

Context RealPort::open() const {
    const DeviceList devices;
    for (ibv_device* device : devices.all()) {
        if (Context context{device->name == device_ ? ibv_open_device(device) : nullptr}) return context;
    }
    throw InputError(fmt::format("cannot open {}; {}",
                                 device_.empty() ? "a device" : "the device " + in_quotes(device_), list_real_ports()));
}

void RealPort::warn_once(const std::string& text) {
    if (warnings_.insert(text).second) fmt::print(stderr, "rnicsim: warning: {}: {}\n", device_, text);
}

/// No attribute tells: a device refuses the QP.
std::uint32_t RealPort::longest_inline_data(std::uint32_t wanted) const {
    const Owned<ibv_pd, ibv_dealloc_pd> pd(ibv_alloc_pd(context_.get()));
    const Owned<ibv_cq, ibv_destroy_cq> cq(ibv_create_cq(context_.get(), 2, nullptr, nullptr, 0));
    for (; pd && cq && wanted != 0; wanted = std::bit_floor(wanted - 1)) {
        ibv_qp_init_attr trial{
            .send_cq = cq.get(), .recv_cq = cq.get(), .cap = {1, 1, 1, 1, wanted}, .qp_type = IBV_QPT_RC};
        if (Owned<ibv_qp, ibv_destroy_qp>(ibv_create_qp(pd.get(), &trial))) return wanted;
    }
    return 0;
}

Capabilities RealPort::limit(Capabilities wanted) {
    ibv_device_attr real{};
    ibv_query_device(context_.get(), &real);
    const auto cut = [this](std::string_view name, auto& value, std::uint64_t most) {
        if (value <= most) return;
        warn_once(fmt::format("adapter.limits.{} is cut from {} to {}", name, value, most));
        value = most;
    };
    cut("pds", wanted.max_pds, real.max_pd);
    cut("mrs", wanted.max_mrs, real.max_mr);
    cut("mr_size", wanted.max_mr_size, real.max_mr_size);
    cut("cqs", wanted.max_cqs, real.max_cq);
    cut("cq_entries", wanted.max_cq_entries, real.max_cqe);
    cut("qps", wanted.max_qps, real.max_qp);
    cut("srqs", wanted.max_srqs, real.max_srq);
    cut("address_handles", wanted.max_address_handles, real.max_ah);
    cut("queue_requests", wanted.max_queue_requests, std::min(real.max_qp_wr, real.max_cqe));
    cut("sges", wanted.max_sges, real.max_sge);
    cut("reads", wanted.max_reads, std::min(real.max_qp_rd_atom, real.max_qp_init_rd_atom));
    cut("multicast_groups", wanted.max_multicast_groups, real.max_mcast_grp);
    cut("inline_bytes", wanted.max_inline_bytes, longest_inline_data(wanted.max_inline_bytes));
    if (real.atomic_cap == IBV_ATOMIC_NONE) warn_once("it has no atomics");

    wanted.features &= features::unreliable_connected | (real.max_mcast_grp != 0 ? features::multicast : 0) |
                       (real.atomic_cap != IBV_ATOMIC_NONE ? features::atomics : 0);
    wanted.max_windows = wanted.max_fast_register_pages = 0;
    return wanted;
}

PortAttributes RealPort::query() const {
    const ibv_port_attr port = port_attributes(context_.get(), number_);
    return {.bits_per_second = data_rate_of(port),
            .max_message_bytes = port.max_msg_sz,
            .bad_pkeys = port.bad_pkey_cntr,
            .bad_qkeys = port.qkey_viol_cntr,
            .max_mtu = static_cast<std::uint16_t>(128 << port.max_mtu),
            .active_mtu = static_cast<std::uint16_t>(128 << port.active_mtu),
            .pkey_table_size = std::max<std::uint16_t>(port.pkey_tbl_len, 1),
            .active = port.state == IBV_PORT_ACTIVE};
}

std::uint16_t RealPort::pkey(std::uint16_t index) const {
    std::uint16_t key = 0;
    ibv_query_pkey(context_.get(), number_, index, &key);
    return big_endian(key);
}

std::vector<ibv_gid_entry> RealPort::gids() const {
    std::vector<ibv_gid_entry> entries;
    const int table_size = port_attributes(context_.get(), number_).gid_tbl_len;
    for (int index = 0; index < table_size; ++index) {
        if (ibv_gid_entry entry{}; ibv_query_gid_ex(context_.get(), number_, index, &entry, 0) == 0) {
            entries.push_back(entry);
        }
    }
    return entries;
}

std::optional<std::uint32_t> RealPort::bind(const GidEntry& entry) {
    const std::uint32_t type = entry.type == GidType::roce_v1 ? IBV_GID_TYPE_ROCE_V1 : IBV_GID_TYPE_ROCE_V2;
    const auto likeness = [&](const ibv_gid_entry& real) {
        const auto gid = load<Gid>(real.gid.raw);
        return std::tuple(gid == entry.gid, is_ipv4(gid) == is_ipv4(entry.gid), real.gid_type == type);
    };
    const std::vector<ibv_gid_entry> entries = gids();
    const auto best = std::ranges::max_element(entries, {}, likeness);
    if (best == entries.end()) return std::nullopt;
    real_gids_[entry.gid] = load<Gid>(best->gid.raw);
    return best->gid_index;
}

Gid RealPort::locate(const Gid& destination) const {
    const auto found = real_gids_.find(destination);
    return found != real_gids_.end() ? found->second : destination;
}

std::uint32_t RealPort::ipv4_address() const {
    for (const ibv_gid_entry& entry : gids()) {
        if (is_ipv4(load<Gid>(entry.gid.raw))) return big_endian(load<std::uint32_t>(&entry.gid.raw[12]));
    }
    return 0;
}

} // namespace rnicsim::verbs
