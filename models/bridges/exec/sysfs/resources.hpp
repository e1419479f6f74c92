/// What `rdma resource` lists: the objects of an adapter, as RDMA netlink describes them.
#pragma once

#include <rnicsim/exec/cm/id_table.hpp>
#include <rnicsim/exec/sysfs/netlink_attributes.hpp>
#include <rnicsim/exec/uverbs/verbs_device.hpp>

namespace rnicsim::exec {

struct ResourceEntry {
    std::uint32_t id = 0; ///< by which a request may ask for it alone
    AttributeList attributes;
};

struct ResourceKind {
    std::string_view name;
    std::uint16_t command = 0; ///< RDMA_NLDEV_CMD_RES_*_GET
    std::uint16_t table_attribute = 0;
    std::uint16_t entry_attribute = 0;
    std::uint16_t id_attribute = 0;
    bool has_port = false;
    /// In the order of their ids.
    std::vector<ResourceEntry> (*list)(const VerbsDevice& device, IdTable& ids) = nullptr;
};

std::span<const ResourceKind> resource_kinds();

} // namespace rnicsim::exec
