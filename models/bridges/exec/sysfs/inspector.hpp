#pragma once

#include <rnicsim/exec/cm/connection_manager.hpp>
#include <rnicsim/exec/uverbs/verbs_device.hpp>

namespace rnicsim::exec {

/// Answers what programs ask about the adapters through netlink and sysfs.
class Inspector {
public:
    /// A device is null while its driver is down.
    Inspector(const Nodes& nodes, const std::vector<VerbsDevice*>& devices, ConnectionManager& connections)
        : nodes_(nodes), devices_(devices), connections_(connections) {}

    Result answer(Thread& caller, Call call, std::uint64_t file, ConstBytes payload);

private:
    const Nodes& nodes_;
    const std::vector<VerbsDevice*>& devices_;
    ConnectionManager& connections_;
};

} // namespace rnicsim::exec
