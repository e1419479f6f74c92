#include <rnicsim/exec/sysfs/device_tree.hpp>

#include <rnicsim/abi/exec_protocol.hpp>
#include <rnicsim/support/file_descriptor.hpp>

#include <fmt/core.h>

#include <fcntl.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_cm.h>

namespace rnicsim::exec {
namespace {

namespace fs = std::filesystem;

/// Programs look up the port's network interface in the real kernel, so it must be one that always exists.
constexpr std::string_view network_interface = "lo";

void write_line(const fs::path& path, std::string_view text) {
    fs::create_directories(path.parent_path());
    const std::string action = "write " + path.string();
    const FileDescriptor file(checked(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0444), action));
    const std::string line = fmt::format("{}\n", text);
    checked(write(file.get(), line.data(), line.size()), action);
}

std::string in_groups(ConstBytes bytes) {
    std::string text;
    for (std::size_t i = 0; i < bytes.size(); i += 2) {
        text += fmt::format("{}{:02x}{:02x}", i == 0 ? "" : ":", bytes[i], bytes[i + 1]);
    }
    return text;
}

void write_port(const fs::path& port, const Node& node) {
    write_line(port / "link_layer", "Ethernet");
    write_line(port / "rate", fmt::format("{} Gb/sec", node.port.bits_per_second / 1'000'000'000));
    const auto gids = node.gids();
    for (std::uint32_t index = 0; index < node.port.gid_table_size; ++index) {
        const std::string name = std::to_string(index);
        write_line(port / "gids" / name, in_groups(index < gids.size() ? gids[index] : Gid{}));
        write_line(port / "gid_attrs/types" / name, node.gid_type == GidType::roce_v2 ? "RoCE v2" : "IB/RoCE v1");
        if (index < gids.size()) write_line(port / "gid_attrs/ndevs" / name, network_interface);
    }
    for (std::size_t index = 0; index < node.pkeys.size(); ++index) {
        write_line(port / "pkeys" / std::to_string(index), fmt::format("{:#06x}", node.pkeys[index]));
    }
}

/// As in Linux, the adapter lies below its PCI function, which UCX finds by going up from there.
fs::path adapter_path(const fs::path& adapters, const Node& node) {
    return adapters / fmt::format("{:04x}:01:00.0", node.index) / "infiniband" / node.device_name();
}

void write_adapter(const fs::path& device, const Node& node) {
    fs::create_directories(device);
    fs::create_directory_symlink("../..", device / "device");
    const std::string guid = in_groups(bytes_of(big_endian(node.capabilities.node_guid)));
    write_line(device / "node_type", fmt::format("{}: CA", Node::channel_adapter));
    write_line(device / "node_guid", guid);
    write_line(device / "sys_image_guid", guid);
    write_line(device / "node_desc", fmt::format("rnicsim host{}", node.index));
    write_line(device / "device/vendor", fmt::format("{:#06x}", node.vendor_id));
    write_line(device / "device/device", fmt::format("{:#06x}", node.device_id));
    write_line(device / "device/modalias",
               fmt::format("pci:v{:08X}d{:08X}sv00000000sd00000000bc02sc80i00", node.vendor_id, node.device_id));
    fs::create_directories(device / "device/net" / network_interface);
    write_port(device / "ports/1", node);
}

void write_view(const fs::path& view, const fs::path& adapters, std::span<const Node> visible) {
    const fs::path classes = view / "sys/class";
    write_line(classes / "infiniband_verbs/abi_version", std::to_string(IB_USER_VERBS_ABI_VERSION));
    write_line(classes / "misc/rdma_cm/abi_version", std::to_string(RDMA_USER_CM_ABI_VERSION));
    fs::create_directories(classes / "infiniband");
    fs::create_directories(view / "dev/infiniband");
    fs::create_symlink("/dev/null", view / "dev/infiniband/rdma_cm");
    for (const Node& node : visible) {
        const fs::path verbs = classes / "infiniband_verbs" / node.file_name();
        write_line(verbs / "ibdev", node.device_name());
        write_line(verbs / "dev", fmt::format("{}:{}", device_major, device_minor));
        write_line(verbs / "abi_version", std::to_string(node.abi_version));
        fs::create_directory_symlink(adapter_path(adapters, node), classes / "infiniband" / node.device_name());
        fs::create_symlink("/dev/null", view / "dev/infiniband" / node.file_name());
    }
}

} // namespace

void write_device_trees(const fs::path& directory, const Nodes& nodes) {
    const fs::path adapters = directory / "adapters";
    write_view(directory / "all", adapters, nodes);
    for (const Node& node : nodes) {
        write_adapter(adapter_path(adapters, node), node);
        write_view(directory / fmt::format("host{}", node.index), adapters, {&node, 1});
    }
}

} // namespace rnicsim::exec
