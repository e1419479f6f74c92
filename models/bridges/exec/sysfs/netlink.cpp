#include <rnicsim/exec/sysfs/netlink.hpp>

#include <rnicsim/exec/sysfs/port_counters.hpp>
#include <rnicsim/exec/sysfs/resources.hpp>
#include <rnicsim/exec/uverbs/device_attributes.hpp>

#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>
#include <rdma/rdma_user_cm.h>
#include <sys/sysmacros.h>

namespace rnicsim::exec {
namespace {

/// The attributes of each message of an answer.
using Messages = std::vector<AttributeList>;

struct Query {
    const NetlinkView& view;
    RequestAttributes attributes;
    bool is_dump = false;

    /// Refuses unless it names a device that the process sees, and no port but the first.
    const VerbsDevice& device() const {
        const std::uint32_t index = attributes.required_u32(RDMA_NLDEV_ATTR_DEV_INDEX);
        require(attributes.u32(RDMA_NLDEV_ATTR_PORT_INDEX).value_or(1) == 1);
        for (const VerbsDevice* each : view.devices) {
            if (each != nullptr && each->node.index == index) return *each;
        }
        throw Refusal{EINVAL};
    }
    bool names_port() const { return attributes.u32(RDMA_NLDEV_ATTR_PORT_INDEX).has_value(); }
};

AttributeList about(const Node& node) {
    return AttributeList()
        .put_u32(RDMA_NLDEV_ATTR_DEV_INDEX, node.index)
        .put_text(RDMA_NLDEV_ATTR_DEV_NAME, node.device_name());
}

AttributeList about_port(const Node& node) { return about(node).put_u32(RDMA_NLDEV_ATTR_PORT_INDEX, 1); }

/// Of the device that is named, or in a dump of each.
Messages per_device(const Query& query, const auto& describe) {
    if (!query.is_dump) return {describe(query.device())};
    Messages messages;
    for (const VerbsDevice* device : query.view.devices) {
        if (device != nullptr) messages.push_back(describe(*device));
    }
    return messages;
}

AttributeList describe_device(const VerbsDevice& device) {
    const Node& node = device.node;
    return about_port(node) // here it stands for the number of ports
        .put_u64(RDMA_NLDEV_ATTR_CAP_FLAGS, device_flags_of(node))
        .put_text(RDMA_NLDEV_ATTR_FW_VERSION, firmware_version_text)
        .put_u64(RDMA_NLDEV_ATTR_NODE_GUID, node.capabilities.node_guid)
        .put_u64(RDMA_NLDEV_ATTR_SYS_IMAGE_GUID, node.capabilities.node_guid)
        .put_u8(RDMA_NLDEV_ATTR_DEV_NODE_TYPE, Node::channel_adapter)
        .put_u8(RDMA_NLDEV_ATTR_DEV_DIM, 0)
        .put_text(RDMA_NLDEV_ATTR_DEV_PROTOCOL, "roce");
}

AttributeList describe_port(const Query& query) {
    require(query.is_dump || query.names_port());
    const Node& node = query.device().node;
    const ib_uverbs_query_port_resp port = present_port_attributes(node);
    return about_port(node)
        .put_u8(RDMA_NLDEV_ATTR_PORT_STATE, port.state)
        .put_u8(RDMA_NLDEV_ATTR_PORT_PHYS_STATE, port.phys_state)
        .put_u32(RDMA_NLDEV_ATTR_NDEV_INDEX, node.interface_index())
        .put_text(RDMA_NLDEV_ATTR_NDEV_NAME, node.interface_name());
}

AttributeList describe_file(const Query& query) {
    const auto file = [](const std::string& name, std::uint64_t abi_version) {
        return AttributeList()
            .put_u64(RDMA_NLDEV_ATTR_CHARDEV, makedev(device_major, device_minor))
            .put_u64(RDMA_NLDEV_ATTR_CHARDEV_ABI, abi_version)
            .put_text(RDMA_NLDEV_ATTR_CHARDEV_NAME, name);
    };
    const std::optional<std::string_view> kind = query.attributes.text(RDMA_NLDEV_ATTR_CHARDEV_TYPE);
    require(kind.has_value() && !query.is_dump);
    if (kind == "rdma_cm") return file("rdma_cm", RDMA_USER_CM_ABI_VERSION);
    require(kind == "uverbs", ENOENT);
    const Node& node = query.device().node;
    return file(node.file_name(), node.abi_version).put_u32(RDMA_NLDEV_ATTR_UVERBS_DRIVER_ID, node.driver_id);
}

// The adapters are seen from every network namespace. DMA goes through the process's own page tables, so it follows
// a copy on write.
AttributeList describe_system(const Query& query) {
    require(!query.is_dump);
    return AttributeList().put_u8(RDMA_NLDEV_SYS_ATTR_NETNS_MODE, 1).put_u8(RDMA_NLDEV_SYS_ATTR_COPY_ON_FORK, 1);
}

AttributeList count_resources(const VerbsDevice& device, IdTable& ids) {
    AttributeList table;
    for (const ResourceKind& kind : resource_kinds()) {
        table.nest(RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY,
                   AttributeList()
                       .put_text(RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_NAME, kind.name)
                       .put_u64(RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_CURR, kind.list(device, ids).size()));
    }
    return about(device.node).nest(RDMA_NLDEV_ATTR_RES_SUMMARY, table);
}

Messages describe_resources(const Query& query, const ResourceKind& kind) {
    const VerbsDevice& device = query.device();
    std::vector<ResourceEntry> entries = kind.list(device, query.view.ids);
    if (kind.has_port && query.names_port()) {
        std::erase_if(entries, [](const ResourceEntry& entry) {
            return !RequestAttributes(entry.attributes.bytes()).u32(RDMA_NLDEV_ATTR_PORT_INDEX);
        });
    }
    if (!query.is_dump) {
        require(query.names_port() == kind.has_port);
        const auto found =
            std::ranges::find(entries, query.attributes.required_u32(kind.id_attribute), &ResourceEntry::id);
        require(found != entries.end(), ENOENT);
        return {about(device.node).append(found->attributes)};
    }
    // A message must fit the page that its reader offers.
    constexpr std::size_t largest_table = 3584;
    Messages tables;
    for (const ResourceEntry& entry : entries) {
        if (tables.empty() || tables.back().bytes().size() + entry.attributes.bytes().size() > largest_table)
            tables.emplace_back();
        tables.back().nest(kind.entry_attribute, entry.attributes);
    }
    for (AttributeList& table : tables) table = about(device.node).nest(kind.table_attribute, table);
    return tables;
}

/// With each counter's value, or else with its index.
AttributeList describe_counters(const Query& query, bool with_values) {
    require(query.names_port() && !query.is_dump);
    const Node& node = query.device().node;
    AttributeList table;
    std::uint32_t index = 0;
    for (const auto& [name, value] : driver_counters(node)) {
        AttributeList entry;
        entry.put_text(RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_NAME, name);
        if (with_values) {
            entry.put_u64(RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_VALUE, value);
        } else {
            entry.put_u32(RDMA_NLDEV_ATTR_STAT_HWCOUNTER_INDEX, index++);
        }
        table.nest(RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY, entry);
    }
    require(!table.bytes().empty());
    return about_port(node).nest(RDMA_NLDEV_ATTR_STAT_HWCOUNTERS, table);
}

// The adapter counts for the whole port, so no QP or region has counters of its own.
Messages describe_statistics(const Query& query) {
    const std::optional<std::uint32_t> subject = query.attributes.u32(RDMA_NLDEV_ATTR_STAT_RES);
    if (!subject) return {describe_counters(query, true)};
    require(*subject == RDMA_NLDEV_ATTR_RES_QP || *subject == RDMA_NLDEV_ATTR_RES_MR);
    const Node& node = query.device().node;
    if (query.is_dump) return {};
    require(*subject == RDMA_NLDEV_ATTR_RES_QP && !query.attributes.u32(RDMA_NLDEV_ATTR_STAT_COUNTER_ID), ENOENT);
    require(query.names_port());
    return {about_port(node).put_u32(RDMA_NLDEV_ATTR_STAT_MODE, RDMA_COUNTER_MODE_NONE)};
}

Messages carry_out(std::uint16_t type, const Query& query) {
    require(RDMA_NL_GET_CLIENT(type) == RDMA_NL_NLDEV);
    const unsigned command = RDMA_NL_GET_OP(type);
    switch (command) {
    case RDMA_NLDEV_CMD_GET: return per_device(query, describe_device);
    case RDMA_NLDEV_CMD_PORT_GET: return {describe_port(query)};
    case RDMA_NLDEV_CMD_GET_CHARDEV: return {describe_file(query)};
    case RDMA_NLDEV_CMD_SYS_GET: return {describe_system(query)};
    case RDMA_NLDEV_CMD_RES_GET:
        return per_device(query, [&](const VerbsDevice& device) { return count_resources(device, query.view.ids); });
    case RDMA_NLDEV_CMD_STAT_GET: return describe_statistics(query);
    case RDMA_NLDEV_CMD_STAT_GET_STATUS: return {describe_counters(query, false)};
    // Linux keeps these for an administrator.
    case RDMA_NLDEV_CMD_SET:
    case RDMA_NLDEV_CMD_NEWLINK:
    case RDMA_NLDEV_CMD_DELLINK:
    case RDMA_NLDEV_CMD_SYS_SET:
    case RDMA_NLDEV_CMD_STAT_SET:
    case RDMA_NLDEV_CMD_STAT_DEL:
    case RDMA_NLDEV_CMD_RES_QP_GET_RAW:
    case RDMA_NLDEV_CMD_RES_CQ_GET_RAW:
    case RDMA_NLDEV_CMD_RES_MR_GET_RAW: throw Refusal{EPERM};
    default: break;
    }
    const auto kind = std::ranges::find(resource_kinds(), command, &ResourceKind::command);
    require(kind != resource_kinds().end());
    return describe_resources(query, *kind);
}

/// Calls `send(type, flags, body)` for each message of the answer.
void answer_request(const nlmsghdr& request, ConstBytes attributes, const NetlinkView& view, const auto& send) {
    int error = 0;
    try {
        if ((request.nlmsg_flags & NLM_F_REQUEST) != 0 && request.nlmsg_type >= NLMSG_MIN_TYPE) {
            const Query query{view, RequestAttributes(attributes), (request.nlmsg_flags & NLM_F_DUMP) != 0};
            for (const AttributeList& message : carry_out(request.nlmsg_type, query))
                send(request.nlmsg_type, query.is_dump ? NLM_F_MULTI : 0, message.bytes());
            if (query.is_dump) return send(NLMSG_DONE, NLM_F_MULTI, bytes_of(error));
        }
    } catch (const Refusal& refusal) {
        error = refusal.error;
    }
    if (error != 0 || (request.nlmsg_flags & NLM_F_ACK) != 0)
        send(NLMSG_ERROR, NLM_F_CAPPED, bytes_of(nlmsgerr{-error, request}));
}

} // namespace

std::vector<std::uint8_t> answer_netlink(ConstBytes datagram, std::uint32_t port_id, const NetlinkView& view) {
    std::vector<std::uint8_t> answer;
    while (datagram.size() >= sizeof(nlmsghdr)) {
        const auto request = load<nlmsghdr>(datagram.data());
        if (request.nlmsg_len < sizeof request || request.nlmsg_len > datagram.size()) break;
        answer_request(request, datagram.first(request.nlmsg_len).subspan(sizeof request), view,
                       [&](std::uint16_t type, std::uint16_t flags, ConstBytes body) {
                           const auto length = static_cast<std::uint32_t>(sizeof request + body.size());
                           const nlmsghdr header{length, type, flags, request.nlmsg_seq, port_id};
                           for (const ConstBytes part : {bytes_of(header), body})
                               answer.insert(answer.end(), part.begin(), part.end());
                       });
        datagram = datagram.subspan(std::min<std::size_t>(NLMSG_ALIGN(request.nlmsg_len), datagram.size()));
    }
    return answer;
}

} // namespace rnicsim::exec
