#pragma once

#include <rnicsim/abi/verbs.hpp>

#include <algorithm>
#include <map>
#include <vector>

namespace rnicsim::roce {

/// The QPs that are attached to each multicast group, in the order in which they were.
class MulticastTable {
public:
    void attach(QpHandle qp, const Gid& group) {
        std::vector<QpHandle>& members = groups_[group];
        if (std::ranges::find(members, qp) == members.end()) members.push_back(qp);
    }
    /// False if the QP was not attached.
    bool detach(QpHandle qp, const Gid& group) {
        const auto found = groups_.find(group);
        if (found == groups_.end() || std::erase(found->second, qp) == 0) return false;
        if (found->second.empty()) groups_.erase(found);
        return true;
    }
    void detach_from_all(QpHandle qp) {
        for (auto& [group, members] : groups_) std::erase(members, qp);
        std::erase_if(groups_, [](const auto& group) { return group.second.empty(); });
    }
    std::span<const QpHandle> members_of(const Gid& group) const {
        const auto found = groups_.find(group);
        return found != groups_.end() ? found->second : std::span<const QpHandle>{};
    }

private:
    std::map<Gid, std::vector<QpHandle>> groups_;
};

} // namespace rnicsim::roce
