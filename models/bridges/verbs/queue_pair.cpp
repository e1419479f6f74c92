#include <rnicsim/verbs/queue_pair.hpp>

#include <rnicsim/roce/send_checks.hpp>

namespace rnicsim::verbs {

QueuePair::QueuePair(QueueContext& context, const roce::QpSpec& spec, Domain pd)
    : context_(context), spec_(spec), pd_(pd),
      receives_(context, pd, std::min<std::uint32_t>(spec.capacity.receive_sges, context.port.real.limits().max_sge)) {}

void QueuePair::modify(std::uint32_t mask, const QpAttributes& attributes) {
    const auto sets = [mask](std::uint32_t bit) { return (mask & bit) != 0; };
    const bool ends =
        sets(qp_mask::state) && (attributes.state == QpState::error || attributes.state == QpState::reset);
    try {
        modify_real(mask, attributes);
    } catch (const device::Refusal&) {
        if (!ends) throw;
        abandon();
    }
    if (sets(qp_mask::address)) attributes_.address = attributes.address;
    if (sets(qp_mask::qkey)) attributes_.qkey = attributes.qkey;
    if (sets(qp_mask::pkey_index)) attributes_.pkey_index = attributes.pkey_index;
    if (!sets(qp_mask::state)) return;

    attributes_.state = attributes.state;
    if (attributes.state == QpState::error) note_error();
    if (attributes.state == QpState::reset) {
        sends_.clear();
        started_ = 0;
        receives_.all().clear();
    }
    context_.listener.attend_to(spec_.handle, now());
}

void QueuePair::note_error() {
    attributes_.state = QpState::error;
    if (!flushes_receives()) flush_receives();
    context_.listener.attend_to(spec_.handle, now());
}

void QueuePair::abandon() {
    for (std::size_t i = 0; i < started_; ++i) sends_[i].result = sends_[i].result.value_or(Status::flushed);
    flush_receives();
    if (attributes_.state != QpState::reset) note_error();
}

void QueuePair::flush_receives() {
    for (auto& [id, request] : receives_.all()) {
        if (!request.done) receives_.fail(request, Status::flushed, number());
    }
}

void QueuePair::stop_sending() {
    if (attributes_.state == QpState::error) return;
    if (spec_.type == QpType::rc) return modify(qp_mask::state, {.state = QpState::error});
    attributes_.state = QpState::sqe;
}

void QueuePair::mark_failed(Send& send, Status status, std::string_view rule, std::string detail) {
    send.fault = status;
    context_.listener.diagnose({rule, fmt::format("QP {}, send slot {}", raw(number()), send.slot), std::move(detail),
                                fmt::format("completed with {}; the QP is now in {}", name_of(status),
                                            spec_.type == QpType::rc ? "ERR" : "SQE")});
}

void QueuePair::post_send(const SendRequest& request, roce::Origin origin, std::span<const BusAddress> pages) {
    Send& send = sends_.emplace_back();
    const std::uint64_t length = send.assign(request, origin);
    send.keep_extras(request, pages);
    send.real_id = ++last_real_id_;
    send.sweep = context_.sweep.request();
    context_.listener.attend_to(spec_.handle, now());

    const QpState state = attributes_.state;
    if (state < QpState::rts) {
        context_.listener.diagnose(
            {"send-before-rts", fmt::format("QP {}, send slot {}", raw(number()), send.slot),
             fmt::format("a send request was posted in state {}", name_of(state)),
             state == QpState::reset ? "completed with WR_FLUSH_ERR" : "it waits until the QP is in RTS"});
    }
    if (send.fault != Status::success || state == QpState::reset || state >= QpState::sqe) return;
    if (const roce::Verdict opcode = roce::check_send_opcode(spec_, request)) {
        mark_failed(send, Status::local_qp_operation_error, opcode->rule, opcode->detail);
    } else if (const roce::Verdict size = roce::check_send_length(spec_, send, length, context_.mtu)) {
        mark_failed(send, Status::local_length_error, size->rule, size->detail);
    }
}

void QueuePair::post_receive(const ReceiveRequest& request, roce::Origin origin) {
    Receive& added = receives_.add(request, origin);
    if (attributes_.state == QpState::reset) {
        context_.listener.diagnose({"receive-in-reset",
                                    fmt::format("QP {}, receive slot {}", raw(number()), added.slot),
                                    "a receive request was posted in state RESET", "completed with WR_FLUSH_ERR"});
    }
    if (attributes_.state == QpState::reset || attributes_.state == QpState::error) {
        receives_.fail(added, Status::flushed, number());
        return context_.listener.attend_to(spec_.handle, now());
    }
    const int error = start_receive();
    if (error == 0) return;
    added.cause.emplace(Error::io, "backend-refused",
                        fmt::format("the real device cannot take this request: {}", std::strerror(error)));
    receives_.fail(added, Status::local_qp_operation_error, number());
    modify(qp_mask::state, {.state = QpState::error});
}

std::size_t QueuePair::receive_room() const {
    if (spec_.srq != no_srq || attributes_.state == QpState::reset || attributes_.state == QpState::error) return 0;
    return receives_.room_within(spec_.capacity.receive_requests);
}

Send* QueuePair::started_send(std::uint64_t real_id) {
    const std::uint64_t index = sends_.empty() ? 0 : real_id - sends_.front().real_id;
    return index < started_ ? &sends_[index] : nullptr;
}

std::vector<std::uint8_t> QueuePair::copy_of(const Send& send) const {
    std::vector<std::uint8_t> bytes = send.brings_data() ? send.extras->inline_data : std::vector<std::uint8_t>{};
    const std::size_t brought = bytes.size();
    bytes.resize(send.length);
    context_.regions.gather(send.sges.view(), pd_.handle, Bytes(bytes).subspan(brought));
    return bytes;
}

bool QueuePair::may_start(const Send& send) const {
    if (attributes_.state != QpState::rts || !context_.sweep.has_finished(send.sweep)) return false;
    if (started_ == 0) return true;
    // A request that changes a key runs alone: only its completion tells what the key stands for.
    const Send& previous = sends_[started_ - 1];
    if (previous.is_local() && !previous.result) return false;
    const bool copies_after_fence = send.has(send_flags::fence) && send.has(send_flags::inline_prefix);
    return send.fault == Status::success && !send.is_local() && !copies_after_fence &&
           started_ < static_cast<std::size_t>(context_.port.real.limits().max_qp_wr);
}

bool QueuePair::advance() {
    for (report_finished(); started_ < sends_.size(); report_finished()) {
        Send& send = sends_[started_];
        if (attributes_.state == QpState::reset || attributes_.state >= QpState::sqe) {
            send.result = Status::flushed;
        } else if (!may_start(send)) {
            return !context_.sweep.has_finished(send.sweep);
        } else if (send.fault != Status::success) {
            send.result = send.fault;
            stop_sending();
        } else {
            Status status = Status::local_qp_operation_error;
            try {
                start(send, status);
            } catch (const device::Refusal& refusal) {
                mark_failed(send, status, refusal.rule, refusal.what());
                continue;
            }
        }
        ++started_;
    }
    return false;
}

void QueuePair::report_finished() {
    for (; started_ != 0 && sends_.front().result; --started_, sends_.pop_front()) {
        const Send& send = sends_.front();
        const Status status = send.result.value_or(Status::flushed);
        context_.listener.complete(
            {.id = send.id, .qp = spec_.handle, .length = send.length, .opcode = send.opcode, .status = status},
            send.slot, spec_.signal_all || send.has(send_flags::signalled) || status != Status::success);
    }
    auto& requests = receives_.all();
    for (; !requests.empty() && requests.begin()->second.done; requests.erase(requests.begin()))
        receives_.report(requests.begin()->second, spec_.handle);
}

} // namespace rnicsim::verbs
