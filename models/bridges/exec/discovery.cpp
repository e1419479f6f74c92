#include <rnicsim/exec/discovery.hpp>

#include <rnicsim/abi/exec_protocol.hpp>
#include <rnicsim/support/file_descriptor.hpp>

#include <fmt/core.h>

#include <fcntl.h>
#include <linux/netlink.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_netlink.h>
#include <rdma/rdma_user_cm.h>
#include <sys/sysmacros.h>

namespace rnicsim::exec {
namespace {

namespace fs = std::filesystem;

/// Programs look up the port's network interface in the real kernel, so it must be one that always exists.
constexpr std::string_view network_interface = "lo";
constexpr std::uint8_t channel_adapter = 1;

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
    write_line(device / "node_type", fmt::format("{}: CA", channel_adapter));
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

class NetlinkMessage {
public:
    NetlinkMessage(nlmsghdr request, std::uint16_t type, std::uint16_t flags = 0) {
        request.nlmsg_type = type;
        request.nlmsg_flags = flags;
        append(bytes_of(request));
    }

    NetlinkMessage& append(ConstBytes data) {
        const std::size_t start = bytes.size();
        bytes.resize(start + NLA_ALIGN(data.size()));
        std::ranges::copy(data, bytes.begin() + static_cast<std::ptrdiff_t>(start));
        store(bytes.data(), static_cast<std::uint32_t>(bytes.size()));
        return *this;
    }
    NetlinkMessage& put(std::uint16_t attribute, ConstBytes value) {
        return append(bytes_of(nlattr{static_cast<std::uint16_t>(NLA_HDRLEN + value.size()), attribute})).append(value);
    }
    NetlinkMessage& put(std::uint16_t attribute, const std::string& text) {
        return put(attribute, {reinterpret_cast<const std::uint8_t*>(text.c_str()), text.size() + 1});
    }

    std::vector<std::uint8_t> bytes;
};

ConstBytes find_attribute(ConstBytes attributes, std::uint16_t type) {
    while (attributes.size() >= NLA_HDRLEN) {
        const auto header = load<nlattr>(attributes.data());
        if (header.nla_len < NLA_HDRLEN || header.nla_len > attributes.size()) break;
        if (header.nla_type == type) return attributes.subspan(NLA_HDRLEN, header.nla_len - NLA_HDRLEN);
        attributes = attributes.subspan(std::min<std::size_t>(NLA_ALIGN(header.nla_len), attributes.size()));
    }
    return {};
}

NetlinkMessage describe_device(const nlmsghdr& request, const Node& node) {
    return NetlinkMessage(request, request.nlmsg_type, NLM_F_MULTI)
        .put(RDMA_NLDEV_ATTR_DEV_INDEX, bytes_of(node.index))
        .put(RDMA_NLDEV_ATTR_DEV_NAME, node.device_name())
        .put(RDMA_NLDEV_ATTR_PORT_INDEX, bytes_of(std::uint32_t{1}))
        .put(RDMA_NLDEV_ATTR_NODE_GUID, bytes_of(node.capabilities.node_guid))
        .put(RDMA_NLDEV_ATTR_DEV_NODE_TYPE, bytes_of(channel_adapter));
}

NetlinkMessage describe_file(const nlmsghdr& request, const std::string& name, std::uint64_t abi_version) {
    return NetlinkMessage(request, request.nlmsg_type)
        .put(RDMA_NLDEV_ATTR_CHARDEV, bytes_of(std::uint64_t{makedev(device_major, device_minor)}))
        .put(RDMA_NLDEV_ATTR_CHARDEV_ABI, bytes_of(abi_version))
        .put(RDMA_NLDEV_ATTR_CHARDEV_NAME, name);
}

NetlinkMessage netlink_error(const nlmsghdr& request, int error) {
    return NetlinkMessage(request, NLMSG_ERROR).append(bytes_of(nlmsgerr{-error, request}));
}

NetlinkMessage find_file(const nlmsghdr& request, ConstBytes attributes, std::span<const Node> visible) {
    const ConstBytes kind = find_attribute(attributes, RDMA_NLDEV_ATTR_CHARDEV_TYPE);
    if (std::ranges::equal(kind, bytes_of("rdma_cm")))
        return describe_file(request, "rdma_cm", RDMA_USER_CM_ABI_VERSION);
    for (const Node& node : visible) {
        if (std::ranges::equal(kind, bytes_of("uverbs")) &&
            std::ranges::equal(find_attribute(attributes, RDMA_NLDEV_ATTR_DEV_INDEX), bytes_of(node.index))) {
            return describe_file(request, node.file_name(), node.abi_version)
                .put(RDMA_NLDEV_ATTR_UVERBS_DRIVER_ID, bytes_of(node.driver_id));
        }
    }
    return netlink_error(request, ENOENT);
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

std::vector<std::uint8_t> answer_netlink(ConstBytes request, std::uint64_t part, std::span<const Node> visible) {
    if (request.size() < sizeof(nlmsghdr)) return {};
    const auto header = load<nlmsghdr>(request.data());
    const unsigned operation = RDMA_NL_GET_OP(header.nlmsg_type);
    if (operation == RDMA_NLDEV_CMD_GET && (header.nlmsg_flags & NLM_F_DUMP) != 0) {
        if (part < visible.size()) return describe_device(header, visible[part]).bytes;
        if (part > visible.size()) return {};
        return NetlinkMessage(header, NLMSG_DONE, NLM_F_MULTI).append(bytes_of(0)).bytes;
    }
    if (part > 0) return {};
    if (operation == RDMA_NLDEV_CMD_GET_CHARDEV)
        return find_file(header, request.subspan(sizeof header), visible).bytes;
    if (operation == RDMA_NLDEV_CMD_SYS_GET) {
        // DMA goes through the process's own page tables, so it follows a copy on write.
        return NetlinkMessage(header, header.nlmsg_type).put(RDMA_NLDEV_SYS_ATTR_COPY_ON_FORK, bytes_of(true)).bytes;
    }
    return netlink_error(header, EOPNOTSUPP).bytes;
}

} // namespace rnicsim::exec
