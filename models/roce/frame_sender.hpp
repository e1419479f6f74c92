#pragma once

#include <rnicsim/roce/port_context.hpp>

namespace rnicsim::roce {

/// The longest request with FrameOffloads::segmentation, its headers included.
inline constexpr std::uint32_t max_large_send_bytes = 1U << 18;

/// Turns a raw packet QP's send requests into frames.
class FrameSender {
public:
    explicit FrameSender(PortContext& port) : port_(port) {}

    [[gnu::noinline]] static Verdict check(const SendRequest& request, std::uint64_t length);
    /// For a request that has passed, like the next.
    [[gnu::noinline]] static std::uint32_t frames_for(const SendWork& work);
    /// Lays out the request's frame of this index. Its bytes are then gathered.
    [[gnu::noinline]] Verdict build(const QueuePair& qp, const SendWork& work, std::uint32_t index,
                                    OutgoingPacket& packet) const;
    /// Applies the offloads to the gathered frame, counts it, and chooses where it goes.
    [[gnu::noinline]] void finish(OutgoingPacket& packet);

private:
    PortContext& port_;
};

} // namespace rnicsim::roce
