#include <rnicsim/verbs/real_srq.hpp>

#include <rnicsim/verbs/errors.hpp>

namespace rnicsim::verbs {
namespace {

std::uint32_t real_sges(const QueueContext& context, const roce::SrqSpec& spec) {
    return std::clamp<std::uint32_t>(spec.sges, 1, std::max(context.port.real.limits().max_srq_sge, 1));
}

} // namespace

RealSrq::RealSrq(QueueContext& context, Domain pd, const roce::SrqSpec& spec)
    : context_(context), capacity_(spec.requests), receives_(context, pd, real_sges(context, spec)),
      real_(new Real{{context.channel.get(), adapter::QueueId::of(spec.handle), spec.requests}}) {
    ibv_srq_init_attr wanted{.attr = {.max_wr = spec.requests, .max_sge = real_sges(context, spec)}};
    real_->srq.reset(require_made(ibv_create_srq(pd.real, &wanted), "create this SRQ"));
}

void RealSrq::set_limit(std::uint32_t limit) {
    ibv_srq_attr attributes{.srq_limit = limit};
    require_success(ibv_modify_srq(real_->srq.get(), &attributes, IBV_SRQ_LIMIT), "set an SRQ's limit");
}

std::uint32_t RealSrq::limit() const {
    ibv_srq_attr attributes{};
    ibv_query_srq(real_->srq.get(), &attributes);
    return attributes.srq_limit;
}

bool RealSrq::post(const ReceiveRequest& request, roce::Origin origin) {
    receives_.add(request, origin);
    if (context_.device_lost) return true;
    ibv_recv_wr* refused = nullptr;
    return receives_.hand_over(
               [&](ibv_recv_wr* real) { return ibv_post_srq_recv(real_->srq.get(), real, &refused); }) == 0;
}

void RealSrq::complete(const ibv_wc& real, const roce::QpSpec* qp) {
    if (const Receive* request = qp != nullptr ? receives_.complete(real, *qp) : nullptr) {
        receives_.report(*request, qp->handle);
        unsolicited_cqs_.insert(qp->receive_cq);
    }
    receives_.all().erase(real.wr_id);
}

void RealSrq::solicit() {
    for (const CqHandle cq : std::exchange(unsolicited_cqs_, {})) context_.listener.solicit(cq);
}

} // namespace rnicsim::verbs
