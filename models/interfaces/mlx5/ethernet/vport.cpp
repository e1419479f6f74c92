#include <rnicsim/interfaces/mlx5/ethernet/vport.hpp>

#include <rnicsim/abi/addresses.hpp>
#include <rnicsim/interfaces/mlx5/ethernet/port_registers.hpp>

namespace rnicsim::interfaces::hca::ethernet {
namespace {

namespace vport_context {
constexpr std::uint32_t in_query = 0x80;
constexpr std::uint32_t in_modify = 0x800;
constexpr Field roce_enabled{0x1f, 1, "roce_en"};
constexpr Field mtu{0x130, 16, "mtu"};
constexpr Field system_image_guid{0x140, 64};
constexpr Field port_guid{0x180, 64};
constexpr Field node_guid{0x1c0, 64};
constexpr Field bad_qkeys{0x340, 16};
constexpr Field promiscuity{0x780, 3, "promisc"};
constexpr Field list_type{0x785, 3, "list_type"};
constexpr Field list_size{0x794, 12, "list_size"};
constexpr std::uint32_t permanent_address = 0x7b0;
constexpr std::uint32_t list = 0x800;
constexpr std::uint32_t entry_bytes = 8;
constexpr std::uint32_t log_longest_list = 11;
} // namespace vport_context

namespace vport_changes {
constexpr std::uint32_t roce_enabled = 1U << 1;
constexpr std::uint32_t list = 1U << 2;
constexpr std::uint32_t promiscuity = 1U << 4;
constexpr std::uint32_t mtu = 1U << 6;
} // namespace vport_changes

} // namespace

void Vport::declare(CommandTable& table) {
    table.add({0x750, "QUERY_VPORT_STATE", 16, 16, std::bind_front(&Vport::query_state, this)});
    table.add({0x754, "QUERY_NIC_VPORT_CONTEXT", 16, 272, std::bind_front(&Vport::query, this)});
    table.add({0x755, "MODIFY_NIC_VPORT_CONTEXT", 512, 16, std::bind_front(&Vport::modify, this)});
    table.add_capabilities(CapabilityPage::general, [](Bytes page) {
        for (const std::uint32_t log_max_list : {0x3eb, 0x3f3, 0x3fb})
            mlx5::set(page, {log_max_list, 5}, vport_context::log_longest_list);
    });
}

void Vport::clear() {
    mtu_ = promiscuity_ = 0;
    lists_ = {};
    if (find_frame_port(hca_) != nullptr) set_control(hca_, &roce::PortControls::roce_enabled, true);
}

void Vport::query(Message& message) const {
    using namespace vport_context;
    require_own_vport(message);
    const std::uint32_t type = message.get({0x65, 3});
    require(type < lists_.size(), "command-field", "there is no address list of type {}", type);
    const roce::FramePort* port = find_frame_port(hca_);
    message.set(roce_enabled.at(in_query), port == nullptr || port->controls().roce_enabled ? 1 : 0);
    message.set(mtu.at(in_query), mtu_ != 0 || port == nullptr ? mtu_ : port_mtu(hca_));
    for (const Field guid : {system_image_guid, port_guid, node_guid})
        message.set(guid.at(in_query), eui64_of(hca_.mac));
    message.set(bad_qkeys.at(in_query), std::min(port_attributes(hca_).bad_qkeys, 0xffffU));
    message.set(promiscuity.at(in_query), promiscuity_);
    message.set_bytes(in_query + permanent_address, hca_.mac);
    message.set(list_type.at(in_query), type);
    message.set(list_size.at(in_query), lists_[type].size() / entry_bytes);
    message.set_bytes(in_query + list, lists_[type]);
}

void Vport::modify(Message& message) {
    using namespace vport_context;
    namespace changes = vport_changes;
    require_own_vport(message);
    const std::uint32_t selected = message.get({0x60, 32, "fields"});
    const auto selects = [selected](std::uint32_t bit) { return (selected & bit) != 0; };
    require_known_bits(selected, changes::roce_enabled | changes::list | changes::promiscuity | changes::mtu,
                       "a vport's changes");
    roce::PortControls controls = frame_port(hca_).controls();
    if (selects(changes::mtu)) check_mtu(message.get(mtu.at(in_modify)));
    if (selects(changes::list)) {
        const std::uint32_t type = message.get(list_type.at(in_modify));
        const std::uint32_t size = message.get(list_size.at(in_modify));
        require(type < lists_.size(), "command-field", "there is no address list of type {}", type);
        device::require_at_most(size, 1U << log_longest_list, "the address list's size");
        const ConstBytes entries = message.bytes_at(in_modify + list, std::uint64_t{size} * entry_bytes);
        lists_[type].assign(entries.begin(), entries.end());
    }
    if (selects(changes::mtu)) mtu_ = message.get(mtu.at(in_modify));
    if (selects(changes::promiscuity)) promiscuity_ = message.get(promiscuity.at(in_modify));
    if (selects(changes::roce_enabled)) controls.roce_enabled = message.get<bool>(roce_enabled.at(in_modify));
    frame_port(hca_).set_controls(controls);
}

void Vport::query_state(Message& message) const {
    constexpr std::uint32_t follows_link = 2;
    require_own_vport(message);
    message.require_zero({0x30, 16}, "an embedded switch");
    message.set({0x78, 4}, follows_link);
    message.set({0x7c, 4, "state"}, port_attributes(hca_).active);
}

} // namespace rnicsim::interfaces::hca::ethernet
