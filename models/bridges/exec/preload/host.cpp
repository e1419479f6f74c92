#include "host.hpp"

#include "hooks.hpp"
#include "session.hpp"

#include <climits>
#include <cstdio>
#include <cstdlib>
#include <memory>

#include <arpa/inet.h>
#include <fcntl.h>
#include <netdb.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

namespace rnicsim::exec {
namespace {

[[gnu::noinline]] const HostTable* map_table() {
    const KeepErrno keep;
    std::array<char, PATH_MAX> path;
    snprintf(path.data(), path.size(), "%s/%s", run_directory(), host_table_name);
    const long file = syscall(SYS_open, path.data(), O_RDONLY | O_CLOEXEC);
    if (file < 0) return nullptr;
    const long table =
        syscall(SYS_mmap, nullptr, syscall(SYS_lseek, file, 0L, SEEK_END), PROT_READ, MAP_SHARED, file, 0L);
    syscall(SYS_close, file);
    return table != -1 ? reinterpret_cast<const HostTable*>(table) : nullptr;
}

using Text = std::array<char, INET_ADDRSTRLEN>;

Text name_of_host(std::uint32_t host) {
    Text name{};
    snprintf(name.data(), name.size(), "%s%u", host_prefix, host);
    return name;
}

Text address_of_host(std::uint32_t host) {
    Text text{};
    const std::uint32_t address = htonl(hosts().entries[host].ipv4);
    inet_ntop(AF_INET, &address, text.data(), text.size());
    return text;
}

/// What a hostent points to.
struct HostDetails {
    std::array<char*, 2> addresses{};
    std::uint32_t address = 0;
    Text name{};
};

/// As gethostbyname_r() does. any_host stands for one that has no address of the family asked for.
int describe_host(std::uint32_t host, hostent* entry, std::span<char> room, hostent** found, int* error) {
    *found = nullptr;
    *error = host == any_host ? NO_DATA : NETDB_INTERNAL;
    if (host == any_host) return 0;
    void* place = room.data();
    std::size_t size = room.size();
    if (std::align(alignof(HostDetails), sizeof(HostDetails), place, size) == nullptr) return errno = ERANGE;
    auto& details = *new (place) HostDetails{.address = htonl(hosts().entries[host].ipv4), .name = name_of_host(host)};
    details.addresses[0] = reinterpret_cast<char*>(&details.address);
    *entry = {details.name.data(), &details.addresses[1], AF_INET, sizeof details.address, details.addresses.data()};
    *found = entry;
    *error = NETDB_SUCCESS;
    return 0;
}

hostent* describe_host(std::uint32_t host) {
    static hostent entry;
    static std::array<char, 2 * sizeof(HostDetails)> room;
    hostent* found = nullptr;
    describe_host(host, &entry, room, &found, &h_errno);
    return found;
}

std::uint32_t host_with(const void* address, socklen_t length, int family) {
    if (family != AF_INET || length != sizeof(in_addr)) return any_host;
    return host_at(ntohl(load<std::uint32_t>(static_cast<const std::uint8_t*>(address))));
}

} // namespace

Hosts hosts() {
    static std::atomic<const HostTable*> mapped;
    if (mapped == nullptr && run_directory() != nullptr) mapped = map_table();
    const HostTable* table = mapped;
    if (table == nullptr) return {};
    return {{reinterpret_cast<const HostTable::Entry*>(table + 1), table->count},
            table->first_alias,
            table->has_real_peers != 0};
}

std::uint32_t own_host() {
    const std::uint32_t host = confined_host();
    return host != any_host && host < hosts().entries.size() ? host : any_host;
}

std::uint32_t host_at(std::uint32_t ipv4) {
    const auto entries = hosts().entries;
    const auto found = std::ranges::find(entries, ipv4, &HostTable::Entry::ipv4);
    return found != entries.end() ? static_cast<std::uint32_t>(found - entries.begin()) : any_host;
}

std::uint32_t host_named(const char* name, std::string_view prefix) {
    if (name == nullptr || !std::string_view(name).starts_with(prefix)) return any_host;
    const char* digits = name + prefix.size();
    if (*digits < '0' || *digits > '9' || (digits[0] == '0' && digits[1] != 0)) return any_host;
    const KeepErrno keep;
    char* end = nullptr;
    const unsigned long host = strtoul(digits, &end, 10);
    return *end == 0 && host < hosts().entries.size() ? static_cast<std::uint32_t>(host) : any_host;
}

bool is_host_path(std::string_view path) {
    constexpr std::string_view interfaces = "/sys/class/net";
    if (path == "/proc/cpuinfo") return process.simulated_clocks;
    if (path.starts_with(interfaces)) {
        path.remove_prefix(std::min(path.size(), interfaces.size() + 1));
        return own_host() != any_host || path.starts_with(interface_prefix);
    }
    return (path == "/proc/sys/kernel/hostname" || path == "/proc/sys/kernel/random/boot_id") && own_host() != any_host;
}

HOOK(int, uname, utsname* names) {
    if (syscall(SYS_uname, names) != 0) return -1;
    if (const std::uint32_t host = own_host(); host != any_host)
        snprintf(names->nodename, sizeof names->nodename, "%s", name_of_host(host).data());
    return 0;
}

HOOK(int, gethostname, char* name, size_t room) {
    const std::uint32_t host = own_host();
    if (host == any_host) return NEXT(gethostname)(name, room);
    const Text own = name_of_host(host);
    const std::size_t size = strlen(own.data()) + 1;
    memcpy(name, own.data(), std::min(size, room));
    return size <= room ? 0 : fail_with(ENAMETOOLONG);
}

HOOK(int, __gethostname_chk, char* name, size_t room, size_t known_room) {
    return room <= known_room ? hook_gethostname(name, room) : NEXT(__gethostname_chk)(name, room, known_room);
}

HOOK(int, getaddrinfo, const char* name, const char* service, const addrinfo* hints, addrinfo** found) {
    addrinfo wanted = hints != nullptr ? *hints : addrinfo{.ai_flags = AI_V4MAPPED};
    std::uint32_t host = (wanted.ai_flags & AI_NUMERICHOST) == 0 ? host_named(name, host_prefix) : any_host;
    if (in_addr given{}; name != nullptr && inet_pton(AF_INET, name, &given) == 1) host = host_at(ntohl(given.s_addr));
    if (host == any_host) return NEXT(getaddrinfo)(name, service, hints, found);
    wanted.ai_flags &= ~AI_ADDRCONFIG; // which would ask the real interfaces
    const int error = NEXT(getaddrinfo)(address_of_host(host).data(), service, &wanted, found);
    if (error == 0 && (*found)->ai_canonname != nullptr) {
        free((*found)->ai_canonname);
        (*found)->ai_canonname = strdup(name);
    }
    return error;
}

HOOK(int, gethostbyname2_r, const char* name, int family, hostent* entry, char* room, size_t size, hostent** found,
     int* error) {
    const std::uint32_t host = host_named(name, host_prefix);
    if (host == any_host) return NEXT(gethostbyname2_r)(name, family, entry, room, size, found, error);
    return describe_host(family == AF_INET ? host : any_host, entry, {room, size}, found, error);
}

HOOK(int, gethostbyname_r, const char* name, hostent* entry, char* room, size_t size, hostent** found, int* error) {
    return hook_gethostbyname2_r(name, AF_INET, entry, room, size, found, error);
}

HOOK(int, gethostbyaddr_r, const void* address, socklen_t length, int family, hostent* entry, char* room, size_t size,
     hostent** found, int* error) {
    const std::uint32_t host = host_with(address, length, family);
    if (host == any_host) return NEXT(gethostbyaddr_r)(address, length, family, entry, room, size, found, error);
    return describe_host(host, entry, {room, size}, found, error);
}

HOOK(hostent*, gethostbyname2, const char* name, int family) {
    const std::uint32_t host = host_named(name, host_prefix);
    return host != any_host ? describe_host(family == AF_INET ? host : any_host) : NEXT(gethostbyname2)(name, family);
}

HOOK(hostent*, gethostbyname, const char* name) { return hook_gethostbyname2(name, AF_INET); }

HOOK(hostent*, gethostbyaddr, const void* address, socklen_t length, int family) {
    const std::uint32_t host = host_with(address, length, family);
    return host != any_host ? describe_host(host) : NEXT(gethostbyaddr)(address, length, family);
}

HOOK(int, getnameinfo, const sockaddr* address, socklen_t length, char* name, socklen_t name_room, char* service,
     socklen_t service_room, int flags) {
    const bool wants_name = address != nullptr && length >= sizeof(sockaddr_in) && address->sa_family == AF_INET &&
                            name != nullptr && name_room != 0 && (flags & NI_NUMERICHOST) == 0;
    const std::uint32_t host =
        wants_name ? host_at(ntohl(reinterpret_cast<const sockaddr_in*>(address)->sin_addr.s_addr)) : any_host;
    if (host == any_host) return NEXT(getnameinfo)(address, length, name, name_room, service, service_room, flags);
    if (snprintf(name, name_room, "%s", name_of_host(host).data()) >= static_cast<int>(name_room)) return EAI_OVERFLOW;
    return service != nullptr
               ? NEXT(getnameinfo)(address, length, nullptr, 0, service, service_room, flags & ~NI_NAMEREQD)
               : 0;
}

} // namespace rnicsim::exec
