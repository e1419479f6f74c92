#include <rnicsim/verbs/real_qp.hpp>

#include <rnicsim/verbs/errors.hpp>

#include <algorithm>
#include <bit>

namespace rnicsim::verbs {
namespace {

static_assert(rights::remote_atomic == IBV_ACCESS_REMOTE_ATOMIC && qp_mask::destination_qp == IBV_QP_DEST_QPN &&
                  raw(QpType::ud) == IBV_QPT_UD && raw(QpState::error) == IBV_QPS_ERR,
              "these pass to libibverbs unchanged");
static_assert(raw(Opcode::fetch_add) == IBV_WR_ATOMIC_FETCH_AND_ADD && send_flags::inline_data == IBV_SEND_INLINE &&
                  raw(Status::general_error) == IBV_WC_GENERAL_ERR,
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

RealQp::RealQp(const roce::QpSpec& spec, ibv_pd* pd, const GidTable& gids, MemoryRegions& regions,
               std::function<void()> completed_locally)
    : spec_(spec), pd_(pd), gids_(gids), regions_(regions), completed_locally_(std::move(completed_locally)) {}

Error RealQp::create(CompletionChannel& channel, ibv_cq* receive_cq, ibv_srq* srq) {
    const QpCapacity& capacity = spec_.capacity;
    send_cq_ = channel.create_cq(capacity.send_requests);
    if (!send_cq_) return last_error();
    ibv_qp_init_attr wanted{.send_cq = send_cq_.get(),
                            .recv_cq = receive_cq,
                            .srq = srq,
                            .cap = {capacity.send_requests, capacity.receive_requests, std::max(capacity.send_sges, 1U),
                                    capacity.receive_sges, capacity.inline_bytes},
                            .qp_type = static_cast<ibv_qp_type>(spec_.type),
                            .sq_sig_all = 1};
    real_.reset(ibv_create_qp(pd_, &wanted));
    return real_ ? Error::none : last_error();
}

Error RealQp::modify(std::uint32_t mask, const QpAttributes& attributes) {
    const bool has_path = (mask & qp_mask::address) != 0;
    const std::optional<ibv_ah_attr> path = has_path ? gids_.real_path(attributes.address) : ibv_ah_attr{};
    if (!path) return Error::invalid;
    ibv_qp_attr real{.qp_state = static_cast<ibv_qp_state>(attributes.state),
                     .path_mtu = static_cast<ibv_mtu>(std::bit_width(attributes.path_mtu / 256U)),
                     .qkey = attributes.qkey,
                     .rq_psn = attributes.receive_psn,
                     .sq_psn = attributes.send_psn,
                     .dest_qp_num = raw(attributes.destination_qp),
                     .qp_access_flags = attributes.access,
                     .ah_attr = *path,
                     .pkey_index = attributes.pkey_index,
                     .en_sqd_async_notify = attributes.notify_when_drained,
                     .max_rd_atomic = attributes.max_reads_outgoing,
                     .max_dest_rd_atomic = attributes.max_reads_incoming,
                     .min_rnr_timer = attributes.min_rnr_timer,
                     .port_num = gids_.port_number(),
                     .timeout = attributes.timeout,
                     .retry_cnt = attributes.retry_count,
                     .rnr_retry = attributes.rnr_retry};
    mask &= ~(qp_mask::current_state | qp_mask::migration_state); // the firmware has checked that these change nothing
    if (const int code = real_ ? ibv_modify_qp(real_.get(), &real, static_cast<int>(mask)) : 0; code != 0) {
        return error_from(code);
    }
    if (has_path) attributes_.address = attributes.address;
    if ((mask & qp_mask::qkey) != 0) attributes_.qkey = attributes.qkey;
    if ((mask & qp_mask::state) == 0) return Error::none;

    attributes_.state = attributes.state;
    if (attributes.state == QpState::reset) {
        sends_.clear();
        receives_.clear();
    } else if (attributes.state == QpState::error && !real_) {
        for (auto& [wr_id, request] : receives_) complete_locally(request, Status::flushed);
    }
    return Error::none;
}

QpAttributes RealQp::query() const {
    ibv_qp_attr real{};
    ibv_qp_init_attr unused{};
    constexpr int all_attributes = 2 * qp_mask::destination_qp - 1;
    if (!real_ || ibv_query_qp(real_.get(), &real, all_attributes, &unused) != 0) return attributes_;
    return {.address = attributes_.address,
            .access = real.qp_access_flags,
            .qkey = real.qkey,
            .receive_psn = real.rq_psn,
            .send_psn = real.sq_psn,
            .destination_qp = QpNumber{real.dest_qp_num},
            .path_mtu = static_cast<std::uint16_t>(128 << real.path_mtu),
            .pkey_index = real.pkey_index,
            .state = static_cast<QpState>(real.qp_state),
            .current_state = static_cast<QpState>(real.qp_state),
            .timeout = real.timeout,
            .retry_count = real.retry_cnt,
            .rnr_retry = real.rnr_retry,
            .min_rnr_timer = real.min_rnr_timer,
            .max_reads_outgoing = real.max_rd_atomic,
            .max_reads_incoming = real.max_dest_rd_atomic,
            .draining = real.sq_draining};
}

Error RealQp::attach_multicast(const Gid& group) {
    const auto gid = std::bit_cast<ibv_gid>(group);
    return real_ ? error_from(ibv_attach_mcast(real_.get(), &gid, 0)) : Error::invalid;
}

Error RealQp::detach_multicast(const Gid& group) {
    const auto gid = std::bit_cast<ibv_gid>(group);
    return real_ ? error_from(ibv_detach_mcast(real_.get(), &gid, 0)) : Error::invalid;
}

bool RealQp::address_datagram(const Datagram& datagram, WorkRequest& request, ibv_send_wr& real) {
    auto& [vector, path] = last_path_;
    if (!path || !std::ranges::equal(bytes_of(vector), bytes_of(datagram.address))) {
        std::optional<ibv_ah_attr> attributes = gids_.real_path(datagram.address);
        ibv_ah* made = attributes ? ibv_create_ah(pd_, &*attributes) : nullptr;
        if (made == nullptr) return false;
        last_path_ = {datagram.address, std::shared_ptr<ibv_ah>(made, ibv_destroy_ah)};
    }
    request.address_handle = path;
    const bool own_qkey = (datagram.qkey & 0x80000000) != 0;
    real.wr.ud = {path.get(), raw(datagram.destination_qp), own_qkey ? attributes_.qkey : datagram.qkey};
    return true;
}

WorkRequest& RealQp::record_send(std::uint64_t wr_id, const SendRequest& request, std::uint32_t slot) {
    WorkRequest& record = sends_[wr_id];
    record.completion = {.id = request.id, .qp = spec_.handle, .opcode = request.opcode};
    record.slot = slot;
    record.signalled = spec_.signal_all || (request.flags & send_flags::signalled) != 0;
    return record;
}

Status RealQp::start_send(std::uint64_t wr_id, const SendRequest& request, WorkRequest& record) {
    if (request.opcode > Opcode::fetch_add || (request.flags & send_flags::inline_prefix) != 0) {
        return Status::local_qp_operation_error;
    }
    ibv_sge inline_data{reinterpret_cast<std::uintptr_t>(request.inline_data.data()),
                        static_cast<std::uint32_t>(request.inline_data.size()), 0};
    std::span<ibv_sge> sges(&inline_data, 1);
    if ((request.flags & send_flags::inline_data) == 0) {
        const auto translated = regions_.translate(request.sges, pd_, record);
        if (!translated) return Status::local_protection_error;
        sges = *translated;
    }
    for (const ibv_sge& sge : sges) record.completion.length += sge.length;

    ibv_send_wr real{.wr_id = wr_id,
                     .sg_list = sges.data(),
                     .num_sge = static_cast<int>(sges.size()),
                     .opcode = static_cast<ibv_wr_opcode>(request.opcode),
                     .send_flags = (request.flags & 0xfU) | IBV_SEND_SIGNALED};
    real.imm_data = big_endian(request.immediate);
    if (spec_.type == QpType::ud) {
        if (!address_datagram(request.datagram, record, real)) return Status::local_qp_operation_error;
    } else if (request.opcode == Opcode::compare_swap) {
        real.wr.atomic = {request.remote_address, request.compare, request.swap_or_add, raw(request.remote_key)};
    } else if (request.opcode == Opcode::fetch_add) {
        real.wr.atomic = {request.remote_address, request.swap_or_add, 0, raw(request.remote_key)};
    } else {
        real.wr.rdma = {request.remote_address, raw(request.remote_key)};
    }
    ibv_send_wr* refused = nullptr;
    return ibv_post_send(real_.get(), &real, &refused) == 0 ? Status::success : Status::local_qp_operation_error;
}

void RealQp::post_receive(std::uint64_t wr_id, const ReceiveRequest& request, roce::Origin origin) {
    WorkRequest& record = receives_[wr_id];
    record.completion = {.id = request.id, .qp = spec_.handle, .opcode = Opcode::receive};
    record.slot = origin.slot;
    if (in_error()) return complete_locally(record, Status::flushed);
    if (origin.fault != Status::success) return complete_locally(record, origin.fault);
    if (!real_) return;
    const auto sges = regions_.translate(request.sges, pd_, record);
    if (!sges) return complete_locally(record, Status::local_protection_error);
    ibv_recv_wr real{wr_id, nullptr, sges->data(), static_cast<int>(sges->size())};
    ibv_recv_wr* refused = nullptr;
    if (ibv_post_recv(real_.get(), &real, &refused) != 0) complete_locally(record, Status::local_qp_operation_error);
}

void RealQp::complete_locally(WorkRequest& request, Status status) {
    request.done = true;
    request.completion.status = status;
    completed_locally_();
    if (status != Status::success && !in_error()) modify(qp_mask::state, {.state = QpState::error});
}

void RealQp::complete(WorkRequest& request, const ibv_wc& real) {
    request.done = true;
    request.completion.qp = spec_.handle;
    request.completion.status = static_cast<Status>(real.status);
    if (real.status == IBV_WC_SUCCESS && !sends_.contains(real.wr_id)) describe_receive(real, request.completion);
    if (real.status != IBV_WC_SUCCESS && spec_.type == QpType::rc) attributes_.state = QpState::error;
}

} // namespace rnicsim::verbs
