#include "netlink.hpp"

#include "hooks.hpp"
#include "session.hpp"

#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace rnicsim::exec {

bool is_rdma_netlink_request(int socket, const void* destination, const void* data, std::size_t size) {
    if (destination != nullptr && static_cast<const sockaddr*>(destination)->sa_family != AF_NETLINK) return false;
    const KeepErrno keep;
    const auto option = [socket](int name) {
        int value = -1;
        socklen_t length = sizeof value;
        getsockopt(socket, SOL_SOCKET, name, &value, &length);
        return value;
    };
    return process.joined && size >= sizeof(nlmsghdr) && size <= sizeof(Request::payload) &&
           option(SO_DOMAIN) == AF_NETLINK && option(SO_PROTOCOL) == NETLINK_USERSOCK &&
           RDMA_NL_GET_CLIENT(load<nlmsghdr>(static_cast<const std::uint8_t*>(data)).nlmsg_type) == RDMA_NL_NLDEV;
}

ssize_t answer_netlink_request(int socket, const void* data, std::size_t size) {
    sockaddr_nl self{};
    socklen_t length = sizeof self;
    if (getsockname(socket, reinterpret_cast<sockaddr*>(&self), &length) != 0) return -1;
    // A long answer comes in parts, counted in the request's `file`.
    std::array<std::uint8_t, 4096> part;
    for (std::uint64_t index = 0;; ++index) {
        const Answer answer = call(Call::netlink, {static_cast<const std::uint8_t*>(data), size}, index, part);
        if (answer.size == 0) return static_cast<ssize_t>(size);
        if (syscall(SYS_sendto, socket, part.data(), answer.size, MSG_DONTWAIT, &self, length) < 0) return -1;
    }
}

/// A netlink socket of the family for user programs looks the same to libnl, and can be sent to.
HOOK(int, socket, int domain, int type, int protocol) {
    if (domain == AF_NETLINK && protocol == NETLINK_RDMA && run_directory() != nullptr) {
        join();
        protocol = NETLINK_USERSOCK;
    }
    return NEXT(socket)(domain, type, protocol);
}

} // namespace rnicsim::exec
