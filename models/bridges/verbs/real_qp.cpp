#include <rnicsim/verbs/real_qp.hpp>

#include <rnicsim/roce/packet.hpp>
#include <rnicsim/verbs/errors.hpp>

#include <bit>

namespace rnicsim::verbs {
namespace {

static_assert(qp_mask::destination_qp == IBV_QP_DEST_QPN && raw(QpType::ud) == IBV_QPT_UD &&
                  raw(QpState::error) == IBV_QPS_ERR && raw(Opcode::fetch_add) == IBV_WR_ATOMIC_FETCH_AND_ADD &&
                  send_flags::solicited == IBV_SEND_SOLICITED && raw(Status::general_error) == IBV_WC_GENERAL_ERR,
              "these pass to and from libibverbs unchanged");

auto fields_of(const ibv_ah_attr& path) {
    return std::tuple(load<Gid>(path.grh.dgid.raw), path.grh.flow_label, path.grh.sgid_index, path.grh.hop_limit,
                      path.grh.traffic_class, path.dlid, path.sl, path.static_rate);
}

} // namespace

RealQp::RealQp(QueueContext& context, const roce::QpSpec& spec, Domain pd, const RealSrq* srq)
    : QueuePair(context, spec, pd), real_(std::make_shared<Real>()) {
    // An interface may derive more from the size of its descriptors than was offered.
    const RealPort& port = context.port.real;
    const auto within = [](std::uint32_t wanted, int most) { return std::clamp<std::uint32_t>(wanted, 1, most); };
    const QpCapacity& wanted = spec.capacity;
    capacity_ = {.max_send_wr = within(wanted.send_requests, port.limits().max_qp_wr),
                 .max_send_sge = within(wanted.send_sges, port.limits().max_sge),
                 .max_inline_data = std::min(wanted.inline_bytes, port.longest_inline_data())};
    real_->send_cq.emplace(context.channel.get(), adapter::QueueId::sends_of(spec.handle), capacity_.max_send_wr);
    if (srq != nullptr) {
        real_->srq = srq->real();
    } else {
        capacity_.max_recv_wr = within(wanted.receive_requests, port.limits().max_qp_wr);
        capacity_.max_recv_sge = within(wanted.receive_sges, port.limits().max_sge);
        real_->receive_cq.emplace(context.channel.get(), adapter::QueueId::receives_of(spec.handle),
                                  capacity_.max_recv_wr);
    }
    ibv_qp_init_attr init{.send_cq = real_->send_cq->get(),
                          .recv_cq = srq != nullptr ? real_->srq->cq.get() : real_->receive_cq->get(),
                          .srq = srq != nullptr ? real_->srq->srq.get() : nullptr,
                          .cap = capacity_,
                          .qp_type = static_cast<ibv_qp_type>(spec.type),
                          .sq_sig_all = 1};
    real_->qp.reset(require_made(port.create_qp(pd.real, init), "create this QP"));
}

RealQp::~RealQp() {
    if (context().device_lost) return;
    take_send_completions();
    // Its windows may keep the real QP, which must then be idle.
    ibv_qp_attr reset{.qp_state = IBV_QPS_RESET};
    if (real_.use_count() > 1) ibv_modify_qp(real_->qp.get(), &reset, IBV_QP_STATE);
}

void RealQp::modify_real(std::uint32_t mask, const QpAttributes& attributes) {
    ibv_qp_attr real{.qp_state = static_cast<ibv_qp_state>(attributes.state),
                     .path_mtu = static_cast<ibv_mtu>(std::bit_width(attributes.path_mtu / 256U)),
                     .qkey = attributes.qkey,
                     .rq_psn = attributes.receive_psn & 0xffffff,
                     .sq_psn = attributes.send_psn & 0xffffff,
                     .dest_qp_num = raw(attributes.destination_qp),
                     .qp_access_flags = attributes.access & rights::remote,
                     .pkey_index = attributes.pkey_index,
                     .en_sqd_async_notify = attributes.notify_when_drained,
                     .max_rd_atomic = attributes.max_reads_outgoing,
                     .max_dest_rd_atomic = attributes.max_reads_incoming,
                     .min_rnr_timer = attributes.min_rnr_timer,
                     .port_num = context().port.real.number(),
                     .timeout = attributes.timeout,
                     .retry_cnt = attributes.retry_count,
                     .rnr_retry = attributes.rnr_retry};
    if ((mask & qp_mask::address) != 0) {
        const ibv_ah_attr& path = real.ah_attr = context().gids.real_path(attributes.address);
        context().listener.note(fmt::format("QP {}: from the real GID {} to {}, LID {}, QP {}", raw(number()),
                                            path.grh.sgid_index, roce::format_gid(load<Gid>(path.grh.dgid.raw)),
                                            path.dlid, real.dest_qp_num));
    }
    mask &= ~(qp_mask::current_state | qp_mask::migration_state); // the firmware has checked that these change nothing
    require_success(ibv_modify_qp(real_->qp.get(), &real, static_cast<int>(mask)), "change the QP so");
    if ((mask & qp_mask::state) == 0 || attributes.state != QpState::reset) return;
    // Completions from before would take up the room of later ones.
    take_send_completions();
    if (real_->receive_cq) real_->receive_cq->drain([this](const ibv_wc& done) { receives().complete(done, spec()); });
}

QpAttributes RealQp::query() const {
    ibv_qp_attr real{};
    ibv_qp_init_attr unused{};
    constexpr int all_attributes = 2 * qp_mask::destination_qp - 1;
    if (context().device_lost || ibv_query_qp(real_->qp.get(), &real, all_attributes, &unused) != 0)
        return attributes();
    // No command puts a real QP into SQE.
    const bool is_stopped = attributes().state >= QpState::sqe && real.qp_state != IBV_QPS_ERR;
    const QpState state = is_stopped ? attributes().state : static_cast<QpState>(real.qp_state);
    return {.address = attributes().address,
            .access = real.qp_access_flags,
            .qkey = real.qkey,
            .receive_psn = real.rq_psn,
            .send_psn = real.sq_psn,
            .destination_qp = QpNumber{real.dest_qp_num},
            .path_mtu = static_cast<std::uint16_t>(128 << std::max(real.path_mtu, IBV_MTU_256)),
            .pkey_index = real.pkey_index,
            .state = state,
            .current_state = state,
            .timeout = real.timeout,
            .retry_count = real.retry_cnt,
            .rnr_retry = real.rnr_retry,
            .min_rnr_timer = real.min_rnr_timer,
            .max_reads_outgoing = real.max_rd_atomic,
            .max_reads_incoming = real.max_dest_rd_atomic,
            .draining = real.sq_draining};
}

void RealQp::attach(const Gid& group) {
    const auto gid = std::bit_cast<ibv_gid>(group);
    FileDescriptor membership = context().port.addresses.join(group);
    require_success(ibv_attach_mcast(real_->qp.get(), &gid, 0), "attach the QP to this group");
    memberships_[group] = std::move(membership);
}

void RealQp::detach(const Gid& group) {
    const auto gid = std::bit_cast<ibv_gid>(group);
    const int error = ibv_detach_mcast(real_->qp.get(), &gid, 0);
    if (!context().device_lost) require_success(error, "detach the QP from this group");
    memberships_.erase(group);
}

void RealQp::start(Send& send, Status& status_if_refused) {
    if (send.is_local()) {
        status_if_refused = Status::window_bind_error;
        return start_key_change(send);
    }
    ibv_send_wr real{.opcode = static_cast<ibv_wr_opcode>(send.opcode),
                     .send_flags = send.flags & unsigned{send_flags::fence | send_flags::solicited}};
    real.imm_data = big_endian(send.immediate);
    if (send.opcode == Opcode::send_with_invalidate) {
        real.opcode = IBV_WR_SEND_WITH_INV;
        real.invalidate_rkey = send.immediate;
    }
    if (spec().type == QpType::ud) {
        const Datagram& datagram = send.extras->datagram;
        const bool own_qkey = (datagram.qkey & 0x80000000) != 0;
        real.wr.ud = {address_handle_for(send), raw(datagram.destination_qp),
                      own_qkey ? attributes().qkey : datagram.qkey};
    } else if (send.opcode == Opcode::compare_swap) {
        real.wr.atomic = {send.remote_address, send.compare, send.swap_or_add, raw(send.remote_key)};
    } else if (send.opcode == Opcode::fetch_add) {
        real.wr.atomic = {send.remote_address, send.swap_or_add, 0, raw(send.remote_key)};
    } else {
        real.wr.rdma = {send.remote_address, raw(send.remote_key)};
    }

    status_if_refused = Status::local_protection_error;
    std::vector<ibv_sge> sges = real_data_of(send, real.send_flags);
    status_if_refused = Status::local_qp_operation_error;
    real.sg_list = sges.data();
    real.num_sge = static_cast<int>(sges.size());
    post(send, real);
}

std::vector<ibv_sge> RealQp::real_data_of(Send& send, unsigned& flags) {
    if (!send.brings_data()) {
        return context().regions.translate(send.sges.view(), pd(), send.is_read_or_atomic() ? rights::local_write : 0,
                                           send.temporary);
    }
    if (send.length == 0) return {};
    if (send.has(send_flags::inline_data) && send.length <= capacity_.max_inline_data) {
        flags |= IBV_SEND_INLINE;
        return {{reinterpret_cast<std::uintptr_t>(send.extras->inline_data.data()), send.length, 0}};
    }
    return {send.temporary.emplace_back(Registrar::of_copy(pd().real, copy_of(send))).sge(0, send.length)};
}

ibv_ah* RealQp::address_handle_for(Send& send) {
    ibv_ah_attr path = context().gids.real_path(send.extras->datagram.address);
    if (!last_path_.second || fields_of(last_path_.first) != fields_of(path))
        last_path_ = {path, {require_made(ibv_create_ah(pd().real, &path), "find this destination"), ibv_destroy_ah}};
    send.address_handle = last_path_.second;
    return send.address_handle.get();
}

void RealQp::post(const Send& send, ibv_send_wr& real) {
    real.wr_id = send.real_id;
    real.send_flags |= IBV_SEND_SIGNALED;
    ibv_send_wr* refused = nullptr;
    require_success(ibv_post_send(real_->qp.get(), &real, &refused), "take this request");
}

void RealQp::start_key_change(Send& send) {
    MemoryRegions& regions = context().regions;
    device::require(send.opcode != Opcode::bind_window && !send.extras->update, "feature-not-offered",
                    "the verbs backend offers neither windows nor UMRs");
    // A peer may just have freed the window, and Soft-RoCE crashes if one is freed twice.
    if (send.opcode == Opcode::local_invalidate) context().listener.poll_receives();
    std::optional<ibv_send_wr> real;
    if (send.opcode == Opcode::fast_register) {
        real = regions.fast_register(send.extras->binding, send.extras->pages, pd());
    } else if (send.opcode == Opcode::local_invalidate && regions.is_bound(MemoryKey{send.immediate}, pd())) {
        real.emplace(ibv_send_wr{.opcode = IBV_WR_LOCAL_INV}).invalidate_rkey = send.immediate;
    } else if (send.opcode == Opcode::local_invalidate) {
        require_sound(regions.invalidate(MemoryKey{send.immediate}, pd().handle));
    }
    if (!real) {
        send.result = Status::success;
        return;
    }
    try {
        post(send, *real);
    } catch (const device::Refusal&) {
        finish_key_change(send);
        throw;
    }
}

/// Makes the table say what the real window now is.
void RealQp::finish_key_change(const Send& send) {
    MemoryRegions& regions = context().regions;
    const bool succeeded = send.result == Status::success;
    if (send.opcode == Opcode::local_invalidate) {
        if (succeeded) regions.invalidate(MemoryKey{send.immediate}, pd().handle);
    } else if (succeeded) {
        regions.note_bound(send.extras->binding.key, real_);
    } else {
        regions.invalidate(send.extras->binding.key, pd().handle);
    }
}

int RealQp::start_receive() {
    ibv_recv_wr* refused = nullptr;
    return receives().hand_over([&](ibv_recv_wr* real) { return ibv_post_recv(real_->qp.get(), real, &refused); });
}

bool RealQp::take_send_completions() {
    bool failed = false;
    real_->send_cq->drain([&](const ibv_wc& real) {
        Send* send = started_send(real.wr_id);
        if (send == nullptr || send->result) return;
        send->result = static_cast<Status>(real.status);
        if (send->is_local()) finish_key_change(*send);
        failed = failed || real.status != IBV_WC_SUCCESS;
    });
    return failed;
}

void RealQp::poll_sends() {
    if (!take_send_completions()) return;
    check_state();
    stop_sending();
}

bool RealQp::poll_receives() {
    if (!real_->receive_cq) return false;
    bool found = false;
    bool failed = false;
    real_->receive_cq->drain([&](const ibv_wc& real) {
        if (receives().complete(real, spec()) == nullptr) return;
        found = true;
        failed = failed || real.status != IBV_WC_SUCCESS;
    });
    if (failed) check_state();
    return found;
}

void RealQp::check_state() {
    if (attributes().state != QpState::error && query().state == QpState::error) note_error();
}

} // namespace rnicsim::verbs
