/// The verbs backend's work requests, completions and events.
#include <rnicsim/verbs/verbs_backend.hpp>

namespace rnicsim::verbs {
namespace {

static_assert(raw(Opcode::fetch_add) == IBV_WR_ATOMIC_FETCH_AND_ADD && send_flags::inline_data == IBV_SEND_INLINE &&
                  raw(Status::general_error) == IBV_WC_GENERAL_ERR &&
                  raw(EventType::gid_change) == IBV_EVENT_GID_CHANGE,
              "these pass to and from libibverbs unchanged");

void describe_receive(const ibv_wc& real, Completion& completion) {
    if (real.opcode == IBV_WC_RECV_RDMA_WITH_IMM) completion.opcode = Opcode::receive_write_with_immediate;
    completion.length = real.byte_len;
    completion.source_qp = QpNumber{real.src_qp};
    completion.service_level = real.sl;
    // Only the event tells whether a message was solicited, and a notification too many does no harm.
    completion.flags = completion_flags::solicited;
    if ((real.wc_flags & IBV_WC_GRH) != 0) completion.flags |= completion_flags::has_grh;
    if ((real.wc_flags & IBV_WC_WITH_IMM) != 0) {
        completion.flags |= completion_flags::has_immediate;
        completion.immediate = big_endian(real.imm_data);
    }
}

} // namespace

bool VerbsBackend::translate(std::span<const Sge> sges, ibv_pd* pd, Request& request) {
    sges_.clear();
    for (const Sge& sge : sges) {
        if (sge.key != physical_key) {
            sges_.push_back({sge.address, sge.length, raw(sge.key)});
        } else if (sge.length != 0) {
            const Bytes bytes = host_bytes_from(BusAddress{sge.address});
            if (bytes.size() < sge.length) return false;
            const auto start = reinterpret_cast<std::uintptr_t>(bytes.data());
            RealMr region(ibv_reg_mr_iova2(pd, bytes.data(), sge.length, start, IBV_ACCESS_LOCAL_WRITE));
            if (!region) return false;
            sges_.push_back({start, sge.length, region->lkey});
            request.borrowed.push_back(std::move(region));
        }
    }
    return true;
}

bool VerbsBackend::address_datagram(Qp& qp, const Datagram& datagram, Request& request, ibv_send_wr& real) {
    auto& [vector, path] = qp.last_path;
    if (!path || !std::ranges::equal(bytes_of(vector), bytes_of(datagram.address))) {
        std::optional<ibv_ah_attr> attributes = real_path(datagram.address);
        ibv_ah* made = attributes ? ibv_create_ah(qp.pd, &*attributes) : nullptr;
        if (made == nullptr) return false;
        qp.last_path = {datagram.address, std::shared_ptr<ibv_ah>(made, ibv_destroy_ah)};
    }
    request.path = path;
    const bool own_qkey = (datagram.qkey & 0x80000000) != 0;
    real.wr.ud = {path.get(), raw(datagram.destination_qp), own_qkey ? qp.attributes.qkey : datagram.qkey};
    return true;
}

Status VerbsBackend::start_send(Qp& qp, const SendRequest& request, Request& record) {
    if (request.opcode > Opcode::fetch_add || (request.flags & send_flags::inline_prefix) != 0) {
        return Status::local_qp_operation_error;
    }
    if ((request.flags & send_flags::inline_data) != 0) {
        sges_ = {{reinterpret_cast<std::uintptr_t>(request.inline_data.data()),
                  static_cast<std::uint32_t>(request.inline_data.size()), 0}};
    } else if (!translate(request.sges, qp.pd, record)) {
        return Status::local_protection_error;
    }
    for (const ibv_sge& sge : sges_) record.completion.length += sge.length;

    ibv_send_wr real{.wr_id = serial_,
                     .sg_list = sges_.data(),
                     .num_sge = static_cast<int>(sges_.size()),
                     .opcode = static_cast<ibv_wr_opcode>(request.opcode),
                     .send_flags = (request.flags & 0xfU) | IBV_SEND_SIGNALED};
    real.imm_data = big_endian(request.immediate);
    if (qp.spec.type == QpType::ud) {
        if (!address_datagram(qp, request.datagram, record, real)) return Status::local_qp_operation_error;
    } else if (request.opcode == Opcode::compare_swap) {
        real.wr.atomic = {request.remote_address, request.compare, request.swap_or_add, raw(request.remote_key)};
    } else if (request.opcode == Opcode::fetch_add) {
        real.wr.atomic = {request.remote_address, request.swap_or_add, 0, raw(request.remote_key)};
    } else {
        real.wr.rdma = {request.remote_address, raw(request.remote_key)};
    }
    ibv_send_wr* refused = nullptr;
    return ibv_post_send(qp.real.get(), &real, &refused) == 0 ? Status::success : Status::local_qp_operation_error;
}

void VerbsBackend::post_send(QpHandle handle, const SendRequest& request, roce::Origin origin,
                             std::span<const BusAddress> /*pages*/) {
    Qp& qp = qps_.at(handle);
    Request& record = qp.sends[++serial_];
    record.completion = {.id = request.id, .qp = handle, .opcode = request.opcode};
    record.slot = origin.slot;
    record.signalled = qp.spec.signal_all || (request.flags & send_flags::signalled) != 0;
    ++posted_;
    if (qp.attributes.state == QpState::error) return finish_here(qp, record, Status::flushed);
    if (origin.fault != Status::success) return finish_here(qp, record, origin.fault);
    if (!qp.real) {
        port_.warn_once("management datagrams are dropped, because QP 1 belongs to this machine's kernel");
        return finish_here(qp, record, Status::success);
    }
    const Status status = start_send(qp, request, record);
    if (status == Status::success) return;
    diagnose({"backend-refused", fmt::format("QP {}, send slot {}", qp.real->qp_num, origin.slot),
              "the real device does not take this request", "completed with an error; the QP is now in ERR"});
    finish_here(qp, record, status);
}

void VerbsBackend::post_receive(QpHandle handle, const ReceiveRequest& request, roce::Origin origin) {
    Qp& qp = qps_.at(handle);
    Request& record = qp.receives[++serial_];
    record.completion = {.id = request.id, .qp = handle, .opcode = Opcode::receive};
    record.slot = origin.slot;
    ++posted_;
    if (qp.attributes.state == QpState::error) return finish_here(qp, record, Status::flushed);
    if (origin.fault != Status::success) return finish_here(qp, record, origin.fault);
    if (!qp.real) return;
    if (!translate(request.sges, qp.pd, record)) return finish_here(qp, record, Status::local_protection_error);
    ibv_recv_wr real{serial_, nullptr, sges_.data(), static_cast<int>(sges_.size())};
    ibv_recv_wr* refused = nullptr;
    if (ibv_post_recv(qp.real.get(), &real, &refused) != 0) finish_here(qp, record, Status::local_qp_operation_error);
}

void VerbsBackend::post_shared_receive(SrqHandle handle, const ReceiveRequest& request, roce::Origin origin) {
    Srq& srq = srqs_.at(handle);
    Request& record = srq.receives[++serial_];
    record.completion = {.id = request.id, .opcode = Opcode::receive};
    record.slot = origin.slot;
    ++posted_;
    // Without room, a bad request fails when a message takes it.
    if (origin.fault != Status::success || !translate(request.sges, srq.pd, record)) sges_.clear();
    ibv_recv_wr real{serial_, nullptr, sges_.data(), static_cast<int>(sges_.size())};
    ibv_recv_wr* refused = nullptr;
    if (ibv_post_srq_recv(srq.real.get(), &real, &refused) == 0) return;
    events_.push_back({EventType::srq_error, raw(handle)});
    deliverer_.wake_now();
}

void VerbsBackend::finish_here(Qp& qp, Request& request, Status status) {
    request.done = true;
    request.completion.status = status;
    finished_here_.insert(qp.spec.handle);
    deliverer_.wake_now();
    if (status != Status::success && qp.attributes.state != QpState::error) {
        modify_qp(qp.spec.handle, qp_mask::state, {.state = QpState::error});
    }
}

void VerbsBackend::take_notification() {
    ibv_cq* cq = nullptr;
    void* unused = nullptr;
    if (ibv_get_cq_event(channel_.get(), &cq, &unused) != 0) {
        if (errno != EAGAIN) event_loop_.unwatch(channel_->fd);
        return;
    }
    ibv_ack_cq_events(cq, 1);
    notified_.push_back(cq);
    deliverer_.wake_at(event_loop_.arrival());
}

void VerbsBackend::take_event() {
    ibv_async_event real{};
    if (ibv_get_async_event(context_.get(), &real) != 0) {
        if (errno != EAGAIN) event_loop_.unwatch(context_->async_fd);
        return;
    }
    const auto type = static_cast<EventType>(real.event_type);
    switch (type) {
    case EventType::qp_fatal:
    case EventType::qp_request_error:
    case EventType::qp_access_error:
    case EventType::communication_established:
    case EventType::send_queue_drained:
    case EventType::last_request_reached: events_.push_back({type, raw(handles_.at(real.element.qp->qp_num))}); break;
    case EventType::srq_error:
    case EventType::srq_limit_reached:
        for (const auto& [handle, srq] : srqs_) {
            if (srq.real.get() == real.element.srq) events_.push_back({type, raw(handle)});
        }
        break;
    case EventType::cq_error:
        for (const auto& [handle, cq] : cqs_) {
            if (cq.get() == real.element.cq) events_.push_back({type, raw(handle)});
        }
        break;
    case EventType::port_active:
    case EventType::port_error:
        if (real.element.port_num == port_.number()) events_.push_back({type, 1});
        break;
    case EventType::device_fatal: events_.push_back({type, 1}); break;
    default: break;
    }
    ibv_ack_async_event(&real);
    deliverer_.wake_at(event_loop_.arrival());
}

void VerbsBackend::prepare_for_control() {
    deliver();
    // A QP may be about to go, and the slots that it took from an SRQ must come back first.
    for (const auto& [handle, qp] : qps_) {
        if (qp.spec.srq != no_srq && qp.real) drain(qp.real->recv_cq);
    }
}

void VerbsBackend::deliver() {
    for (ibv_cq* cq : std::exchange(notified_, {})) {
        ibv_req_notify_cq(cq, 0);
        drain(cq);
    }
    for (const QpHandle handle : std::exchange(finished_here_, {})) {
        if (const auto qp = qps_.find(handle); qp != qps_.end()) {
            report_finished(qp->second.sends);
            report_finished(qp->second.receives);
        }
    }
    for (const AsyncEvent& event : std::exchange(events_, {})) host_.raise(event);
}

void VerbsBackend::drain(ibv_cq* cq) {
    std::array<ibv_wc, 16> batch;
    for (int count = 0; (count = ibv_poll_cq(cq, batch.size(), batch.data())) > 0;) {
        for (const ibv_wc& real : std::span(batch).first(count)) take_completion(real);
    }
}

void VerbsBackend::take_completion(const ibv_wc& real) {
    const auto handle = handles_.find(real.qp_num);
    if (handle == handles_.end()) return;
    Qp& qp = qps_.at(handle->second);
    const bool is_send = qp.sends.contains(real.wr_id);
    const bool shared = !is_send && qp.spec.srq != no_srq;
    Requests& requests = is_send ? qp.sends : shared ? srqs_.at(qp.spec.srq).receives : qp.receives;
    const auto found = requests.find(real.wr_id);
    if (found == requests.end()) return; // from before a reset

    Request& request = found->second;
    request.done = true;
    request.completion.qp = qp.spec.handle;
    request.completion.status = static_cast<Status>(real.status);
    if (real.status == IBV_WC_SUCCESS && !is_send) describe_receive(real, request.completion);
    if (real.status != IBV_WC_SUCCESS && qp.spec.type == QpType::rc) qp.attributes.state = QpState::error;
    if (!shared) return report_finished(requests);
    report(request);
    requests.erase(found);
}

void VerbsBackend::report(const Request& request) {
    ++completed_;
    host_.complete(request.completion, request.slot, request.signalled || request.completion.status != Status::success);
}

void VerbsBackend::report_finished(Requests& requests) {
    for (; !requests.empty() && requests.begin()->second.done; requests.erase(requests.begin())) {
        report(requests.begin()->second);
    }
}

} // namespace rnicsim::verbs
