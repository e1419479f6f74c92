#include <rnicsim/exec/processes/thread_socket.hpp>

#include <poll.h>
#include <sys/socket.h>

namespace rnicsim::exec {

ThreadSocket::ThreadSocket(bridges::EventLoop& event_loop, FileDescriptor socket, std::function<void()> on_readable)
    : event_loop_(event_loop), socket_(std::move(socket)), mailbox_(on_readable) {
    event_loop_.watch(socket_.get(), std::move(on_readable));
}

int ThreadSocket::peer() const {
    ucred peer{};
    socklen_t length = sizeof peer;
    getsockopt(socket_.get(), SOL_SOCKET, SO_PEERCRED, &peer, &length);
    return peer.pid;
}

ThreadSocket::Received ThreadSocket::receive(Request& request) {
    if (mailbox_.stop_expecting()) return mailbox_.take(request) ? Received::request : Received::broken;
    iovec whole{&request, sizeof request};
    Attachment control;
    msghdr message{.msg_iov = &whole, .msg_iovlen = 1};
    control.receive_with(message);
    const ssize_t size = recvmsg(socket_.get(), &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (size < 0 && (errno == EAGAIN || errno == EINTR)) return Received::nothing;
    if (const cmsghdr* attachment = size > 0 ? CMSG_FIRSTHDR(&message) : nullptr) {
        for (std::size_t at = 0; CMSG_LEN(at) < attachment->cmsg_len; at += sizeof(int)) {
            attached_ = FileDescriptor(load<int>(CMSG_DATA(attachment) + at));
        }
    }

    constexpr ssize_t header_size = sizeof(RequestHeader);
    return size >= header_size && request.size == size - header_size ? Received::request : Received::broken;
}

ThreadSocket::Received ThreadSocket::await(Request& request) {
    for (;;) {
        if (const Received received = receive(request); received != Received::nothing) return received;
        pollfd readable{socket_.get(), POLLIN, 0};
        poll(&readable, 1, -1);
    }
}

void ThreadSocket::send(ReplyHeader header, const Result& result) {
    if (mailbox_.deliver(header, result)) return;
    std::array parts{iovec{&header, sizeof header},
                     iovec{const_cast<std::uint8_t*>(result.payload.data()), result.payload.size()}};
    msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
    Attachment control;
    if (result.descriptor) control.send_with(message, result.descriptor.get());
    // A peer that does not read its replies is cut off, which receive() then notices.
    if (sendmsg(socket_.get(), &message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0) shutdown(socket_.get(), SHUT_RDWR);
}

} // namespace rnicsim::exec
