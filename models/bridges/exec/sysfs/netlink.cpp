#include <rnicsim/exec/sysfs/netlink.hpp>

#include <rnicsim/abi/exec_protocol.hpp>

#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>
#include <rdma/rdma_user_cm.h>
#include <sys/sysmacros.h>

namespace rnicsim::exec {
namespace {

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
        .put(RDMA_NLDEV_ATTR_DEV_NODE_TYPE, bytes_of(Node::channel_adapter));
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
