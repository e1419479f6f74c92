#pragma once

#include <rnicsim/bridges/event_loop.hpp>
#include <rnicsim/bridges/fence.hpp>
#include <rnicsim/support/bytes.hpp>

#include <deque>

namespace rnicsim::bridges {

/// Carries Ethernet frames to and from another process, and never blocks.
class FrameChannel {
public:
    enum class Kind : std::uint8_t {
        stream,  ///< QEMU's: each frame follows its length, in 32 bits of network byte order
        packets, ///< a TAP device's: a frame for each read or write
    };

    std::function<void(ConstBytes frame)> on_frame;
    /// The other end has gone, or has broken the framing.
    std::function<void(const std::string& reason)> on_close;
    /// If set, each frame waits for it before on_frame. Beyond 32 MiB of waiting frames, more are lost.
    Fence fence;

    FrameChannel(EventLoop& event_loop, FileDescriptor descriptor, Kind kind);
    FrameChannel(const FrameChannel&) = delete;
    FrameChannel& operator=(const FrameChannel&) = delete;
    ~FrameChannel();

    /// Opens "tap:NAME" or "unix:PATH". Throws InputError.
    static std::unique_ptr<FrameChannel> open(EventLoop& event_loop, const std::string& place);

    /// False if the frame is lost, because the other end has gone or is 32 MiB behind.
    bool send(ConstBytes frame);

private:
    void receive();
    void take_frames_from_stream();
    void take(ConstBytes frame);
    void flush();
    void close(const std::string& reason);

    EventLoop& event_loop_;
    FileDescriptor descriptor_;
    FileDescriptor writable_; ///< an epoll set, which is readable when `descriptor_` has room
    Kind kind_;
    std::vector<std::uint8_t> input_;
    std::size_t input_size_ = 0;
    std::deque<std::vector<std::uint8_t>> backlog_;
    std::size_t backlog_bytes_ = 0;
    std::size_t fenced_bytes_ = 0;
};

/// Repeats each frame to all other members, at once. It carries the traffic that the fabric does not.
class Hub {
public:
    using Sender = std::function<void(ConstBytes frame)>;

    /// Returns the way in for the new member.
    Sender join(Sender deliver) {
        members_.push_back(std::move(deliver));
        return [this, source = members_.size() - 1](ConstBytes frame) {
            for (std::size_t i = 0; i < members_.size(); ++i) {
                if (i != source) members_[i](frame);
            }
        };
    }

private:
    std::vector<Sender> members_;
};

} // namespace rnicsim::bridges
