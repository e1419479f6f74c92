#pragma once

#include <rnicsim/verbs/real_port.hpp>

#include <utility>

namespace rnicsim::verbs {

using RealCq = Owned<ibv_cq, ibv_destroy_cq>;

/// The real device's completion channel, and the CQs that it has named since they were last polled.
class CompletionChannel {
public:
    CompletionChannel(ibv_context* context, const std::string& device);

    /// Does not block.
    int descriptor() const { return channel_->fd; }
    /// An armed CQ on this channel, or none, with errno set.
    RealCq create_cq(std::uint32_t entries);

    /// Reads one notification. Sets errno if there is none.
    bool read_notification();
    std::vector<ibv_cq*> take_notified() { return std::exchange(notified_, {}); }

private:
    Owned<ibv_comp_channel, ibv_destroy_comp_channel> channel_;
    std::vector<ibv_cq*> notified_;
};

} // namespace rnicsim::verbs
