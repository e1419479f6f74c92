/// The verbs backend's objects.
#include <rnicsim/verbs/verbs_backend.hpp>

#include <fcntl.h>
#include <sys/mman.h>

namespace rnicsim::verbs {
namespace {

static_assert(rights::remote_atomic == IBV_ACCESS_REMOTE_ATOMIC && qp_mask::destination_qp == IBV_QP_DEST_QPN &&
                  raw(QpType::ud) == IBV_QPT_UD && raw(QpState::error) == IBV_QPS_ERR,
              "these pass to libibverbs unchanged");

Error error_from(int code) {
    switch (code) {
    case 0: return Error::none;
    case EPERM:
    case ENOMEM:
    case EFAULT:
    case EBUSY:
    case EINVAL:
    case EOPNOTSUPP:
    case ETIMEDOUT: return static_cast<Error>(code);
    default: return Error::io;
    }
}

Error last_error() { return error_from(errno != 0 ? errno : EIO); }

template <typename Table, typename Handle, typename Object>
Error keep(Table& table, Handle handle, Object object) {
    if (!object) return last_error();
    table[handle] = std::move(object);
    return Error::none;
}

} // namespace

VerbsBackend::VerbsBackend(const sc_core::sc_module_name& name, adapter::BackendHost& host,
                           bridges::EventLoop& event_loop, RealPort& port)
    : Backend(name), host_(host), event_loop_(event_loop), port_(port), context_(port.open()),
      channel_(ibv_create_comp_channel(context_.get())) {
    checked(channel_ ? 0 : -1, "create a completion channel on " + port.device());
    for (const int descriptor : {channel_->fd, context_->async_fd}) fcntl(descriptor, F_SETFL, O_NONBLOCK);
    event_loop_.watch(channel_->fd, [this] { take_notification(); });
    event_loop_.watch(context_->async_fd, [this] { take_event(); });
}

VerbsBackend::~VerbsBackend() {
    event_loop_.unwatch(channel_->fd);
    event_loop_.unwatch(context_->async_fd);
}

Error VerbsBackend::set_gid(std::uint32_t index, const std::optional<GidEntry>& entry) {
    gids_.erase(index);
    if (!entry) return Error::none;
    const std::optional<std::uint32_t> real = port_.bind(*entry);
    if (!real) return Error::not_ready;
    log("GID {} is the real port's GID {}", index, *real);
    gids_[index] = *real;
    return Error::none;
}

Error VerbsBackend::create_pd(PdHandle pd) {
    return keep(pds_, pd, Owned<ibv_pd, ibv_dealloc_pd>(ibv_alloc_pd(context_.get())));
}

VerbsBackend::RealCq VerbsBackend::make_cq(std::uint32_t entries) {
    RealCq cq(ibv_create_cq(context_.get(), static_cast<int>(std::max(entries, 1U)), nullptr, channel_.get(), 0));
    if (cq) ibv_req_notify_cq(cq.get(), 0);
    return cq;
}

Error VerbsBackend::create_cq(CqHandle cq, std::uint32_t entries) { return keep(cqs_, cq, make_cq(entries)); }

void VerbsBackend::Unmapper::operator()(std::uint8_t* start) const { munmap(start, size); }

Bytes VerbsBackend::host_bytes_from(BusAddress address) const {
    Payload payload;
    payload.set_read();
    payload.set_address(raw(address));
    tlm::tlm_dmi dmi;
    if (!memory_->port.on_dmi_request(payload, dmi)) return {};
    return {dmi.get_dmi_ptr() + (raw(address) - dmi.get_start_address()), dmi.get_end_address() - raw(address) + 1};
}

roce::Outcome<roce::RegionKeys> VerbsBackend::create_region(MrHandle mr, roce::RegionSpec spec) {
    if (spec.kind == roce::RegionKind::physical && (spec.access & rights::remote) == 0) {
        return {Error::none, {physical_key, physical_key}};
    }
    if (spec.kind != roce::RegionKind::paged) return {Error::unsupported};

    const std::size_t size = spec.pages.size() * page_size;
    void* start = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) return {last_error()};
    Region region{{static_cast<std::uint8_t*>(start), Unmapper{size}}};
    for (std::size_t first = 0, count = 0; first < spec.pages.size(); first += count) {
        const Bytes bytes = host_bytes_from(spec.pages[first]);
        const std::size_t most = std::min(spec.pages.size() - first, bytes.size() / page_size);
        for (count = 0; count < most && spec.pages[first + count] == spec.pages[first] + count * page_size;) ++count;
        if (count == 0) return {Error::bad_address};
        // With an old size of 0, mremap() maps the same shared pages a second time.
        if (mremap(bytes.data(), 0, count * page_size, MREMAP_MAYMOVE | MREMAP_FIXED,
                   region.pages.get() + first * page_size) == MAP_FAILED) {
            return {last_error()};
        }
    }
    region.real.reset(ibv_reg_mr_iova2(pds_.at(spec.pd).get(), region.pages.get() + spec.first_byte_offset, spec.length,
                                       spec.address, spec.access & (rights::local_write | rights::remote)));
    if (!region.real) return {last_error()};
    const roce::RegionKeys keys{MemoryKey{region.real->lkey}, MemoryKey{region.real->rkey}};
    regions_.emplace(mr, std::move(region));
    return {Error::none, keys};
}

Error VerbsBackend::destroy_region(MrHandle mr) {
    regions_.erase(mr);
    return Error::none;
}

Error VerbsBackend::create_srq(const roce::SrqSpec& spec) {
    ibv_srq_init_attr wanted{.attr = {.max_wr = spec.requests, .max_sge = spec.sges}};
    Srq srq{pds_.at(spec.pd).get()};
    srq.real.reset(ibv_create_srq(srq.pd, &wanted));
    if (!srq.real) return last_error();
    srqs_.emplace(spec.handle, std::move(srq));
    return Error::none;
}

Error VerbsBackend::set_srq_limit(SrqHandle srq, std::uint32_t limit) {
    ibv_srq_attr attributes{.srq_limit = limit};
    return error_from(ibv_modify_srq(srqs_.at(srq).real.get(), &attributes, IBV_SRQ_LIMIT));
}

std::uint32_t VerbsBackend::srq_limit(SrqHandle srq) const {
    ibv_srq_attr attributes{};
    ibv_query_srq(srqs_.at(srq).real.get(), &attributes);
    return attributes.srq_limit;
}

roce::Outcome<QpNumber> VerbsBackend::create_qp(const roce::QpSpec& spec) {
    Qp qp{spec, pds_.at(spec.pd).get()};
    if (spec.type == QpType::gsi) {
        qps_.emplace(spec.handle, std::move(qp));
        return {Error::none, gsi_qp_number};
    }
    const QpCapacity& capacity = spec.capacity;
    qp.send_cq = make_cq(capacity.send_requests);
    if (!qp.send_cq) return {last_error()};
    ibv_qp_init_attr wanted{.send_cq = qp.send_cq.get(),
                            .recv_cq = cqs_.at(spec.receive_cq).get(),
                            .srq = spec.srq != no_srq ? srqs_.at(spec.srq).real.get() : nullptr,
                            .cap = {capacity.send_requests, capacity.receive_requests, std::max(capacity.send_sges, 1U),
                                    capacity.receive_sges, capacity.inline_bytes},
                            .qp_type = static_cast<ibv_qp_type>(spec.type),
                            .sq_sig_all = 1};
    qp.real.reset(ibv_create_qp(qp.pd, &wanted));
    if (!qp.real) return {last_error()};
    const std::uint32_t number = qp.real->qp_num;
    handles_[number] = spec.handle;
    qps_.emplace(spec.handle, std::move(qp));
    return {Error::none, QpNumber{number}};
}

std::optional<ibv_ah_attr> VerbsBackend::real_path(const AddressVector& vector) const {
    const auto source = gids_.find(vector.source_gid_index);
    if (source == gids_.end()) return std::nullopt;
    return ibv_ah_attr{.grh = {.dgid = std::bit_cast<ibv_gid>(port_.locate(vector.destination)),
                               .flow_label = vector.flow_label,
                               .sgid_index = static_cast<std::uint8_t>(source->second),
                               .hop_limit = vector.hop_limit,
                               .traffic_class = vector.traffic_class},
                       .sl = vector.service_level,
                       .static_rate = raw(vector.static_rate),
                       .is_global = 1,
                       .port_num = port_.number()};
}

Error VerbsBackend::modify_qp(QpHandle handle, std::uint32_t mask, const QpAttributes& attributes) {
    Qp& qp = qps_.at(handle);
    const bool has_path = (mask & qp_mask::address) != 0;
    const std::optional<ibv_ah_attr> path = has_path ? real_path(attributes.address) : ibv_ah_attr{};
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
                     .port_num = port_.number(),
                     .timeout = attributes.timeout,
                     .retry_cnt = attributes.retry_count,
                     .rnr_retry = attributes.rnr_retry};
    mask &= ~(qp_mask::current_state | qp_mask::migration_state); // the firmware has checked that these change nothing
    if (const int code = qp.real ? ibv_modify_qp(qp.real.get(), &real, static_cast<int>(mask)) : 0; code != 0) {
        return error_from(code);
    }
    if (has_path) qp.attributes.address = attributes.address;
    if ((mask & qp_mask::qkey) != 0) qp.attributes.qkey = attributes.qkey;
    if ((mask & qp_mask::state) == 0) return Error::none;

    qp.attributes.state = attributes.state;
    if (attributes.state == QpState::reset) {
        qp.sends.clear();
        qp.receives.clear();
    } else if (attributes.state == QpState::error && !qp.real) {
        for (auto& [serial, request] : qp.receives) finish_here(qp, request, Status::flushed);
    }
    return Error::none;
}

QpAttributes VerbsBackend::query_qp(QpHandle handle) const {
    const Qp& qp = qps_.at(handle);
    ibv_qp_attr real{};
    ibv_qp_init_attr unused{};
    constexpr int all_attributes = 2 * qp_mask::destination_qp - 1;
    if (!qp.real || ibv_query_qp(qp.real.get(), &real, all_attributes, &unused) != 0) return qp.attributes;
    return {.address = qp.attributes.address,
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

void VerbsBackend::destroy_qp(QpHandle handle) {
    if (const Qp& qp = qps_.at(handle); qp.real) handles_.erase(qp.real->qp_num);
    qps_.erase(handle);
}

Error VerbsBackend::attach_multicast(QpHandle qp, const Gid& group) {
    const auto gid = std::bit_cast<ibv_gid>(group);
    return qps_.at(qp).real ? error_from(ibv_attach_mcast(qps_.at(qp).real.get(), &gid, 0)) : Error::invalid;
}

Error VerbsBackend::detach_multicast(QpHandle qp, const Gid& group) {
    const auto gid = std::bit_cast<ibv_gid>(group);
    return qps_.at(qp).real ? error_from(ibv_detach_mcast(qps_.at(qp).real.get(), &gid, 0)) : Error::invalid;
}

} // namespace rnicsim::verbs
