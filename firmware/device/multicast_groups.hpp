#pragma once

#include <rnicsim/device/queue_pairs.hpp>

#include <map>
#include <set>

namespace rnicsim::device {

/// Which QPs are attached to which groups.
class MulticastGroups {
public:
    MulticastGroups(const Capabilities& limits, roce::Control& transport, QueuePairs& qps)
        : limits_(limits), transport_(transport), qps_(qps) {}

    Reply run(const command::AttachMulticast& command);
    Reply run(const command::DetachMulticast& command);
    void clear();

private:
    const Capabilities& limits_;
    roce::Control& transport_;
    QueuePairs& qps_;
    std::map<Gid, std::set<QpHandle>> members_; ///< no group is empty
};

} // namespace rnicsim::device
