#pragma once

#include <rnicsim/verbs/real_qp.hpp>
#include <rnicsim/verbs/real_srq.hpp>

namespace rnicsim::verbs {

/// One context of the real device. It carries out the firmware's commands, and holds their objects by handle.
class RealDevice final : public roce::Control {
public:
    class Listener {
    public:
        virtual ~Listener() = default;
        virtual void gid_bound(std::uint32_t index, std::uint32_t real_index) = 0;
        /// A request of this QP has completed without the real device.
        virtual void completed_locally(QpHandle qp) = 0;
    };

    RealDevice(RealPort& port, Listener& listener);

    void use_memory(host::Memory& memory) { regions_.use_memory(memory); }

    Capabilities limit(const Capabilities& wanted) override { return port_.limit(wanted); }
    PortAttributes query_port() const override { return port_.query(); }
    std::uint16_t query_pkey(std::uint16_t index) const override { return port_.pkey(index); }
    Error set_gid(std::uint32_t index, const std::optional<GidEntry>& entry) override;
    Error create_pd(PdHandle pd) override;
    void destroy_pd(PdHandle pd) override { pds_.erase(pd); }
    Error create_cq(CqHandle cq, std::uint32_t entries) override;
    void destroy_cq(CqHandle cq) override { cqs_.erase(cq); }
    roce::Outcome<roce::RegionKeys> create_region(MrHandle mr, roce::RegionSpec spec) override;
    Error change_region(MrHandle, roce::RegionChange) override { return Error::unsupported; }
    Error destroy_region(MrHandle mr) override;
    roce::Outcome<MemoryKey> create_window(MwHandle, PdHandle, WindowType) override { return {Error::unsupported}; }
    void destroy_window(MwHandle) override {}
    Error create_srq(const roce::SrqSpec& spec) override;
    Error set_srq_limit(SrqHandle srq, std::uint32_t limit) override { return srqs_.at(srq).set_limit(limit); }
    std::uint32_t srq_limit(SrqHandle srq) const override { return srqs_.at(srq).limit(); }
    void destroy_srq(SrqHandle srq) override { srqs_.erase(srq); }
    roce::Outcome<QpNumber> create_qp(const roce::QpSpec& spec) override;
    Error modify_qp(QpHandle handle, std::uint32_t mask, const QpAttributes& attributes) override;
    QpAttributes query_qp(QpHandle handle) const override { return qps_.at(handle).query(); }
    void destroy_qp(QpHandle handle) override;
    Error attach_multicast(QpHandle qp, const Gid& group) override { return qps_.at(qp).attach_multicast(group); }
    Error detach_multicast(QpHandle qp, const Gid& group) override { return qps_.at(qp).detach_multicast(group); }

    RealQp& qp(QpHandle handle) { return qps_.at(handle); }
    RealSrq& srq(SrqHandle handle) { return srqs_.at(handle); }
    /// Null if it has been destroyed.
    RealQp* find_qp(QpHandle handle);
    RealQp* find_qp(QpNumber number);
    /// The receive CQ of each QP that uses an SRQ.
    std::vector<ibv_cq*> shared_receive_cqs() const;

    CompletionChannel& channel() { return channel_; }
    /// Does not block.
    int event_descriptor() const { return context_->async_fd; }
    /// Reads one asynchronous event, and appends it if it concerns the driver. Sets errno if there is none.
    bool read_event(std::vector<AsyncEvent>& events);

private:
    RealPort& port_;
    Listener& listener_;
    GidTable gids_;
    // In this order, so that each object is destroyed before those it was made from.
    Context context_;
    CompletionChannel channel_;
    std::map<PdHandle, Owned<ibv_pd, ibv_dealloc_pd>> pds_;
    std::map<CqHandle, RealCq> cqs_;
    MemoryRegions regions_;
    std::map<SrqHandle, RealSrq> srqs_;
    std::map<QpHandle, RealQp> qps_;
    std::map<std::uint32_t, QpHandle> handles_; ///< by real QP number
};

} // namespace rnicsim::verbs
