#include <rnicsim/exec/sysfs/resources.hpp>

#include <rnicsim/exec/uverbs/user_context.hpp>

#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/rdma_netlink.h>

namespace rnicsim::exec {
namespace {

using Entries = std::vector<ResourceEntry>;

/// Calls `visit(context, key, object)` for the objects of all contexts that are open.
void for_each_object(const VerbsDevice& device, const auto& visit) {
    for (UserContext* context : device.contexts) {
        if (context->is_closing()) continue;
        for (const auto& [key, object] : context->objects().all()) visit(*context, key, object);
    }
}

/// An object that several contexts have open is listed once.
Entries in_order(Entries entries) {
    std::ranges::stable_sort(entries, {}, &ResourceEntry::id);
    const auto same = [](const ResourceEntry& a, const ResourceEntry& b) { return a.id == b.id; };
    entries.erase(std::unique(entries.begin(), entries.end(), same), entries.end());
    return entries;
}

/// `describe(attributes, context, handle, object)` adds to the id and the owner.
Entries list_objects(const VerbsDevice& device, ObjectType type, std::uint16_t id_attribute, const auto& describe) {
    Entries entries;
    for_each_object(device, [&](const UserContext& context, const ObjectTable::Key& key, const UserObject& object) {
        if (key.first != type) return;
        AttributeList& attributes = entries.emplace_back(ResourceEntry{key.second}).attributes;
        attributes.put_u32(id_attribute, key.second).put_u32(RDMA_NLDEV_ATTR_RES_PID, context.owner());
        if (object.pd) attributes.put_u32(RDMA_NLDEV_ATTR_RES_PDN, raw(*object.pd));
        describe(attributes, context, key.second, object);
    });
    return in_order(std::move(entries));
}

/// The adapter's own list, which lacks a QP whose destruction its context has not heard of yet.
std::vector<const device::QpInfo*> qps_of(const VerbsDevice& device) {
    std::vector<const device::QpInfo*> qps;
    for (const QpHandle handle : device.node.adapter->firmware().qps()) {
        if (const device::QpInfo* qp = device.node.adapter->qp_table().find(handle)) qps.push_back(qp);
    }
    return qps;
}

Entries list_contexts(const VerbsDevice& device, IdTable& /*ids*/) {
    Entries entries;
    for (const UserContext* context : device.contexts) {
        if (context->is_closing()) continue;
        entries.emplace_back(ResourceEntry{raw(context->handle())})
            .attributes.put_u32(RDMA_NLDEV_ATTR_RES_CTXN, raw(context->handle()))
            .put_u32(RDMA_NLDEV_ATTR_RES_PID, context->owner());
    }
    return in_order(std::move(entries));
}

Entries list_pds(const VerbsDevice& device, IdTable& /*ids*/) {
    std::map<PdHandle, std::uint64_t> users;
    for_each_object(device, [&](const auto& /*context*/, const auto& /*key*/, const UserObject& object) {
        if (object.pd) ++users[*object.pd];
    });
    return list_objects(device, ObjectType::pd, RDMA_NLDEV_ATTR_RES_PDN,
                        [&](AttributeList& pd, const UserContext& context, std::uint32_t handle, const UserObject&) {
                            pd.put_u64(RDMA_NLDEV_ATTR_RES_USECNT, users[PdHandle{handle}])
                                .put_u32(RDMA_NLDEV_ATTR_RES_CTXN, raw(context.handle()));
                        });
}

Entries list_cqs(const VerbsDevice& device, IdTable& /*ids*/) {
    std::map<CqHandle, std::uint64_t> users;
    for_each_object(device, [&](const UserContext& context, const ObjectTable::Key& key, const UserObject& object) {
        if (object.cq) ++users[*object.cq];
        const bool is_qp = key.first == ObjectType::qp;
        if (!is_qp && key.first != ObjectType::work_queue) return;
        const device::QpInfo* qp = device.node.adapter->qp_table().find(QpHandle{key.second});
        if (qp == nullptr || qp->type == QpType::xrc_receive) return;
        if (is_qp) ++users[context.provider().visible_cq(qp->send_cq)];
        if (qp->type != QpType::xrc_send) ++users[context.provider().visible_cq(qp->receive_cq)];
    });
    return list_objects(
        device, ObjectType::cq, RDMA_NLDEV_ATTR_RES_CQN,
        [&](AttributeList& cq, const UserContext& context, std::uint32_t handle, const UserObject& object) {
            cq.put_u32(RDMA_NLDEV_ATTR_RES_CQE, object.entries)
                .put_u64(RDMA_NLDEV_ATTR_RES_USECNT, users[CqHandle{handle}])
                .put_u8(RDMA_NLDEV_ATTR_DEV_DIM, 0)
                .put_u32(RDMA_NLDEV_ATTR_RES_CTXN, raw(context.handle()));
        });
}

// Linux shows the keys only to an administrator.
Entries list_mrs(const VerbsDevice& device, IdTable& /*ids*/) {
    return list_objects(device, ObjectType::mr, RDMA_NLDEV_ATTR_RES_MRN,
                        [](AttributeList& mr, const UserContext&, std::uint32_t, const UserObject& object) {
                            mr.put_u64(RDMA_NLDEV_ATTR_RES_MRLEN, object.range.length);
                        });
}

/// As runs of consecutive numbers, and no more of them than leave an SRQ's entry room in a datagram.
AttributeList describe_qp_numbers(const std::set<std::uint32_t>& numbers) {
    constexpr std::size_t most_bytes = 3072;
    AttributeList runs;
    for (auto next = numbers.begin(); next != numbers.end() && runs.bytes().size() < most_bytes;) {
        const std::uint32_t first = *next;
        std::uint32_t last = first;
        while (++next != numbers.end() && *next == last + 1) ++last;
        AttributeList run;
        if (first == last) {
            run.put_u32(RDMA_NLDEV_ATTR_RES_LQPN, first);
        } else {
            run.put_u32(RDMA_NLDEV_ATTR_MIN_RANGE, first).put_u32(RDMA_NLDEV_ATTR_MAX_RANGE, last);
        }
        runs.nest(RDMA_NLDEV_ATTR_RES_QP_ENTRY, run);
    }
    return runs;
}

Entries list_srqs(const VerbsDevice& device, IdTable& /*ids*/) {
    std::map<SrqHandle, std::set<std::uint32_t>> users;
    for (const device::QpInfo* qp : qps_of(device)) users[qp->srq].insert(raw(qp->number));
    return list_objects(device, ObjectType::srq, RDMA_NLDEV_ATTR_RES_SRQN,
                        [&](AttributeList& srq, const UserContext&, std::uint32_t handle, const UserObject& object) {
                            srq.put_u8(RDMA_NLDEV_ATTR_RES_TYPE, object.cq ? IB_UVERBS_SRQT_XRC : IB_UVERBS_SRQT_BASIC)
                                .nest(RDMA_NLDEV_ATTR_RES_QP, describe_qp_numbers(users[SrqHandle{handle}]));
                            if (object.cq) srq.put_u32(RDMA_NLDEV_ATTR_RES_CQN, raw(*object.cq));
                        });
}

AttributeList describe_qp(const Node& node, const device::QpInfo& qp) {
    const QpAttributes now = node.adapter->backend().control().query_qp(qp.handle);
    AttributeList attributes;
    if (now.state != QpState::reset) attributes.put_u32(RDMA_NLDEV_ATTR_PORT_INDEX, now.port);
    attributes.put_u32(RDMA_NLDEV_ATTR_RES_LQPN, raw(qp.number))
        .put_u32(RDMA_NLDEV_ATTR_RES_SQ_PSN, now.send_psn)
        .put_u8(RDMA_NLDEV_ATTR_RES_TYPE, raw(qp.type))
        .put_u8(RDMA_NLDEV_ATTR_RES_STATE, raw(now.state));
    const bool has_peer = qp.type == QpType::rc || qp.type == QpType::uc;
    if (has_peer) {
        attributes.put_u32(RDMA_NLDEV_ATTR_RES_RQPN, raw(now.destination_qp))
            .put_u32(RDMA_NLDEV_ATTR_RES_RQ_PSN, now.receive_psn);
    }
    if (has_peer || is_xrc(qp.type)) attributes.put_u8(RDMA_NLDEV_ATTR_RES_PATH_MIG_STATE, raw(now.migration_state));
    return attributes;
}

Entries list_qps(const VerbsDevice& device, IdTable& /*ids*/) {
    std::map<QpHandle, int> owners;
    for_each_object(device, [&](const UserContext& context, const ObjectTable::Key& key, const UserObject&) {
        if (key.first == ObjectType::qp) owners.emplace(QpHandle{key.second}, context.owner());
    });
    Entries entries;
    for (const device::QpInfo* qp : qps_of(device)) {
        const auto owner = owners.find(qp->handle);
        if (owner == owners.end() && qp->type != QpType::gsi) continue;
        AttributeList attributes = describe_qp(device.node, *qp);
        if (owner == owners.end()) {
            attributes.put_text(RDMA_NLDEV_ATTR_RES_KERN_NAME, "ib_core");
        } else {
            attributes.put_u32(RDMA_NLDEV_ATTR_RES_PID, owner->second);
            if (qp->type != QpType::xrc_receive) attributes.put_u32(RDMA_NLDEV_ATTR_RES_PDN, raw(qp->pd));
        }
        entries.push_back({raw(qp->number), std::move(attributes)});
    }
    return in_order(std::move(entries));
}

/// As Linux's enum rdma_cm_state, which stays at `connect` for the rest of a connection's life.
std::uint8_t linux_state_of(CmState state) {
    enum : std::uint8_t { idle = 0, address_resolved = 2, route_resolved = 4, connect = 5, bound = 7, listen = 8 };
    switch (state) {
    case CmState::idle: return idle;
    case CmState::bound: return bound;
    case CmState::listening: return listen;
    case CmState::address_resolved: return address_resolved;
    case CmState::route_resolved: return route_resolved;
    default: return connect;
    }
}

void put_address(AttributeList& attributes, std::uint16_t type, const sockaddr_in6& address) {
    if (address.sin6_family == AF_UNSPEC) return;
    std::array<std::uint8_t, sizeof(sockaddr_storage)> storage{};
    store(storage.data(), address);
    attributes.put(type, storage);
}

// As in Linux, one that listens on the wildcard address appears on every adapter that it serves.
Entries list_cm_ids(const VerbsDevice& device, IdTable& ids) {
    Entries entries;
    for (const auto& [number, id] : ids) {
        const bool listens_here = id.node == nullptr && id.state == CmState::listening &&
                                  (id.confined_to == any_host || id.confined_to == device.node.index);
        if ((id.node != &device.node && !listens_here) || id.channel == nullptr) continue;
        AttributeList& attributes = entries.emplace_back(ResourceEntry{number}).attributes;
        if (!listens_here) attributes.put_u32(RDMA_NLDEV_ATTR_PORT_INDEX, 1);
        attributes.put_u32(RDMA_NLDEV_ATTR_RES_CM_IDN, number)
            .put_u32(RDMA_NLDEV_ATTR_RES_PID, id.channel->opener())
            .put_u32(RDMA_NLDEV_ATTR_RES_PS, id.port_space)
            .put_u8(RDMA_NLDEV_ATTR_RES_STATE, linux_state_of(id.state));
        put_address(attributes, RDMA_NLDEV_ATTR_RES_SRC_ADDR, id.source);
        put_address(attributes, RDMA_NLDEV_ATTR_RES_DST_ADDR, id.destination);
    }
    return entries;
}

} // namespace

std::span<const ResourceKind> resource_kinds() {
    static constexpr auto kinds = std::to_array<ResourceKind>({
        {"pd", RDMA_NLDEV_CMD_RES_PD_GET, RDMA_NLDEV_ATTR_RES_PD, RDMA_NLDEV_ATTR_RES_PD_ENTRY, RDMA_NLDEV_ATTR_RES_PDN,
         false, list_pds},
        {"cq", RDMA_NLDEV_CMD_RES_CQ_GET, RDMA_NLDEV_ATTR_RES_CQ, RDMA_NLDEV_ATTR_RES_CQ_ENTRY, RDMA_NLDEV_ATTR_RES_CQN,
         false, list_cqs},
        {"qp", RDMA_NLDEV_CMD_RES_QP_GET, RDMA_NLDEV_ATTR_RES_QP, RDMA_NLDEV_ATTR_RES_QP_ENTRY,
         RDMA_NLDEV_ATTR_RES_LQPN, true, list_qps},
        {"cm_id", RDMA_NLDEV_CMD_RES_CM_ID_GET, RDMA_NLDEV_ATTR_RES_CM_ID, RDMA_NLDEV_ATTR_RES_CM_ID_ENTRY,
         RDMA_NLDEV_ATTR_RES_CM_IDN, true, list_cm_ids},
        {"mr", RDMA_NLDEV_CMD_RES_MR_GET, RDMA_NLDEV_ATTR_RES_MR, RDMA_NLDEV_ATTR_RES_MR_ENTRY, RDMA_NLDEV_ATTR_RES_MRN,
         false, list_mrs},
        {"ctx", RDMA_NLDEV_CMD_RES_CTX_GET, RDMA_NLDEV_ATTR_RES_CTX, RDMA_NLDEV_ATTR_RES_CTX_ENTRY,
         RDMA_NLDEV_ATTR_RES_CTXN, false, list_contexts},
        {"srq", RDMA_NLDEV_CMD_RES_SRQ_GET, RDMA_NLDEV_ATTR_RES_SRQ, RDMA_NLDEV_ATTR_RES_SRQ_ENTRY,
         RDMA_NLDEV_ATTR_RES_SRQN, false, list_srqs},
    });
    return kinds;
}

} // namespace rnicsim::exec
