#pragma once

#include <rnicsim/verbs/queue_pair.hpp>
#include <rnicsim/verbs/real_srq.hpp>

namespace rnicsim::verbs {

/// An RC, UC or UD queue pair of the real device.
class RealQp final : public QueuePair {
public:
    /// `srq` is null unless the spec names one. Throws a device::Refusal.
    RealQp(QueueContext& context, const roce::QpSpec& spec, Domain pd, const RealSrq* srq);
    ~RealQp() override;

    QpNumber number() const override { return QpNumber{real_->qp->qp_num}; }
    QpAttributes query() const override;
    /// Both throw a device::Refusal.
    void attach(const Gid& group);
    void detach(const Gid& group);

    /// Each takes what the real device has completed, for advance() to report. The second says whether there was any.
    void poll_sends();
    bool poll_receives();
    /// One of its requests has failed, and the real device may have changed its state.
    void check_state();

private:
    // In this order, so that the QP goes first.
    struct Real {
        std::shared_ptr<RealSrq::Real> srq;
        std::optional<RealCq> send_cq;
        std::optional<RealCq> receive_cq;
        Owned<ibv_qp, ibv_destroy_qp> qp;
    };

    void modify_real(std::uint32_t mask, const QpAttributes& attributes) override;
    void start(Send& send, Status& status_if_refused) override;
    int start_receive() override;
    bool flushes_receives() const override { return true; }

    /// Says whether one has failed.
    bool take_send_completions();
    void start_key_change(Send& send);
    void finish_key_change(const Send& send);
    std::vector<ibv_sge> real_data_of(Send& send, unsigned& flags);
    ibv_ah* address_handle_for(Send& send);
    void post(const Send& send, ibv_send_wr& real);

    std::shared_ptr<Real> real_;
    ibv_qp_cap capacity_{};
    std::pair<ibv_ah_attr, std::shared_ptr<ibv_ah>> last_path_{};
    std::map<Gid, FileDescriptor> memberships_;
};

} // namespace rnicsim::verbs
