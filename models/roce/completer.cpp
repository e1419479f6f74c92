#include <rnicsim/abi/names.hpp>
#include <rnicsim/roce/completer.hpp>
#include <rnicsim/roce/requester.hpp>
#include <rnicsim/roce/trains.hpp>

namespace rnicsim::roce {

void Completer::receive(Time now, const Packet& packet) {
    const std::uint64_t psn = send_.unacked_psn + packet.psn.since(Psn(send_.unacked_psn));
    if (psn >= send_.unsent_psn) return; // a duplicate, or an answer to nothing that we sent
    const bool is_bare = packet.info().kind == PacketKind::ack;
    if (is_bare && is_ack(packet.syndrome)) {
        acknowledge(now, psn + 1);
    } else if (acknowledge(now, psn)) {
        if (is_bare)
            take_nak(now, packet.syndrome);
        else
            take_data(now, packet);
    }
}

/// Says whether all PSNs before `end_psn` are now acknowledged and the QP lives.
bool Completer::acknowledge(Time now, std::uint64_t end_psn) {
    while (send_.unacked_psn < end_psn) {
        const SendWork& oldest = send_.requests.front();
        if (oldest.is_read_or_atomic()) {
            repair_gap(now, port_.counters.implied_nak_seq_err);
            return false;
        }
        progress(now, std::min(end_psn, oldest.end_psn));
    }
    return qp_.state() != QpState::error;
}

void Completer::progress(Time now, std::uint64_t end_psn) {
    send_.unacked_psn = end_psn;
    send_.next_psn = std::max(send_.next_psn, end_psn);
    send_.retries = send_.early_retries = send_.rnr_retries = 0;
    send_.repairing_gap = false;
    if (send_.timed_since != never && end_psn >= send_.timed_psn)
        qp_.congestion->on_round_trip(now, now - std::exchange(send_.timed_since, never));
    restart_ack_timer(now);
    retire();
    // A fence, the limit on READs or the window may have held the next request back.
    if (send_.cursor < send_.requests.size()) port_.ready.add(qp_.spec.handle);
}

void Completer::sent_unreliably(std::uint64_t end_psn) {
    send_.unacked_psn = end_psn;
    retire();
    if (send_.cursor < send_.requests.size()) port_.ready.add(qp_.spec.handle);
}

void Completer::retire() {
    while (send_.started != 0) {
        const SendWork& oldest = send_.requests.front();
        if (oldest.fault != Status::success) return fail(oldest.fault);
        if (oldest.end_psn > send_.unacked_psn) return;
        port_.complete_send(qp_, Status::success);
    }
    port_.check_drained(qp_);
}

void Completer::take_nak(Time now, Syndrome syndrome) {
    if (is_rnr_nak(syndrome)) return take_rnr_nak(now, syndrome);
    if (syndrome == Syndrome::sequence_error) return repair_gap(now, port_.counters.packet_seq_err);
    if (is_fatal_nak(syndrome)) return fail(status_for(syndrome));
    ++port_.counters.rx_roce_discards;
}

Status Completer::status_for(Syndrome syndrome) {
    switch (syndrome) {
    case Syndrome::invalid_request: return Status::remote_invalid_request;
    case Syndrome::remote_access_error: return Status::remote_access_error;
    default: return Status::remote_operation_error;
    }
}

void Completer::take_rnr_nak(Time now, Syndrome syndrome) {
    constexpr std::uint8_t for_ever = 7;
    if (send_.rnr_deadline != never) return;
    ++port_.counters.rnr_nak_retry_err;
    const std::uint8_t allowed = qp_.attributes.rnr_retry;
    if (allowed != for_ever && send_.rnr_retries >= allowed)
        return fail(Status::rnr_retry_exceeded,
                    violation("receiver-not-ready", "QP {} at {} had no receive request, through {} retries",
                              raw(qp_.attributes.destination_qp), format_gid(qp_.route.destination), allowed));
    if (send_.rnr_retries != UINT8_MAX) ++send_.rnr_retries;
    send_.retries = send_.early_retries = 0; // the peer is alive
    send_.repairing_gap = false;
    send_.repeats_for_rnr = true;
    go_back();
    port_.stalls.begin(Stall::receiver_not_ready, qp_.spec.handle, now);
    send_.rnr_deadline = now + rnr_delay(raw(syndrome));
    port_.timers.wake_by(send_.rnr_deadline, qp_.spec.handle, TimerKind::rnr);
}

Verdict Completer::check_response(const SendWork& work, std::uint64_t psn, const Packet& packet) const {
    const OpcodeInfo& info = packet.info();
    const bool is_read = info.kind == PacketKind::read_response;
    if (is_read ? work.opcode != Opcode::read : !work.is_atomic())
        return violation("response-opcode", "{} was answered with {}", name_of(work.opcode), name_of(packet.opcode));
    if (info.has(trait::aeth) && !is_ack(packet.syndrome))
        return violation("response-opcode", "{} carries {}", name_of(packet.opcode), name_of(packet.syndrome));
    // A retry starts a response afresh, so any packet may be marked as a first one.
    const std::uint64_t offset = (psn - work.first_psn) * qp_.attributes.path_mtu;
    const std::uint64_t count = packets_in(port_, qp_, packet);
    const bool last = psn + count >= work.end_psn;
    const std::uint64_t bytes = !is_read ? 0 : last ? work.length - offset : count * qp_.attributes.path_mtu;
    if (packet.payload.size() != bytes || info.has(trait::last) != last || (offset == 0 && !info.has(trait::first)))
        return violation("response-length", "{} of {} bytes does not fit at byte {} of {} with a path MTU of {}",
                         name_of(packet.opcode), packet.payload.size(), offset, work.length, qp_.attributes.path_mtu);
    return {};
}

bool Completer::place_response(SendWork& work, std::uint64_t psn, const Packet& packet) {
    if (Verdict verdict = check_response(work, psn, packet)) {
        Requester{port_, qp_}.mark_failed(work, Status::bad_response, std::move(*verdict));
        return false;
    }
    const std::uint64_t offset = (psn - work.first_psn) * qp_.attributes.path_mtu;
    const ConstBytes data = work.is_atomic() ? bytes_of(packet.original) : packet.payload;
    Verdict verdict = port_.scatter(work.sges, offset, data, qp_.spec.pd, qp_.response_guard());
    if (!verdict) return true;
    Requester{port_, qp_}.mark_failed(work, Status::local_protection_error, std::move(*verdict));
    return false;
}

void Completer::take_data(Time now, const Packet& packet) {
    SendWork& work = send_.requests.front();
    if (!place_response(work, send_.unacked_psn, packet)) return fail(work.fault);
    progress(now, send_.unacked_psn + packets_in(port_, qp_, packet));
}

void Completer::repair_gap(Time now, std::uint64_t& counter) {
    if (send_.repairing_gap || send_.rnr_deadline != never) return;
    send_.repairing_gap = true;
    ++counter;
    retry(now);
}

void Completer::retry(Time now) {
    if (send_.retries++ >= qp_.attributes.retry_count) return fail(Status::retry_exceeded);
    send_.early_retries = 0;
    send_again(now);
}

void Completer::send_again(Time now) {
    if (qp_.congestion) qp_.congestion->on_loss(now);
    send_.repeats_for_rnr = false;
    go_back();
    port_.ready.add(qp_.spec.handle);
}

void Completer::go_back() {
    if (!qp_.selective) {
        send_.cursor = 0;
        send_.next_psn = send_.unacked_psn;
        if (qp_.window) qp_.window->forget();
    } else if (send_.repeats_for_rnr) {
        qp_.selective->scoreboard.resend_all();
    } else {
        qp_.selective->scoreboard.resend_first();
    }
    send_.awaited_psn = send_.unacked_psn;
    send_.ack_deadline = never;
    send_.stop_timing();
}

void Completer::await(Time now, std::uint64_t end_psn) {
    if (send_.rnr_deadline != never) return;
    send_.awaited_psn = std::max(send_.awaited_psn, end_psn);
    if (send_.ack_deadline == never) restart_ack_timer(now);
    if (qp_.congestion && send_.timed_since == never && end_psn > send_.timed_psn) {
        send_.timed_psn = end_psn;
        send_.timed_since = now;
    }
}

/// The timer runs only while an answer is due, so a QP that waits for its turn or its pace never times out.
void Completer::restart_ack_timer(Time now) {
    send_.ack_deadline = never;
    if (send_.unacked_psn >= send_.awaited_psn || qp_.attributes.timeout == 0) return;
    send_.ack_timer_started = now;
    if (send_.early_retries == 0) send_.counted_deadline = ack_deadline_from(now);
    send_.ack_deadline = std::max(now, std::min(send_.counted_deadline, early_deadline_from(now)));
    port_.timers.wake_by(send_.ack_deadline, qp_.spec.handle, TimerKind::ack);
}

Time Completer::ack_deadline_from(Time now) const {
    const AckTimerSettings& timer = port_.settings.ack_timer;
    const Duration timeout = timer.timeout_for(qp_.attributes.timeout);
    // A wait that follows a time-out begins on a tick, so a coarse clock adds nothing to it.
    if (follows_time_out()) return now + timeout * (timer.floor != 0 ? timer.floor_backoff : 1);
    const Time earliest = now + timeout;
    return timer.coarse ? earliest + (timeout - earliest % timeout) % timeout : earliest;
}

Time Completer::early_deadline_from(Time now) const {
    constexpr std::uint8_t most_doublings = 20;
    const Duration first = port_.settings.ack_timer.early_retry;
    if (first == 0ns || qp_.selective || (send_.early_retries == 0 && follows_time_out())) return never;
    return send_.early_retries < most_doublings ? now + first * (1 << send_.early_retries) : never;
}

void Completer::check_ack_timer(Time now) {
    if (now < send_.ack_deadline || send_.ack_deadline == never)
        return port_.timers.wake_by(send_.ack_deadline, qp_.spec.handle, TimerKind::ack);
    ++port_.counters.local_ack_timeout_err;
    port_.stalls.note_timeout(send_.ack_deadline - send_.ack_timer_started, now);
    send_.repairing_gap = false;
    if (now < send_.counted_deadline) {
        ++send_.early_retries;
        return send_again(now);
    }
    const AckTimerSettings& timer = port_.settings.ack_timer;
    if (timer.floor != 0 && timer.floor_counts_first_try && send_.retries + 1 >= qp_.attributes.retry_count)
        return fail(Status::retry_exceeded);
    retry(now);
}

void Completer::check_rnr_timer(Time now) {
    if (now < send_.rnr_deadline) return port_.timers.wake_by(send_.rnr_deadline, qp_.spec.handle, TimerKind::rnr);
    send_.rnr_deadline = never;
    port_.ready.add(qp_.spec.handle);
}

void Completer::fail(Status status, Violation broken) {
    Requester{port_, qp_}.mark_failed(send_.requests.front(), status, std::move(broken));
    fail(status);
}

void Completer::fail(Status status) {
    port_.complete_send(qp_, status);
    if (qp_.is_reliable()) return port_.fail(qp_);
    qp_.attributes.state = QpState::sqe;
    port_.flush_sends(qp_);
}

} // namespace rnicsim::roce
