/// What the adapter does for those who debug a driver: faults on demand, a watch on what it owns, and an account of its
/// unfinished work.
#include <rnicsim/adapter/adapter.hpp>

namespace rnicsim::adapter {

void Adapter::arm_faults() {
    commands_.should_fail = [this](std::uint64_t number) {
        return number == faults_.failed_command && std::exchange(faults_.failed_command, 0) != 0;
    };
    dma_.aborted_read = faults_.aborted_read;
    const auto arrange = [this](Time at, std::function<void()> mishap) {
        if (at != 0ns) mishaps_.push(at, std::move(mishap));
    };
    arrange(faults_.spurious_interrupt_at, [this] {
        for (std::uint32_t cause = 0; cause < interrupt_vectors; ++cause) registers_.interrupt(InterruptCause{cause});
    });
    arrange(faults_.fatal_error_at, [this] {
        raise({EventType::device_fatal, 0});
        fail_qps(firmware_.qps());
    });
    arrange(faults_.removal_at, [this] {
        endpoint.remove();
        commands_.reset();
        registers_.reset();
    });
}

DeviceFaults Adapter::pending_faults() const {
    DeviceFaults pending = faults_;
    if (dma_.aborted_read == 0) pending.aborted_read = 0;
    if (interrupts_asked_ >= pending.lost_interrupt) pending.lost_interrupt = 0;
    for (Time* at : {&pending.spurious_interrupt_at, &pending.fatal_error_at, &pending.removal_at}) {
        if (*at <= now()) *at = 0ns;
    }
    return pending;
}

void Adapter::watch_ownership() {
    firmware_.keep_ledger();
    work_queues_.peek = [this](BusAddress address, Bytes into) {
        Transaction& read = Transaction::make(tlm::TLM_READ_COMMAND, raw(address), into);
        const bool whole = endpoint.dma.debug(read) == into.size();
        read.release();
        return whole;
    };
    doorbells_.on_foreseen = [this](const Doorbell& doorbell) {
        if (doorbell.kind <= Doorbell::Kind::shared_receive) work_queues_.foresee(doorbell);
    };
}

void Adapter::interrupt(InterruptCause cause) {
    if (++interrupts_asked_ == faults_.lost_interrupt) return;
    if (cause == InterruptCause::command && faults_.late_command != 0 &&
        commands_.commands_taken() == faults_.late_command) {
        faults_.late_command = 0;
        return mishaps_.push(now() + faults_.lateness, [this, cause] { registers_.interrupt(cause); });
    }
    registers_.interrupt(cause);
}

std::pair<std::uint64_t, std::uint64_t> Adapter::send_tally() const {
    std::uint64_t unfinished = 0;
    for (const QpHandle handle : firmware_.qps())
        unfinished += work_queues_.backlog_of({Doorbell::Kind::send, raw(handle)}).unfinished_requests;
    return {work_queues_.sends_taken(), unfinished};
}

std::vector<std::string> Adapter::outstanding_work() const {
    std::vector<std::string> lines;
    for (const QpHandle handle : firmware_.qps()) {
        const auto sends = work_queues_.backlog_of({Doorbell::Kind::send, raw(handle)});
        const auto receives = work_queues_.backlog_of(receive_queue_of(handle));
        if (sends.unissued_slots + sends.unfinished_requests + receives.unfinished_requests == 0) continue;
        const QpAttributes attributes = backend_->control().query_qp(handle);
        std::string line = fmt::format("QP {} in {}:", raw(qps_[raw(handle)].number), name_of(attributes.state));
        if (sends.unissued_slots != 0) line += fmt::format(" {} send slots wait to be fetched;", sends.unissued_slots);
        if (sends.unfinished_requests != 0) {
            line +=
                attributes.state != QpState::rts
                    ? fmt::format(" {} send requests wait for RTS;", sends.unfinished_requests)
                    : fmt::format(" {} send requests wait for QP {} to answer{};", sends.unfinished_requests,
                                  raw(attributes.destination_qp), attributes.timeout == 0 ? ", with no time-out" : "");
        }
        if (receives.unfinished_requests != 0) {
            line += fmt::format(" {} receive requests wait for messages;", receives.unfinished_requests);
        }
        line.pop_back();
        lines.push_back(std::move(line));
    }
    return lines;
}

} // namespace rnicsim::adapter
