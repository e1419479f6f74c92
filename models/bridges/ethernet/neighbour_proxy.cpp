#include <rnicsim/ethernet/neighbour_proxy.hpp>

#include <sys/socket.h>

namespace rnicsim::bridges {

void NeighbourProxy::join(Hub& hub) {
    send_ = hub.join([this](ConstBytes frame) { take(frame); });
}

void NeighbourProxy::join(EthernetBridge& bridge, EventLoop& event_loop) {
    std::array<int, 2> ends{};
    checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "make a socket pair");
    const auto channel_on = [&](int end) {
        return std::make_unique<FrameChannel>(event_loop, FileDescriptor(end), FrameChannel::Kind::stream);
    };
    channel_ = channel_on(ends[0]);
    channel_->on_frame = [this](ConstBytes frame) { take(frame); };
    send_ = [this](ConstBytes frame) { channel_->send(frame); };
    bridge.connect(channel_on(ends[1]));
}

void NeighbourProxy::take(ConstBytes frame) {
    const std::vector<std::uint8_t> answer = answer_as_proxy(frame, mac_, elsewhere_);
    if (!answer.empty()) send_(answer);
}

} // namespace rnicsim::bridges
