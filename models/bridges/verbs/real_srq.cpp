#include <rnicsim/verbs/real_srq.hpp>

#include <rnicsim/verbs/errors.hpp>

namespace rnicsim::verbs {

Error RealSrq::create(ibv_pd* pd, const roce::SrqSpec& spec) {
    ibv_srq_init_attr wanted{.attr = {.max_wr = spec.requests, .max_sge = spec.sges}};
    real_.reset(ibv_create_srq(pd, &wanted));
    return real_ ? Error::none : last_error();
}

Error RealSrq::set_limit(std::uint32_t limit) {
    ibv_srq_attr attributes{.srq_limit = limit};
    return error_from(ibv_modify_srq(real_.get(), &attributes, IBV_SRQ_LIMIT));
}

std::uint32_t RealSrq::limit() const {
    ibv_srq_attr attributes{};
    ibv_query_srq(real_.get(), &attributes);
    return attributes.srq_limit;
}

bool RealSrq::post(std::uint64_t wr_id, const ReceiveRequest& request, roce::Origin origin) {
    WorkRequest& record = receives_[wr_id];
    record.completion = {.id = request.id, .opcode = Opcode::receive};
    record.slot = origin.slot;
    // A bad request is posted without SGEs, so that it fails when a message takes it.
    std::span<ibv_sge> sges;
    if (origin.fault == Status::success) sges = regions_.translate(request.sges, real_->pd, record).value_or(sges);
    ibv_recv_wr real{wr_id, nullptr, sges.data(), static_cast<int>(sges.size())};
    ibv_recv_wr* refused = nullptr;
    return ibv_post_srq_recv(real_.get(), &real, &refused) == 0;
}

} // namespace rnicsim::verbs
