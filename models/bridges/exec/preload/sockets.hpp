/// TCP and UDP between the hosts. They run over the machine's loopback, where each host has an address of its own, its
/// alias, and take no simulated time.
#pragma once

#include <rnicsim/support/time.hpp>

#include <netinet/in.h>

namespace rnicsim::exec {

/// 0 if the socket lacks it.
int option_of(int socket, int level, int name);

/// Lets the time-out of a blocking receive pass on the thread's clock too.
class ReceiveTimeOut {
public:
    ReceiveTimeOut(int socket, int flags);
    /// Takes the receive's result, and returns it.
    ssize_t check(ssize_t result) const;

private:
    int socket_;
    Time began_;
};

/// The address that the real kernel is given for one that a program sends or connects to.
class Destination {
public:
    /// Also binds the socket to the sender's alias, if it is not bound.
    Destination(int socket, const sockaddr* given, socklen_t length);
    Destination(const Destination&) = delete;
    Destination& operator=(const Destination&) = delete;

    const sockaddr* address() const { return address_; }
    socklen_t length() const { return length_; }

private:
    sockaddr_in6 copy_{};
    const sockaddr* address_;
    socklen_t length_;
};

} // namespace rnicsim::exec
