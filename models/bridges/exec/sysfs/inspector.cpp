#include <rnicsim/exec/sysfs/inspector.hpp>

#include <rnicsim/exec/sysfs/netlink.hpp>

namespace rnicsim::exec {

Result Inspector::answer(Thread& caller, Call call, std::uint64_t file, ConstBytes payload) {
    require(call == Call::netlink, EPROTO);
    const std::uint32_t host = caller.process().host();
    return {.payload =
                answer_netlink(payload, file, host == any_host ? std::span(nodes_) : std::span(&nodes_[host], 1))};
}

} // namespace rnicsim::exec
