#include <rnicsim/verbs/completion_channel.hpp>

#include <rnicsim/support/file_descriptor.hpp>

#include <fcntl.h>

#include <algorithm>

namespace rnicsim::verbs {

CompletionChannel::CompletionChannel(ibv_context* context, const std::string& device)
    : channel_(ibv_create_comp_channel(context)) {
    checked(channel_ ? 0 : -1, "create a completion channel on " + device);
    fcntl(channel_->fd, F_SETFL, O_NONBLOCK);
}

RealCq CompletionChannel::create_cq(std::uint32_t entries) {
    RealCq cq(ibv_create_cq(channel_->context, static_cast<int>(std::max(entries, 1U)), nullptr, channel_.get(), 0));
    if (cq) ibv_req_notify_cq(cq.get(), 0);
    return cq;
}

bool CompletionChannel::read_notification() {
    ibv_cq* cq = nullptr;
    void* unused = nullptr;
    if (ibv_get_cq_event(channel_.get(), &cq, &unused) != 0) return false;
    ibv_ack_cq_events(cq, 1);
    notified_.push_back(cq);
    return true;
}

} // namespace rnicsim::verbs
