#include "interfaces.hpp"

#include "hooks.hpp"
#include "host.hpp"
#include "session.hpp"

#include <cstdio>
#include <cstdlib>
#include <new>

#include <ifaddrs.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netinet/in.h>
#include <netpacket/packet.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace rnicsim::exec {
namespace {

/// The hosts whose interfaces are listed.
struct HostRange {
    std::uint32_t first = 0;
    std::uint32_t count = 0;
};

HostRange listed_hosts() {
    if (const std::uint32_t host = own_host(); host != any_host) return {host, 1};
    return {0, process.joined ? static_cast<std::uint32_t>(hosts().entries.size()) : 0};
}

bool is_hidden(const char* real_name) { return own_host() != any_host && strcmp(real_name, "lo") != 0; }

sockaddr socket_address(std::uint32_t ipv4) {
    return std::bit_cast<sockaddr>(sockaddr_in{.sin_family = AF_INET, .sin_addr = {htonl(ipv4)}});
}

/// What getifaddrs() gives for one host. The C library's list follows the last of these.
struct Listing {
    ifaddrs link{};
    ifaddrs network{};
    sockaddr_ll hardware{};
    sockaddr address{};
    sockaddr mask{};
    sockaddr broadcast{};
    std::array<char, IFNAMSIZ> name{};
    ifaddrs* real = nullptr; ///< to be freed with it

    explicit Listing(std::uint32_t host) {
        const HostTable::Entry& entry = hosts().entries[host];
        name_interface(host, name.data());
        hardware = {.sll_family = AF_PACKET,
                    .sll_ifindex = static_cast<int>(first_interface_index + host),
                    .sll_hatype = ARPHRD_ETHER,
                    .sll_halen = sizeof entry.mac};
        std::ranges::copy(entry.mac, hardware.sll_addr);
        address = socket_address(entry.ipv4);
        mask = socket_address(netmask);
        broadcast = socket_address(entry.ipv4 | ~netmask);
        link = {&network, name.data(), interface_flags, reinterpret_cast<sockaddr*>(&hardware)};
        network = {nullptr, name.data(), interface_flags, &address, &mask, {&broadcast}};
    }
};

int list_interfaces(int socket, ifconf& list) {
    const HostRange listed = listed_hosts();
    const std::size_t room = std::max(list.ifc_len, 0) / sizeof(ifreq);
    if (syscall(SYS_ioctl, socket, SIOCGIFCONF, &list) != 0) return -1;
    std::size_t count = list.ifc_len / sizeof(ifreq);
    if (list.ifc_req == nullptr) {
        count += listed.count;
    } else {
        const auto hidden = [](const ifreq& entry) { return is_hidden(entry.ifr_name); };
        count = std::remove_if(list.ifc_req, list.ifc_req + count, hidden) - list.ifc_req;
        for (std::uint32_t host = listed.first; host < listed.first + listed.count && count < room; ++host) {
            ifreq& entry = list.ifc_req[count++] = {};
            name_interface(host, entry.ifr_name);
            entry.ifr_addr = socket_address(hosts().entries[host].ipv4);
        }
    }
    list.ifc_len = static_cast<int>(count * sizeof(ifreq));
    return 0;
}

int describe_interface(std::uint32_t host, unsigned long request, ifreq& answer) {
    const HostTable::Entry& entry = hosts().entries[host];
    switch (request) {
    case SIOCGIFNAME: name_interface(host, answer.ifr_name); break;
    case SIOCGIFINDEX: answer.ifr_ifindex = static_cast<int>(first_interface_index + host); break;
    case SIOCGIFFLAGS: answer.ifr_flags = interface_flags; break;
    case SIOCGIFMTU: answer.ifr_mtu = static_cast<int>(entry.mtu); break;
    case SIOCGIFADDR: answer.ifr_addr = socket_address(entry.ipv4); break;
    case SIOCGIFNETMASK: answer.ifr_netmask = socket_address(netmask); break;
    case SIOCGIFBRDADDR: answer.ifr_broadaddr = socket_address(entry.ipv4 | ~netmask); break;
    case SIOCGIFHWADDR:
        answer.ifr_hwaddr = {ARPHRD_ETHER};
        std::ranges::copy(entry.mac, answer.ifr_hwaddr.sa_data);
        break;
    default: return fail_with(EOPNOTSUPP);
    }
    return 0;
}

} // namespace

std::uint32_t if_visible(std::uint32_t host) {
    const bool exists = host < hosts().entries.size();
    return exists && (own_host() == any_host || own_host() == host) ? host : any_host;
}

void name_interface(std::uint32_t host, char* name) { snprintf(name, IFNAMSIZ, "%s%u", interface_prefix, host); }

std::optional<int> control_interface(int socket, unsigned long request, void* argument) {
    if (request < SIOCGIFNAME || request > SIOCGIFMAP || argument == nullptr) return std::nullopt;
    if (request == SIOCGIFCONF) return list_interfaces(socket, *static_cast<ifconf*>(argument));
    auto& question = *static_cast<ifreq*>(argument);
    const std::uint32_t host = if_visible(request == SIOCGIFNAME ? question.ifr_ifindex - first_interface_index
                                                                 : host_named(question.ifr_name, interface_prefix));
    return host != any_host ? std::optional{describe_interface(host, request, question)} : std::nullopt;
}

HOOK(unsigned, if_nametoindex, const char* name) {
    const std::uint32_t host = if_visible(host_named(name, interface_prefix));
    return host != any_host ? first_interface_index + host : NEXT(if_nametoindex)(name);
}

HOOK(char*, if_indextoname, unsigned index, char* name) {
    const std::uint32_t host = if_visible(index - first_interface_index);
    if (host == any_host) return NEXT(if_indextoname)(index, name);
    name_interface(host, name);
    return name;
}

/// The C library frees each name, and then the array.
HOOK(struct if_nameindex*, if_nameindex) {
    struct if_nameindex* real = NEXT(if_nameindex)();
    const HostRange listed = listed_hosts();
    if (real == nullptr || listed.count == 0) return real;
    std::size_t room = listed.count + 1;
    for (const auto* entry = real; entry->if_index != 0; ++entry) ++room;
    auto* list = static_cast<struct if_nameindex*>(calloc(room, sizeof *real));
    auto* next = list;
    for (const auto* entry = real; list != nullptr && entry->if_index != 0; ++entry) {
        if (!is_hidden(entry->if_name)) *next++ = {entry->if_index, strdup(entry->if_name)};
    }
    for (std::uint32_t host = listed.first; list != nullptr && host < listed.first + listed.count; ++host) {
        std::array<char, IFNAMSIZ> name;
        name_interface(host, name.data());
        *next++ = {first_interface_index + host, strdup(name.data())};
    }
    if_freenameindex(real);
    return list;
}

HOOK(int, getifaddrs, ifaddrs** list) {
    const HostRange listed = listed_hosts();
    if (NEXT(getifaddrs)(list) != 0) return -1;
    if (listed.count == 0) return 0;
    auto* listings = static_cast<Listing*>(malloc(listed.count * sizeof(Listing)));
    if (listings == nullptr) {
        freeifaddrs(*list);
        return fail_with(ENOMEM);
    }
    ifaddrs* const real = *list;
    ifaddrs** end = list;
    for (std::uint32_t i = 0; i < listed.count; ++i) {
        *end = &(new (&listings[i]) Listing(listed.first + i))->link;
        end = &listings[i].network.ifa_next;
    }
    listings[0].real = real;
    for (ifaddrs* entry = real; entry != nullptr; entry = entry->ifa_next) {
        if (!is_hidden(entry->ifa_name)) end = &(*end = entry)->ifa_next;
    }
    *end = nullptr;
    return 0;
}

HOOK(void, freeifaddrs, ifaddrs* list) {
    auto* listing = reinterpret_cast<Listing*>(list);
    const bool is_ours = list != nullptr && list->ifa_name == listing->name.data() &&
                         host_named(list->ifa_name, interface_prefix) != any_host;
    NEXT(freeifaddrs)(is_ours ? listing->real : list);
    if (is_ours) free(listing);
}

} // namespace rnicsim::exec
