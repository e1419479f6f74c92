#include <rnicsim/driver/perf/bandwidth_loop.hpp>

#include <algorithm>
#include <numeric>

namespace rnicsim::driver {

BandwidthLoop::BandwidthLoop(const PerfSide& side, PerfQueues& queues)
    : side_(side), options_(side.options), queues_(queues), progress_(options_.qps),
      random_(options_.seed, (side.is_client ? "perf client " : "perf server ") + std::to_string(side.thread)) {}

std::uint64_t BandwidthLoop::run() {
    const bool timed = options_.duration != 0ns;
    const bool receives = side_.receives();
    // In a duplex send test, perftest's server starts when it has received.
    if (receives && !side_.is_client && options_.bidirectional)
        side_.machine.spin_until([this] { return take_receives() || side_.peer.finished || side_.own.abandoned; });
    side_.own.started = side_.read_clock();
    const Time end = timed ? side_.own.started + options_.duration : never;
    qps_posting_ = options_.qps;
    bool sending = side_.sends();
    with_room_.resize(options_.qps);
    std::iota(with_room_.begin(), with_room_.end(), 0);
    const bool fills = options_.qp_order == QpOrder::fill;
    if (!fills) in_order_ = with_room_;

    // An unreliable transport may lose messages, so the receiver stops when the sender has and nothing more comes.
    const auto expects_more = [&] {
        return receives && (!side_.peer.finished || (options_.transport == QpType::rc && received_ < side_.peer.sent));
    };
    while (sending || expects_more()) {
        if (side_.own.abandoned) return received_;
        const Time pass_start = side_.machine.now();
        bool progress = sending && (fills ? fill_send_queues(end) : post_in_order(end));
        if (receives) progress |= take_receives();
        if (sending) progress |= take_completions();
        if (sending && qps_posting_ == 0 && completed_ == side_.own.sent) {
            sending = false;
            side_.own.completed = side_.machine.now();
            side_.machine.synchronize();
            side_.own.finished = true;
            side_.peer.machine->wake();
            progress = true;
        }
        if (progress || !(sending || expects_more())) continue;
        side_.machine.note_full_queues(sending && qps_posting_ != 0, pass_start);
        idle();
        side_.machine.note_full_queues(false, side_.machine.now());
    }
    while (receives && received_ < side_.peer.sent &&
           side_.machine.spin_until([this] { return take_receives(); }, options_.longest_delay)) {
    }
    return received_;
}

bool BandwidthLoop::wants_to_post(std::uint64_t posted, Time end) const {
    if (end == never) return posted < options_.iterations;
    // A timed test goes on to a signalled request, so that everything it posted is known to have finished.
    return side_.machine.now() < end || posted == 0 || posted % options_.signal_interval != 0;
}

inline bool BandwidthLoop::post_once(std::uint32_t qp, Time end) {
    QpProgress& state = progress_[qp];
    if (!state.posting) return false;
    const std::uint64_t posted = queues_.sends_posted(qp);
    state.posting = wants_to_post(posted, end);
    if (!state.posting) --qps_posting_;
    if (!state.posting || posted - state.completed + options_.post_list > options_.send_depth) return false;
    if (options_.batch && posted == state.batch_end) {
        if (state.completed != posted) return false;
        state.batch_end += options_.send_depth;
    }
    if (reads_clock()) side_.read_clock();
    queues_.post_sends(qp, options_.post_list);
    return true;
}

bool BandwidthLoop::fill_send_queues(Time end) {
    const std::uint64_t before = side_.own.sent;
    std::ranges::sort(with_room_);
    for (const std::uint32_t qp : with_room_) {
        while (post_once(qp, end)) {
        }
    }
    with_room_.clear();
    return side_.own.sent != before;
}

bool BandwidthLoop::post_in_order(Time end) {
    const std::uint64_t before = side_.own.sent;
    with_room_.clear();
    while (!in_order_.empty()) {
        if (post_once(in_order_[next_], end)) {
            ++next_;
        } else if (progress_[in_order_[next_]].posting) {
            break;
        } else {
            in_order_[next_] = in_order_.back();
            in_order_.pop_back();
        }
        if (in_order_.empty()) break;
        next_ = options_.qp_order == QpOrder::random ? random_.below(in_order_.size()) : next_ % in_order_.size();
    }
    return side_.own.sent != before;
}

bool BandwidthLoop::take_completions() {
    if (options_.events) {
        if (!queues_.send_cq().wait_for_notification(0ns)) return false;
        queues_.send_cq().arm_before_poll();
    }
    const std::uint64_t before = completed_;
    for (bool more = true; more;) {
        const std::span<const Completion> polled = queues_.poll(queues_.send_cq(), PerfQueues::poll_batch);
        for (const Completion& completion : polled) {
            QpProgress& state = progress_[with_room_.emplace_back(completion.id >> 40)];
            const std::uint64_t count = (completion.id & 0xff'ffff'ffff) - state.completed;
            state.completed += count;
            completed_ += count;
            if (reads_clock()) side_.read_clock();
        }
        more = options_.events && polled.size() == PerfQueues::poll_batch;
    }
    return completed_ != before;
}

void BandwidthLoop::idle() {
    if (options_.threads == 1 || options_.events) return side_.machine.idle(never);
    // Each thread spins on its own CQs, and takes no notice of what the adapter writes to the others'.
    const bool receives = side_.receives();
    side_.machine.idle_until([this, receives, knew = side_.peer.finished] {
        return queues_.send_cq().may_have_completion() || side_.own.abandoned ||
               (receives && (queues_.receive_cq().may_have_completion() || side_.peer.finished != knew));
    });
}

bool BandwidthLoop::take_receives() {
    if (options_.events) {
        if (!queues_.receive_cq().wait_for_notification(0ns)) return false;
        queues_.receive_cq().arm_before_poll();
    }
    const std::uint64_t before = received_;
    const std::size_t batch = options_.bidirectional ? options_.receive_depth : PerfQueues::poll_batch;
    for (bool more = true; more;) {
        const std::span<const Completion> polled = queues_.poll(queues_.receive_cq(), batch);
        for (const Completion& completion : polled) {
            const auto qp = static_cast<std::uint32_t>(completion.id);
            QpProgress& state = progress_[qp];
            const std::uint32_t left = queues_.retire_receive(qp);
            ++state.received;
            if (options_.duration != 0ns || state.received + left < options_.iterations) queues_.post_receive(qp);
        }
        received_ += polled.size();
        // No ACK holds an unreliable sender to the pace of its receiver, and the receives that were posted beforehand
        // must not pass for a steady rate.
        if (!polled.empty() && (options_.transport != QpType::rc || options_.duration != 0ns))
            side_.own.last_received = side_.machine.now();
        more = options_.events && polled.size() == batch;
    }
    return received_ != before;
}

} // namespace rnicsim::driver
