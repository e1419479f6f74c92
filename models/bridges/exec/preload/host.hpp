/// The simulated hosts, as a process sees them. None of this needs the process to have joined.
#pragma once

#include <rnicsim/abi/exec_hosts.hpp>

#include <span>
#include <string_view>

namespace rnicsim::exec {

struct Hosts {
    std::span<const HostTable::Entry> entries;
    std::uint32_t first_alias = 0;
    bool has_real_peers = false;
};

/// Empty outside `rnicsim exec`.
Hosts hosts();
/// The host to which the process is confined, if there is such a one; otherwise any_host.
std::uint32_t own_host();
/// The host with this IPv4 address, in host byte order, or any_host.
std::uint32_t host_at(std::uint32_t ipv4);
/// The N of a name that is `prefix` and N, if there is such a host; otherwise any_host.
std::uint32_t host_named(const char* name, std::string_view prefix);

/// Whether the process's view of the files has its own version of this absolute path.
bool is_host_path(std::string_view path);

} // namespace rnicsim::exec
