#include <rnicsim/exec/sysfs/inspector.hpp>

#include <rnicsim/exec/sysfs/live_attributes.hpp>
#include <rnicsim/exec/sysfs/netlink.hpp>

#include <sys/mman.h>

namespace rnicsim::exec {

Result Inspector::answer(Thread& caller, Call call, std::uint64_t file, ConstBytes payload) {
    const Process& process = caller.process();
    if (call == Call::attribute) {
        refresh_attribute(nodes_, process.id(), static_cast<int>(file));
        return {};
    }
    const std::span all(devices_);
    const NetlinkView view{process.host() == any_host ? all : all.subspan(process.host(), 1), connections_.ids()};
    // In a file, because a dump may have megabytes, and must be of one instant however slowly it is read.
    const std::vector<std::uint8_t> messages = answer_netlink(payload, static_cast<std::uint32_t>(file), view);
    FileDescriptor answer(memfd_create("rnicsim-netlink", MFD_CLOEXEC));
    require(answer && write(answer.get(), messages.data(), messages.size()) == std::ssize(messages), ENOBUFS);
    return {.value = messages.size(), .descriptor = std::move(answer)};
}

} // namespace rnicsim::exec
