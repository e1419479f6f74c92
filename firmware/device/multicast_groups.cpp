#include <rnicsim/device/multicast_groups.hpp>

#include <rnicsim/abi/addresses.hpp>
#include <rnicsim/device/command_checks.hpp>

namespace rnicsim::device {

Reply MulticastGroups::run(const command::AttachMulticast& command) {
    require_feature(limits_, features::multicast, "multicast");
    require(qps_.type_of(command.qp) == QpType::ud && is_multicast(command.group), "multicast-group",
            "only a UD QP can be attached, and only to a multicast GID");
    const auto group = members_.find(command.group);
    if (group != members_.end() && group->second.contains(command.qp)) return {};
    if (group == members_.end() ? members_.size() >= limits_.max_multicast_groups
                                : group->second.size() >= limits_.max_group_members) {
        refuse(Error::no_resources, "resource-limit", "there can be {} multicast groups, each of {} QPs{}",
               limits_.max_multicast_groups, limits_.max_group_members,
               advice_to_raise(group == members_.end() ? "multicast_groups" : ""));
    }
    require_done(transport_.attach_multicast(command.qp, command.group));
    members_[command.group].insert(command.qp);
    qps_.count_group(command.qp, +1);
    return {};
}

Reply MulticastGroups::run(const command::DetachMulticast& command) {
    require_feature(limits_, features::multicast, "multicast");
    qps_.check(command.qp);
    const auto group = members_.find(command.group);
    require(group != members_.end() && group->second.contains(command.qp), "multicast-group",
            "QP {} is not attached to this group", raw(command.qp));
    transport_.detach_multicast(command.qp, command.group);
    qps_.count_group(command.qp, -1);
    group->second.erase(command.qp);
    if (group->second.empty()) members_.erase(group);
    return {};
}

void MulticastGroups::clear() {
    while (!members_.empty()) {
        const auto& [group, members] = *members_.begin();
        run(command::DetachMulticast{*members.begin(), group});
    }
}

} // namespace rnicsim::device
