#include <rnicsim/verbs/real_device.hpp>

#include <rnicsim/verbs/errors.hpp>

#include <fcntl.h>

namespace rnicsim::verbs {
namespace {

static_assert(raw(EventType::gid_change) == IBV_EVENT_GID_CHANGE, "event types come from libibverbs unchanged");

template <typename Table, typename Handle, typename Object>
Error keep(Table& table, Handle handle, Object object) {
    if (!object) return last_error();
    table[handle] = std::move(object);
    return Error::none;
}

} // namespace

RealDevice::RealDevice(RealPort& port, Listener& listener)
    : port_(port), listener_(listener), gids_(port), context_(port.open()), channel_(context_.get(), port.device()) {
    fcntl(context_->async_fd, F_SETFL, O_NONBLOCK);
}

Error RealDevice::set_gid(std::uint32_t index, const std::optional<GidEntry>& entry) {
    gids_.clear(index);
    if (!entry) return Error::none;
    const std::optional<std::uint32_t> real = gids_.set(index, *entry);
    if (!real) return Error::not_ready;
    listener_.gid_bound(index, *real);
    return Error::none;
}

Error RealDevice::create_pd(PdHandle pd) {
    return keep(pds_, pd, Owned<ibv_pd, ibv_dealloc_pd>(ibv_alloc_pd(context_.get())));
}

Error RealDevice::create_cq(CqHandle cq, std::uint32_t entries) { return keep(cqs_, cq, channel_.create_cq(entries)); }

roce::Outcome<roce::RegionKeys> RealDevice::create_region(MrHandle mr, roce::RegionSpec spec) {
    return regions_.create(mr, pds_.at(spec.pd).get(), spec);
}

Error RealDevice::destroy_region(MrHandle mr) {
    regions_.destroy(mr);
    return Error::none;
}

Error RealDevice::create_srq(const roce::SrqSpec& spec) {
    RealSrq srq(regions_);
    const Error error = srq.create(pds_.at(spec.pd).get(), spec);
    if (error == Error::none) srqs_.emplace(spec.handle, std::move(srq));
    return error;
}

roce::Outcome<QpNumber> RealDevice::create_qp(const roce::QpSpec& spec) {
    RealQp qp(spec, pds_.at(spec.pd).get(), gids_, regions_,
              [this, handle = spec.handle] { listener_.completed_locally(handle); });
    QpNumber number = gsi_qp_number;
    if (spec.type != QpType::gsi) {
        ibv_srq* srq = spec.srq != no_srq ? srqs_.at(spec.srq).get() : nullptr;
        const Error error = qp.create(channel_, cqs_.at(spec.receive_cq).get(), srq);
        if (error != Error::none) return {error};
        number = QpNumber{qp.get()->qp_num};
        handles_[raw(number)] = spec.handle;
    }
    qps_.emplace(spec.handle, std::move(qp));
    return {Error::none, number};
}

Error RealDevice::modify_qp(QpHandle handle, std::uint32_t mask, const QpAttributes& attributes) {
    return qps_.at(handle).modify(mask, attributes);
}

void RealDevice::destroy_qp(QpHandle handle) {
    if (const ibv_qp* real = qps_.at(handle).get()) handles_.erase(real->qp_num);
    qps_.erase(handle);
}

RealQp* RealDevice::find_qp(QpHandle handle) {
    const auto found = qps_.find(handle);
    return found != qps_.end() ? &found->second : nullptr;
}

RealQp* RealDevice::find_qp(QpNumber number) {
    const auto found = handles_.find(raw(number));
    return found != handles_.end() ? &qps_.at(found->second) : nullptr;
}

std::vector<ibv_cq*> RealDevice::shared_receive_cqs() const {
    std::vector<ibv_cq*> cqs;
    for (const auto& [handle, qp] : qps_) {
        if (qp.spec().srq != no_srq && qp.get() != nullptr) cqs.push_back(qp.get()->recv_cq);
    }
    return cqs;
}

bool RealDevice::read_event(std::vector<AsyncEvent>& events) {
    ibv_async_event real{};
    if (ibv_get_async_event(context_.get(), &real) != 0) return false;
    const auto type = static_cast<EventType>(real.event_type);
    switch (type) {
    case EventType::qp_fatal:
    case EventType::qp_request_error:
    case EventType::qp_access_error:
    case EventType::communication_established:
    case EventType::send_queue_drained:
    case EventType::last_request_reached: events.push_back({type, raw(handles_.at(real.element.qp->qp_num))}); break;
    case EventType::srq_error:
    case EventType::srq_limit_reached:
        for (const auto& [handle, srq] : srqs_) {
            if (srq.get() == real.element.srq) events.push_back({type, raw(handle)});
        }
        break;
    case EventType::cq_error:
        for (const auto& [handle, cq] : cqs_) {
            if (cq.get() == real.element.cq) events.push_back({type, raw(handle)});
        }
        break;
    case EventType::port_active:
    case EventType::port_error:
        if (real.element.port_num == port_.number()) events.push_back({type, 1});
        break;
    case EventType::device_fatal: events.push_back({type, 1}); break;
    default: break;
    }
    ibv_ack_async_event(&real);
    return true;
}

} // namespace rnicsim::verbs
