#pragma once

#include <rnicsim/verbs/posted_receives.hpp>

#include <set>

namespace rnicsim::verbs {

/// A shared receive queue of the real device, and the requests in it. All that can fail throws a device::Refusal.
class RealSrq {
public:
    /// The real objects, which a QP that is left over may keep alive.
    struct Real {
        RealCq cq; ///< for the receives of all its QPs
        Owned<ibv_srq, ibv_destroy_srq> srq{};
    };

    RealSrq(QueueContext& context, Domain pd, const roce::SrqSpec& spec);

    const std::shared_ptr<Real>& real() const { return real_; }
    void set_limit(std::uint32_t limit);
    std::uint32_t limit() const;

    std::size_t room() const { return receives_.room_within(capacity_); }
    /// False if the device refuses the request.
    bool post(const ReceiveRequest& request, roce::Origin origin);
    /// Reports a completion of one of its QPs, which is null if that has been destroyed.
    void complete(const ibv_wc& real, const roce::QpSpec* qp);
    /// One of the completions since the last call was solicited.
    void solicit();

private:
    QueueContext& context_;
    std::uint32_t capacity_;
    PostedReceives receives_;
    std::shared_ptr<Real> real_;
    std::set<CqHandle> unsolicited_cqs_;
};

} // namespace rnicsim::verbs
