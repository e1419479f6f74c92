#pragma once

#include <rnicsim/adapter/ports.hpp>
#include <rnicsim/verbs/real_port.hpp>

#include <utility>

namespace rnicsim::verbs {

/// The real CQ of one work queue. Every real request is signalled, so the driver's CQ might be too small.
class RealCq {
public:
    /// A receive queue's is armed for solicited completions alone, because nothing but the event tells which are.
    /// Throws a device::Refusal.
    RealCq(ibv_comp_channel* channel, adapter::QueueId queue, std::uint32_t entries);
    RealCq(const RealCq&) = delete;
    RealCq& operator=(const RealCq&) = delete;

    ibv_cq* get() const { return real_.get(); }
    adapter::QueueId queue() const { return queue_; }
    void arm() { ibv_req_notify_cq(real_.get(), queue_.kind != adapter::Doorbell::Kind::send ? 1 : 0); }
    void drain(const std::function<void(const ibv_wc&)>& take);

private:
    adapter::QueueId queue_;
    Owned<ibv_cq, ibv_destroy_cq> real_;
};

/// The real device's completion channel, and the queues that it has named since they were last looked at.
class CompletionChannel {
public:
    CompletionChannel(ibv_context* context, const std::string& device);

    ibv_comp_channel* get() const { return channel_.get(); }
    /// Does not block.
    int descriptor() const { return channel_->fd; }
    /// Reads one notification, and arms its CQ again. Sets errno if there is none.
    bool read_notification();
    /// Some may have been destroyed since.
    std::vector<adapter::QueueId> take_notified() { return std::exchange(notified_, {}); }

private:
    Owned<ibv_comp_channel, ibv_destroy_comp_channel> channel_;
    std::vector<adapter::QueueId> notified_;
};

} // namespace rnicsim::verbs
