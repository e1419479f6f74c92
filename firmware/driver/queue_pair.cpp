#include <rnicsim/driver/verbs.hpp>

#include <rnicsim/abi/names.hpp>
#include <rnicsim/driver/family.hpp>

namespace rnicsim::driver {

QueuePair::QueuePair(ProtectionDomain& pd, CompletionQueue& send_cq, CompletionQueue& receive_cq,
                     const Options& options)
    : DeviceObject(pd.device()), send_cq_(send_cq), receive_cq_(receive_cq), shared_doorbell_(options.shared_doorbell),
      first_psn_(options.first_psn & 0xffffff), type_(options.type),
      gid_index_(options.gid_index.value_or(device().gids().contains(1) ? 1 : 0)), has_srq_(options.srq != nullptr) {
    const Capabilities& limits = device().capabilities();
    QpCapacity wanted = options.capacity;
    require_within(std::max(wanted.send_requests, wanted.receive_requests), limits.max_queue_requests,
                   "a queue's size");
    require_within(std::max(wanted.send_sges, wanted.receive_sges), limits.max_sges, "an SGE count");
    if (limits.max_inline_bytes == 0) wanted.inline_bytes = 0;
    require_within(wanted.inline_bytes, limits.max_inline_bytes, "the inline size");

    command::CreateQp command{.pd = pd.handle(),
                              .send_cq = send_cq.handle(),
                              .receive_cq = receive_cq.handle(),
                              .srq = has_srq_ ? options.srq->handle() : no_srq,
                              .capacity = wanted,
                              .type = options.type,
                              .signal_all = static_cast<std::uint8_t>(options.signal_all ? 1 : 0)};
    rings_ = device().family().make_qp(command);
    const Reply reply = create(command);
    rings_->created(reply);
    number_ = reply.qp_number;
    capacity_ = command.capacity;
}

QueuePair::~QueuePair() {
    if (!exists()) return;
    for (const Gid& group : groups_) device().execute(command::DetachMulticast{handle(), group});
    destroy();
    discard_completions();
}

void QueuePair::discard_completions() {
    send_cq_.discard_completions_of(handle());
    if (&receive_cq_ != &send_cq_) receive_cq_.discard_completions_of(handle());
}

QpAddress QueuePair::address() const {
    const auto entry = device().gids().find(gid_index_);
    if (entry == device().gids().end()) throw DriverError(Error::invalid, "no GID is bound at the QP's index");
    return {entry->second.gid, device().mac(), number_, first_psn_};
}

AddressVector QueuePair::path_to(const QpAddress& peer, const ConnectionOptions& options) const {
    return {.destination = peer.gid,
            .flow_label = options.flow_label,
            .destination_mac = peer.mac,
            .source_gid_index = gid_index_,
            .traffic_class = options.traffic_class,
            .service_level = options.service_level,
            .static_rate = options.static_rate};
}

Error QueuePair::modify(std::uint32_t mask, const QpAttributes& attributes) {
    const Error error = device().execute(command::ModifyQp{handle(), mask, attributes}).error;
    if (error != Error::none || (mask & qp_mask::state) == 0) return error;
    state_ = attributes.state;
    if (state_ == QpState::reset) {
        discard_completions();
        rings_->reset();
    }
    return error;
}

void QueuePair::require_move(std::uint32_t mask, QpAttributes attributes, QpState state) {
    attributes.state = state;
    if (const Error error = modify(mask | qp_mask::state, attributes); error != Error::none) {
        throw DriverError(error, "the QP did not move to " + std::string(name_of(state)));
    }
}

void QueuePair::reset(std::uint32_t first_psn) {
    require_move(0, {}, QpState::reset);
    first_psn_ = first_psn & 0xffffff;
}

void QueuePair::initialize(const ConnectionOptions& options) {
    const bool connected = type_ == QpType::rc || type_ == QpType::uc;
    require_move(qp_mask::pkey_index | (type_ != QpType::gsi ? qp_mask::port : 0) |
                     (connected ? qp_mask::access : qp_mask::qkey),
                 {.access = options.access, .qkey = options.qkey}, QpState::init);
}

void QueuePair::connect(const QpAddress& peer, const ConnectionOptions& options) {
    if (state_ == QpState::reset) initialize(options);
    const bool reliable = type_ == QpType::rc;
    const bool connected = reliable || type_ == QpType::uc;
    const auto reads =
        static_cast<std::uint8_t>(options.max_reads != 0 ? options.max_reads : device().capabilities().max_reads);
    const QpAttributes attributes{.address = path_to(peer, options),
                                  .receive_psn = peer.psn,
                                  .send_psn = first_psn_,
                                  .destination_qp = peer.qp,
                                  .path_mtu = options.mtu != 0 ? options.mtu
                                                               : device().require(command::QueryPort{}).port.active_mtu,
                                  .timeout = options.timeout,
                                  .retry_count = options.retry_count,
                                  .rnr_retry = options.rnr_retry,
                                  .min_rnr_timer = options.min_rnr_timer,
                                  .max_reads_outgoing = reads,
                                  .max_reads_incoming = reads};

    using namespace qp_mask;
    require_move((connected ? qp_mask::address | path_mtu | destination_qp | receive_psn : 0) |
                     (reliable ? max_reads_incoming | min_rnr_timer : 0),
                 attributes, QpState::rtr);
    require_move(send_psn | (reliable ? timeout | retry_count | rnr_retry | max_reads_outgoing : 0), attributes,
                 QpState::rts);
}

Error QueuePair::post_send(std::span<const SendRequest> requests) {
    const Time start = device().machine().now();
    device().machine().charge(Work::post, requests.size());
    if (state_ < QpState::rts) return Error::invalid;
    for (const SendRequest& request : requests) {
        const bool is_inline = (request.flags & send_flags::inline_data) != 0;
        if (is_inline ? request.inline_data.size() > capacity_.inline_bytes
                      : request.sges.size() > capacity_.send_sges) {
            return Error::invalid;
        }
        if (!is_defined(request.datagram.address.static_rate)) return Error::invalid;
    }
    device().machine().synchronize();
    if (shared_doorbell_) device().machine().lock_doorbell(*shared_doorbell_);
    const Error error = rings_->post_send(requests);
    if (error == Error::none) device().machine().note_post(handle(), requests.size(), start);
    if (shared_doorbell_) device().machine().unlock_doorbell(*shared_doorbell_);
    return error;
}

Error QueuePair::post_receive(std::span<const ReceiveRequest> requests) {
    device().machine().charge(Work::post, requests.size());
    if (state_ == QpState::reset || has_srq_) return Error::invalid;
    device().machine().synchronize();
    return rings_->post_receive(requests);
}

void QueuePair::attach(const Gid& group) {
    device().require(command::AttachMulticast{handle(), group});
    groups_.insert(group);
}

void QueuePair::detach(const Gid& group) {
    device().require(command::DetachMulticast{handle(), group});
    groups_.erase(group);
}

} // namespace rnicsim::driver
