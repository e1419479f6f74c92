#include <rnicsim/exec/sysfs/live_attributes.hpp>

#include <rnicsim/abi/exec_attributes.hpp>
#include <rnicsim/exec/result.hpp>
#include <rnicsim/exec/sysfs/port_counters.hpp>
#include <rnicsim/exec/uverbs/device_attributes.hpp>

#include <charconv>
#include <filesystem>

#include <fcntl.h>

namespace rnicsim::exec {
namespace {

std::string value_at(const Nodes& nodes, std::string_view path) {
    const std::size_t start = path.rfind(adapters_folder);
    require(start != std::string_view::npos);
    path.remove_prefix(start);
    std::size_t host = nodes.size();
    std::from_chars(path.data() + adapters_folder.size(), path.data() + path.size(), host, 16);
    require(host < nodes.size() && nodes[host].adapter != nullptr);
    const std::string port = adapter_path(nodes[host]) + "/ports/1/";
    require(path.starts_with(port));
    for (const LiveAttribute& attribute : live_attributes(nodes[host])) {
        if (attribute.path == path.substr(port.size())) return attribute.value;
    }
    throw Refusal{EINVAL};
}

} // namespace

std::vector<LiveAttribute> live_attributes(const Node& node) {
    const ib_uverbs_query_port_resp port = present_port_attributes(node);
    const bool active = port.state == port_state::active;
    std::vector<LiveAttribute> all{
        {"state", fmt::format("{}: {}", port.state, active ? "ACTIVE" : "DOWN")},
        {"phys_state", fmt::format("{}: {}", port.phys_state, active ? "LinkUp" : "Disabled")}};
    for (const auto& [name, value] : standard_counters(node))
        all.push_back({fmt::format("counters/{}", name), std::to_string(value)});
    for (const auto& [name, value] : driver_counters(node))
        all.push_back({fmt::format("hw_counters/{}", name), std::to_string(value)});
    return all;
}

std::string pci_function_path(const Node& node) { return fmt::format("{}{:04x}:01:00.0", adapters_folder, node.index); }
std::string adapter_path(const Node& node) { return pci_function_path(node) + "/infiniband/" + node.device_name(); }

void refresh_attribute(const Nodes& nodes, int process, int descriptor) {
    // Held by ourselves, the file cannot be exchanged between the checks and the write.
    const FileDescriptor held(open(fmt::format("/proc/{}/fd/{}", process, descriptor).c_str(), O_PATH | O_CLOEXEC));
    struct stat status {};
    require(held && fstat(held.get(), &status) == 0, EBADF);
    require(is_live_attribute(status.st_mode) && status.st_uid == geteuid());
    const std::string file = fmt::format("/proc/self/fd/{}", held.get());
    std::error_code ignored;
    const std::string line = value_at(nodes, std::filesystem::read_symlink(file, ignored).string()) + '\n';

    // It stays the same file, so that every descriptor sees the value, and is never empty in between.
    chmod(file.c_str(), live_attribute_mode | S_IWUSR);
    const FileDescriptor output(open(file.c_str(), O_WRONLY | O_CLOEXEC));
    chmod(file.c_str(), live_attribute_mode);
    require(output && write(output.get(), line.data(), line.size()) == std::ssize(line), EIO);
    require(status.st_size <= std::ssize(line) || ftruncate(output.get(), std::ssize(line)) == 0, EIO);
}

} // namespace rnicsim::exec
