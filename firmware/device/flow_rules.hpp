#pragma once

#include <rnicsim/device/queue_pairs.hpp>

namespace rnicsim::device {

/// The rules that steer frames to raw packet QPs.
class FlowRules {
public:
    FlowRules(const Capabilities& limits, roce::Control& transport, QueuePairs& qps)
        : limits_(limits), transport_(transport), qps_(qps) {}

    Reply run(const command::CreateFlow& command);
    Reply run(const command::DestroyFlow& command);
    void clear();

private:
    const Capabilities& limits_;
    roce::Control& transport_;
    QueuePairs& qps_;
    HandleTable<FlowHandle, FlowTargets> flows_{"flow rule"};
};

} // namespace rnicsim::device
