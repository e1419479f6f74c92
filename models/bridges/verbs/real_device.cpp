#include <rnicsim/verbs/real_device.hpp>

#include <rnicsim/abi/names.hpp>
#include <rnicsim/verbs/errors.hpp>
#include <rnicsim/verbs/gsi_qp.hpp>
#include <rnicsim/verbs/window_binder.hpp>

#include <fcntl.h>

namespace rnicsim::verbs {

static_assert(raw(EventType::gid_change) == IBV_EVENT_GID_CHANGE, "event types come from libibverbs unchanged");

RealDevice::RealDevice(SharedPort& port, std::uint16_t mtu, ReceiveSweep& sweep, QueueListener& listener)
    : port_(port), gids_(port), context_(port.real.open()), channel_(context_.get(), port.real.device()),
      queues_{port, gids_, regions_, channel_, sweep, listener, std::min(mtu, port.real.query().active_mtu)} {
    fcntl(context_->async_fd, F_SETFL, O_NONBLOCK);
}

PortAttributes RealDevice::query_port() const {
    PortAttributes port = port_.real.query();
    port.active_mtu = std::min(port.active_mtu, queues_.mtu);
    if (is_lost()) port.active = 0;
    return port;
}

Error RealDevice::set_gid(std::uint32_t index, const std::optional<GidEntry>& entry) {
    gids_.set(index, entry);
    return Error::none;
}

Error RealDevice::create_pd(PdHandle pd) {
    ibv_pd* made = require_made(ibv_alloc_pd(context_.get()), "create a PD");
    pds_[pd].reset(made);
    return Error::none;
}

Domain RealDevice::domain(PdHandle pd) const {
    const auto found = pds_.find(pd);
    return {pd, found != pds_.end() ? found->second.get() : nullptr};
}

roce::Outcome<roce::RegionKeys> RealDevice::create_region(MrHandle mr, roce::RegionSpec spec) {
    const Domain pd = domain(spec.pd);
    const MemoryKey key = regions_.create(mr, pd, std::move(spec));
    return {Error::none, {key, key}};
}

roce::Outcome<MemoryKey> RealDevice::create_key(MrHandle mr, const roce::KeySpec& spec, roce::Verdict& /*flaw*/) {
    return {Error::none, regions_.create_key(mr, domain(spec.fields.pd.value_or(PdHandle{})), spec,
                                             std::bind_front(bind_window, std::cref(gids_)))};
}

Error RealDevice::destroy_region(MrHandle mr) {
    regions_.destroy(mr);
    return Error::none;
}

Error RealDevice::create_srq(const roce::SrqSpec& spec) {
    srqs_.try_emplace(spec.handle, queues_, domain(spec.pd), spec);
    return Error::none;
}

Error RealDevice::set_srq_limit(SrqHandle srq, std::uint32_t limit) {
    srqs_.at(srq).set_limit(limit);
    return Error::none;
}

roce::Outcome<QpNumber> RealDevice::create_qp(const roce::QpSpec& spec) {
    if (spec.type > QpType::ud)
        device::refuse(Error::unsupported, "feature-not-offered", "the verbs backend has no {} QPs",
                       name_of(spec.type));
    if (spec.type == QpType::gsi) {
        qps_.emplace(spec.handle, std::make_unique<GsiQp>(queues_, spec, domain(spec.pd)));
        return {Error::none, gsi_qp_number};
    }
    auto qp =
        std::make_unique<RealQp>(queues_, spec, domain(spec.pd), spec.srq != no_srq ? &srqs_.at(spec.srq) : nullptr);
    const QpNumber number = qp->number();
    real_qps_[raw(number)] = qp.get();
    qps_.emplace(spec.handle, std::move(qp));
    return {Error::none, number};
}

Error RealDevice::modify_qp(QpHandle handle, std::uint32_t mask, const QpAttributes& attributes) {
    qps_.at(handle)->modify(mask, attributes);
    return Error::none;
}

void RealDevice::destroy_qp(QpHandle handle) {
    real_qps_.erase(raw(qps_.at(handle)->number()));
    qps_.erase(handle);
}

Error RealDevice::attach_multicast(QpHandle qp, const Gid& group) {
    real_qp(qp).attach(group);
    return Error::none;
}

Error RealDevice::detach_multicast(QpHandle qp, const Gid& group) {
    real_qp(qp).detach(group);
    return Error::none;
}

QueuePair* RealDevice::find_qp(QpHandle handle) {
    const auto found = qps_.find(handle);
    return found != qps_.end() ? found->second.get() : nullptr;
}

RealQp* RealDevice::find_real(std::uint32_t number) const {
    const auto found = real_qps_.find(number);
    return found != real_qps_.end() ? found->second : nullptr;
}

RealQp& RealDevice::real_qp(QpHandle handle) {
    RealQp* qp = find_real(raw(qps_.at(handle)->number()));
    if (qp == nullptr) refuse_action("do that with QP 1", EINVAL);
    return *qp;
}

ReceiveSweep::Room RealDevice::receive_queues_with_room() const {
    ReceiveSweep::Room queues;
    for (const auto& [handle, qp] : qps_) {
        if (const std::size_t room = qp->receive_room()) queues[adapter::QueueId::receives_of(handle)] = room;
    }
    for (const auto& [handle, srq] : srqs_) {
        if (const std::size_t room = srq.room()) queues[adapter::QueueId::of(handle)] = room;
    }
    return queues;
}

void RealDevice::poll(RealSrq& srq) {
    srq.real()->cq.drain([&](const ibv_wc& real) {
        RealQp* qp = find_real(real.qp_num);
        srq.complete(real, qp != nullptr ? &qp->spec() : nullptr);
        if (qp != nullptr && real.status != IBV_WC_SUCCESS) qp->check_state();
    });
}

void RealDevice::take_notification(adapter::QueueId queue) {
    if (is_lost()) return;
    if (queue.kind == adapter::Doorbell::Kind::shared_receive) {
        const auto srq = srqs_.find(SrqHandle{queue.handle});
        if (srq == srqs_.end()) return;
        poll(srq->second);
        return srq->second.solicit();
    }
    auto* qp = dynamic_cast<RealQp*>(find_qp(QpHandle{queue.handle}));
    if (qp == nullptr) return;
    if (queue.kind == adapter::Doorbell::Kind::send) {
        qp->poll_sends();
        return queues_.listener.attend_to(qp->spec().handle, now());
    }
    qp->poll_receives();
    qp->advance();
    queues_.listener.solicit(qp->spec().receive_cq);
}

void RealDevice::poll_sends() {
    if (is_lost()) return;
    for (const auto& [number, qp] : real_qps_) {
        qp->poll_sends();
        queues_.listener.attend_to(qp->spec().handle, now());
    }
}

void RealDevice::poll_receives() {
    if (is_lost()) return;
    for (const auto& [number, qp] : real_qps_) {
        if (qp->poll_receives()) queues_.listener.attend_to(qp->spec().handle, now());
    }
    for (auto& [handle, srq] : srqs_) poll(srq);
}

std::optional<AsyncEvent> RealDevice::translate(const ibv_async_event& real) {
    const auto type = static_cast<EventType>(real.event_type);
    switch (type) {
    case EventType::qp_fatal:
    case EventType::qp_request_error:
    case EventType::qp_access_error:
    case EventType::communication_established:
    case EventType::send_queue_drained:
    case EventType::last_request_reached:
        if (const RealQp* qp = find_real(real.element.qp->qp_num)) return AsyncEvent{type, raw(qp->spec().handle)};
        break;
    case EventType::srq_error:
    case EventType::srq_limit_reached:
        for (const auto& [handle, srq] : srqs_) {
            if (srq.real()->srq.get() == real.element.srq) return AsyncEvent{type, raw(handle)};
        }
        break;
    case EventType::port_active:
    case EventType::port_error:
        if (real.element.port_num == port_.real.number()) return AsyncEvent{type, 1};
        break;
    case EventType::device_fatal: return AsyncEvent{type, 0};
    case EventType::gid_change: port_.addresses.refresh(); break; // the driver's table is its own
    default: break;
    }
    return std::nullopt;
}

bool RealDevice::read_event(std::vector<AsyncEvent>& events) {
    ibv_async_event real{};
    errno = EIO; // for the end of the file, which sets none
    if (ibv_get_async_event(context_.get(), &real) != 0) return false;
    if (const std::optional<AsyncEvent> event = translate(real)) events.push_back(*event);
    ibv_ack_async_event(&real);
    return true;
}

void RealDevice::apply(const AsyncEvent& event) {
    if (event.type == EventType::device_fatal) {
        queues_.device_lost = true;
        for (const auto& [handle, qp] : qps_) qp->abandon();
    } else if (event.type >= EventType::qp_fatal && event.type <= EventType::qp_access_error) {
        if (auto* qp = dynamic_cast<RealQp*>(find_qp(QpHandle{event.subject}))) qp->check_state();
    }
}

} // namespace rnicsim::verbs
