#include <rnicsim/exec/sysfs/device_tree.hpp>

#include <rnicsim/exec/providers/provider.hpp>
#include <rnicsim/exec/sysfs/folder.hpp>
#include <rnicsim/exec/sysfs/live_attributes.hpp>
#include <rnicsim/exec/uverbs/device_attributes.hpp>

#include <rnicsim/abi/port_speed.hpp>

#include <fstream>

#include <rdma/rdma_user_cm.h>

namespace rnicsim::exec {
namespace {

std::string in_groups(ConstBytes bytes) {
    std::string text;
    for (std::size_t i = 0; i < bytes.size(); i += 2) {
        text += fmt::format("{}{:02x}{:02x}", i == 0 ? "" : ":", bytes[i], bytes[i + 1]);
    }
    return text;
}

std::string rate_of(const Node& node) {
    constexpr std::array speed_names{"SDR", "DDR", "QDR", "FDR10", "FDR", "EDR", "HDR", "NDR"}; // by the code's bit
    const PortSpeed rate = port_speed_of(node.port.bits_per_second);
    return fmt::format("{} Gb/sec ({}X {})", rate.gigabits_per_second, rate.width == 1 ? 1 : 4,
                       speed_names.at(std::countr_zero(rate.speed)));
}

/// As in "0-3,8".
std::string online_cpus() {
    std::string list;
    if (std::ifstream("/sys/devices/system/cpu/online") >> list) return list;
    return fmt::format("0-{}", sysconf(_SC_NPROCESSORS_ONLN) - 1);
}

/// In words of 32 bits, the highest first.
std::string mask_of_cpus(const std::string& list) {
    std::vector<std::uint32_t> words(1);
    std::istringstream ranges(list);
    for (unsigned first = 0; ranges >> first; ranges.ignore()) {
        unsigned last = first;
        if (ranges.peek() == '-') ranges.ignore() >> last;
        words.resize(std::max<std::size_t>(words.size(), last / 32 + 1));
        for (unsigned cpu = first; cpu <= last; ++cpu) words[cpu / 32] |= 1U << cpu % 32;
    }
    std::string mask = fmt::format("{:x}", words.back());
    for (auto word = words.rbegin() + 1; word != words.rend(); ++word) mask += fmt::format(",{:08x}", *word);
    return mask;
}

class TreeWriter {
public:
    explicit TreeWriter(const std::string& directory) : directory_(directory), root_(directory), texts_(root_) {}

    void write_adapter(const Node& node) {
        const Folder function = root_.add(pci_function_path(node).substr(1));
        write_pci_function(function, node);
        const Folder device = function.add("infiniband/" + node.device_name());
        device.add_symlink("device", "../..");
        const std::string guid = in_groups(bytes_of(big_endian(node.capabilities.node_guid)));
        const std::string_view interface = provider_of(node.driver_id).interface;
        write(device, {{"node_type", fmt::format("{}: CA", Node::channel_adapter)},
                       {"node_guid", guid},
                       {"sys_image_guid", guid},
                       {"fw_ver", std::string(firmware_version_text)},
                       {"hca_type", interface == "mlx5" ? fmt::format("MT{}", node.device_id) : std::string(interface)},
                       {"hw_rev", fmt::format("{:x}", node.adapter->identity().revision)}});
        device.write("node_desc", "rnicsim " + node.host_name());
        write_port(device.add("ports/1"), node);
    }

    void write_view(const std::string& name, std::span<const Node> visible) {
        const Folder view = root_.add(name);
        const Folder classes = view.add("sys/class");
        const Folder adapters = classes.add("infiniband");
        const Folder verbs = classes.add("infiniband_verbs");
        const Folder files = view.add("dev/infiniband");
        write(verbs, {{"abi_version", std::to_string(IB_USER_VERBS_ABI_VERSION)}});
        write(classes.add("misc/rdma_cm"), {{"abi_version", std::to_string(RDMA_USER_CM_ABI_VERSION)}});
        files.add_symlink("rdma_cm", "/dev/null");
        for (const Node& node : visible) {
            write(verbs.add(node.file_name()), {{"ibdev", node.device_name()},
                                                {"dev", fmt::format("{}:{}", device_major, device_minor)},
                                                {"abi_version", std::to_string(node.abi_version)}});
            adapters.add_symlink(node.device_name(), directory_ + adapter_path(node));
            files.add_symlink(node.file_name(), "/dev/null");
        }
    }

private:
    void write(const Folder& folder, std::initializer_list<std::pair<std::string, std::string>> attributes) {
        for (const auto& [name, text] : attributes) folder.write(name, text, texts_);
    }

    // A host has no NUMA nodes, so every processor that programs run on is local.
    void write_pci_function(const Folder& function, const Node& node) {
        constexpr std::array transfer_rates{"2.5", "5.0", "8.0", "16.0", "32.0", "64.0"};
        const pcie::Identity& identity = node.adapter->identity();
        const pcie::LinkParameters& link = node.adapter->link_parameters();
        const std::string speed = fmt::format("{} GT/s PCIe", transfer_rates.at(link.generation - 1));
        const std::uint32_t code = identity.class_code;
        write(function, {{"vendor", fmt::format("{:#06x}", identity.vendor)},
                         {"device", fmt::format("{:#06x}", identity.device)},
                         {"subsystem_vendor", fmt::format("{:#06x}", identity.vendor)},
                         {"subsystem_device", fmt::format("{:#06x}", identity.subsystem)},
                         {"revision", fmt::format("{:#04x}", identity.revision)},
                         {"class", fmt::format("{:#08x}", code)},
                         {"modalias", fmt::format("pci:v{0:08X}d{1:08X}sv{0:08X}sd{2:08X}bc{3:02X}sc{4:02X}i{5:02X}",
                                                  identity.vendor, identity.device, identity.subsystem, code >> 16,
                                                  code >> 8 & 0xff, code & 0xff)},
                         {"numa_node", "-1"},
                         {"local_cpulist", cpu_list_},
                         {"local_cpus", cpu_mask_},
                         {"current_link_speed", speed},
                         {"max_link_speed", speed},
                         {"current_link_width", std::to_string(link.lanes)},
                         {"max_link_width", std::to_string(link.lanes)}});
        function.add("net/" + node.interface_name());
    }

    void write_port(const Folder& port, const Node& node) {
        const ib_uverbs_query_port_resp attributes = port_attributes_of(node, node.port);
        write(port, {{"link_layer", "Ethernet"},
                     {"rate", rate_of(node)},
                     {"cap_mask", fmt::format("{:#010x}", attributes.port_cap_flags)},
                     {"lid", fmt::format("{:#x}", attributes.lid)},
                     {"lid_mask_count", std::to_string(attributes.lmc)},
                     {"sm_lid", fmt::format("{:#x}", attributes.sm_lid)},
                     {"sm_sl", std::to_string(attributes.sm_sl)}});
        write_gids(port, node);
        const Folder pkeys = port.add("pkeys");
        for (std::size_t index = 0; index < node.pkeys.size(); ++index)
            pkeys.write(std::to_string(index), fmt::format("{:#06x}", node.pkeys[index]), texts_);
        std::string_view last_folder;
        const std::vector<LiveAttribute> live = live_attributes(node);
        for (const LiveAttribute& attribute : live) {
            const std::string_view folder = std::string_view(attribute.path).substr(0, attribute.path.find('/') + 1);
            if (std::exchange(last_folder, folder) != folder) port.add(std::string(folder));
            port.add_live_attribute(attribute.path);
        }
    }

    void write_gids(const Folder& port, const Node& node) {
        const Folder table = port.add("gids");
        const Folder types = port.add("gid_attrs/types");
        const Folder interfaces = port.add("gid_attrs/ndevs");
        const auto gids = node.gids();
        const std::string unused = in_groups(Gid{});
        for (std::uint32_t index = 0; index < node.port.gid_table_size; ++index) {
            const std::string name = std::to_string(index);
            types.write(name, node.gid_type == GidType::roce_v2 ? "RoCE v2" : "IB/RoCE v1", texts_);
            if (index < gids.size()) {
                table.write(name, in_groups(gids[index]));
                interfaces.write(name, node.interface_name(), texts_);
            } else {
                table.write(name, unused, texts_);
            }
        }
    }

    std::string directory_;
    Folder root_;
    Folder::Texts texts_;
    std::string cpu_list_ = online_cpus();
    std::string cpu_mask_ = mask_of_cpus(cpu_list_);
};

} // namespace

void write_device_trees(const std::filesystem::path& directory, const Nodes& nodes) {
    TreeWriter writer(directory);
    writer.write_view("all", nodes);
    for (const Node& node : nodes) {
        writer.write_adapter(node);
        writer.write_view(node.host_name(), {&node, 1});
    }
}

} // namespace rnicsim::exec
