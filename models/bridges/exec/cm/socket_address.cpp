#include <rnicsim/exec/cm/socket_address.hpp>

#include <rnicsim/exec/result.hpp>

namespace rnicsim::exec {

Gid gid_of(const sockaddr_in6& address) {
    if (address.sin6_family == AF_INET6) return std::bit_cast<Gid>(address.sin6_addr);
    return ipv4_gid(ntohl(load<sockaddr_in>(bytes_of(address).data()).sin_addr.s_addr));
}

sockaddr_in6 socket_address(const Node& node, sa_family_t family, const Gid& gid, in_port_t port) {
    sockaddr_in6 address{.sin6_family = family, .sin6_port = port};
    if (family == AF_INET6) {
        address.sin6_addr = std::bit_cast<in6_addr>(gid);
        if (gid[0] == 0xfe && (gid[1] & 0xc0) == 0x80) address.sin6_scope_id = node.interface_index();
    } else {
        store(writable_bytes_of(address).data(), sockaddr_in{AF_INET, port, load<in_addr>(&gid[12])});
    }
    return address;
}

void require_ip(const sockaddr_in6& address) {
    require(address.sin6_family == AF_INET || address.sin6_family == AF_INET6, EAFNOSUPPORT);
}

bool is_wildcard(const sockaddr_in6& address) { return gid_of(address) == Gid{} || gid_of(address) == ipv4_gid(0); }

bool is_loopback(const sockaddr_in6& address) {
    const Gid gid = gid_of(address);
    return is_ipv4(gid) ? gid[12] == IN_LOOPBACKNET : gid == std::bit_cast<Gid>(in6addr_loopback);
}

} // namespace rnicsim::exec
