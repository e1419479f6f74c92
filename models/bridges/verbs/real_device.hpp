#pragma once

#include <rnicsim/verbs/real_qp.hpp>

namespace rnicsim::verbs {

/// One context of the real device. It carries out the firmware's commands, and holds their objects by handle. What the
/// device refuses is thrown as a device::Refusal.
class RealDevice final : public roce::Control {
public:
    /// The port is said to carry no more than `mtu`.
    RealDevice(SharedPort& port, std::uint16_t mtu, ReceiveSweep& sweep, QueueListener& listener);

    void use_memory(host::Memory& memory) { regions_.use_memory(memory); }

    Capabilities limit(const Capabilities& wanted) override { return port_.real.limit(wanted); }
    PortAttributes query_port() const override;
    std::uint16_t query_pkey(std::uint16_t index) const override { return port_.real.pkey(index); }
    Error set_gid(std::uint32_t index, const std::optional<GidEntry>& entry) override;
    Error create_pd(PdHandle pd) override;
    void destroy_pd(PdHandle pd) override { pds_.erase(pd); }
    Error create_cq(CqHandle /*cq*/, std::uint32_t /*entries*/) override { return Error::none; }
    void destroy_cq(CqHandle /*cq*/) override {}
    roce::Outcome<roce::RegionKeys> create_region(MrHandle mr, roce::RegionSpec spec) override;
    Error change_region(MrHandle /*mr*/, roce::RegionChange /*change*/) override { return Error::unsupported; }
    Error destroy_region(MrHandle mr) override;
    roce::Outcome<MemoryKey> create_key(MrHandle mr, const roce::KeySpec& spec, roce::Verdict& flaw) override;
    std::uint32_t keys_in(PdHandle pd) const override { return regions_.keys_in(pd); }
    roce::Outcome<MemoryKey> create_window(MwHandle, PdHandle, WindowType) override { return {Error::unsupported}; }
    void destroy_window(MwHandle /*mw*/) override {}
    Error create_srq(const roce::SrqSpec& spec) override;
    Error set_srq_limit(SrqHandle srq, std::uint32_t limit) override;
    std::uint32_t srq_limit(SrqHandle srq) const override { return srqs_.at(srq).limit(); }
    void destroy_srq(SrqHandle srq) override { srqs_.erase(srq); }
    roce::Outcome<QpNumber> create_qp(const roce::QpSpec& spec) override;
    Error modify_qp(QpHandle handle, std::uint32_t mask, const QpAttributes& attributes) override;
    QpAttributes query_qp(QpHandle handle) const override { return qps_.at(handle)->query(); }
    void destroy_qp(QpHandle handle) override;
    Error attach_multicast(QpHandle qp, const Gid& group) override;
    Error detach_multicast(QpHandle qp, const Gid& group) override;

    /// Null if it has been destroyed.
    QueuePair* find_qp(QpHandle handle);
    RealSrq& srq(SrqHandle handle) { return srqs_.at(handle); }
    bool has_queues() const { return !qps_.empty() || !srqs_.empty(); }
    ReceiveSweep::Room receive_queues_with_room() const;

    CompletionChannel& channel() { return channel_; }
    /// Reports what the real device has completed on a queue that the channel has named.
    void take_notification(adapter::QueueId queue);
    /// Each reports what the real device has completed on all queues of its kind.
    void poll_sends();
    void poll_receives();

    /// Does not block.
    int event_descriptor() const { return context_->async_fd; }
    /// Reads one asynchronous event, and appends it if it concerns the driver. Sets errno if there is none.
    bool read_event(std::vector<AsyncEvent>& events);
    /// Comes before the driver hears of the event.
    void apply(const AsyncEvent& event);
    bool is_lost() const { return queues_.device_lost; }

private:
    Domain domain(PdHandle pd) const;
    RealQp* find_real(std::uint32_t number) const;
    RealQp& real_qp(QpHandle handle);
    void poll(RealSrq& srq);
    std::optional<AsyncEvent> translate(const ibv_async_event& real);

    SharedPort& port_;
    GidTable gids_;
    // In this order, so that each object is destroyed before those it was made from.
    Context context_;
    CompletionChannel channel_;
    std::map<PdHandle, Owned<ibv_pd, ibv_dealloc_pd>> pds_;
    MemoryRegions regions_;
    QueueContext queues_;
    std::map<SrqHandle, RealSrq> srqs_;
    std::map<QpHandle, std::unique_ptr<QueuePair>> qps_;
    std::map<std::uint32_t, RealQp*> real_qps_; ///< by number
};

} // namespace rnicsim::verbs
