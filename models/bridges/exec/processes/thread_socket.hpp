#pragma once

#include <rnicsim/bridges/event_loop.hpp>
#include <rnicsim/exec/processes/thread_mailbox.hpp>
#include <rnicsim/exec/result.hpp>

namespace rnicsim::exec {

/// The connection to one thread of a program.
class ThreadSocket {
public:
    enum class Received : std::uint8_t { nothing, request, broken };

    ThreadSocket(bridges::EventLoop& event_loop, FileDescriptor socket, std::function<void()> on_readable);
    ThreadSocket(const ThreadSocket&) = delete;
    ThreadSocket& operator=(const ThreadSocket&) = delete;
    ~ThreadSocket() { stop_watching(); }

    /// The id of the process at the other end.
    int peer() const;
    void stop_watching() { event_loop_.unwatch(socket_.get()); }

    /// Messages take it in place of the socket when they can.
    ThreadMailbox& mailbox() { return mailbox_; }

    /// Does not block. The connection is broken if it has been closed or the request is malformed.
    Received receive(Request& request);
    /// The same, but blocks.
    Received await(Request& request);
    /// The last descriptor that came with a request.
    bool has_attachment() const { return static_cast<bool>(attached_); }
    FileDescriptor take_attachment() { return std::move(attached_); }

    void send(ReplyHeader header, const Result& result);

private:
    bridges::EventLoop& event_loop_;
    FileDescriptor socket_;
    FileDescriptor attached_;
    ThreadMailbox mailbox_;
};

} // namespace rnicsim::exec
