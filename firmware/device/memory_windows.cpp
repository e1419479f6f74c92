#include <rnicsim/device/memory_windows.hpp>

#include <rnicsim/device/command_checks.hpp>

namespace rnicsim::device {

Reply MemoryWindows::run(const command::CreateWindow& command) {
    require_feature(limits_, features::windows, "memory windows");
    pds_.check(command.pd);
    require(command.type == WindowType::type1 || command.type == WindowType::type2, "command-field",
            "window type {} is unknown", raw(command.type));
    const MwHandle window = windows_.next(limits_.max_windows);
    const auto [error, key] = transport_.create_window(window, command.pd, command.type);
    require_done(error);
    windows_.add(command.pd);
    pds_.count_user(command.pd, +1);
    return {.handle = raw(window), .remote_key = key};
}

Reply MemoryWindows::run(const command::DestroyWindow& command) {
    pds_.count_user(windows_.at(command.window), -1);
    transport_.destroy_window(command.window);
    windows_.remove(command.window);
    return {};
}

void MemoryWindows::clear() {
    for (const MwHandle handle : windows_.handles()) run(command::DestroyWindow{handle});
}

} // namespace rnicsim::device
