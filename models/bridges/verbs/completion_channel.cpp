#include <rnicsim/verbs/completion_channel.hpp>

#include <rnicsim/support/file_descriptor.hpp>
#include <rnicsim/verbs/errors.hpp>

#include <fcntl.h>

namespace rnicsim::verbs {

RealCq::RealCq(ibv_comp_channel* channel, adapter::QueueId queue, std::uint32_t entries)
    : queue_(queue),
      real_(require_made(ibv_create_cq(channel->context, static_cast<int>(std::max(entries, 1U)), this, channel, 0),
                         "create a CQ")) {
    arm();
}

void RealCq::drain(const std::function<void(const ibv_wc&)>& take) {
    std::array<ibv_wc, 16> batch;
    for (int count = batch.size(); count == std::ssize(batch);) {
        count = ibv_poll_cq(real_.get(), batch.size(), batch.data());
        for (int i = 0; i < count; ++i) take(batch[i]);
    }
}

CompletionChannel::CompletionChannel(ibv_context* context, const std::string& device)
    : channel_(ibv_create_comp_channel(context)) {
    checked(channel_ ? 0 : -1, "create a completion channel on " + device);
    fcntl(channel_->fd, F_SETFL, O_NONBLOCK);
}

bool CompletionChannel::read_notification() {
    ibv_cq* real = nullptr;
    void* owner = nullptr;
    if (ibv_get_cq_event(channel_.get(), &real, &owner) != 0) return false;
    ibv_ack_cq_events(real, 1);
    auto& cq = *static_cast<RealCq*>(owner);
    cq.arm();
    notified_.push_back(cq.queue());
    return true;
}

} // namespace rnicsim::verbs
