#pragma once

#include "../verbs_check/peer.hpp"

#include <rnicsim/abi/exec_protocol.hpp>

#include <cstdio>
#include <cstdlib>

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

namespace check {

namespace protocol = rnicsim::exec;

/// A connection of our own to the simulator, as a process that it has not seen yet.
class Forger {
public:
    Forger() {
        sockaddr_un address{.sun_family = AF_UNIX};
        snprintf(address.sun_path, sizeof address.sun_path, "%s/%s", getenv(protocol::directory_variable),
                 protocol::socket_name);
        expect(connect(socket_, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0,
               "cannot reach the simulator");
        const int memory = open("/proc/self/mem", O_RDWR);
        expect(ask({protocol::Call::hello}, protocol::Hello{.thread_id = gettid()}, memory).error == 0,
               "the simulator refuses us");
        close(memory);
    }
    Forger(const Forger&) = delete;
    Forger& operator=(const Forger&) = delete;
    ~Forger() { close(socket_); }

    protocol::ReplyHeader ask(protocol::RequestHeader header, auto payload, int attached = -1) const {
        header.size = sizeof payload;
        std::array parts{iovec{&header, sizeof header}, iovec{&payload, sizeof payload}};
        msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
        protocol::Attachment control;
        if (attached >= 0) control.send_with(message, attached);
        protocol::ReplyHeader reply{.error = ECONNRESET};
        syscall(SYS_sendmsg, socket_, &message, MSG_NOSIGNAL);
        while (syscall(SYS_read, socket_, &reply, sizeof reply) < 0 && errno == EINTR) {
        }
        return reply;
    }

    /// Returns the one that comes with the reply, or -1.
    int ask_for_descriptor(protocol::Call call) const {
        const protocol::RequestHeader header{call};
        syscall(SYS_write, socket_, &header, sizeof header);
        protocol::ReplyHeader reply;
        iovec whole{&reply, sizeof reply};
        msghdr message{.msg_iov = &whole, .msg_iovlen = 1};
        protocol::Attachment control;
        control.receive_with(message);
        const cmsghdr* attached = syscall(SYS_recvmsg, socket_, &message, 0) > 0 ? CMSG_FIRSTHDR(&message) : nullptr;
        return attached != nullptr ? rnicsim::load<int>(CMSG_DATA(attached)) : -1;
    }

private:
    int socket_ = socket(AF_UNIX, SOCK_SEQPACKET, 0);
};

} // namespace check
