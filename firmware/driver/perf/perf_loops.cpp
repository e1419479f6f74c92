/// The measuring loops of a test's end.
#include <rnicsim/driver/perf/perf_end.hpp>

#include <algorithm>
#include <numeric>

namespace rnicsim::driver {

void PerfEnd::measure_latency(PerfResult& result) {
    if (!sends()) return;
    constexpr std::size_t least_posts = 20;
    const bool ping_pong = !fetches();
    const bool timed = options_.duration != 0ns;
    const Time start = machine_.now();
    std::vector<Time> posts;

    for (std::uint64_t number = 1; timed || number <= options_.iterations; ++number) {
        if (ping_pong && !is_client_ && !await_peer_message(number)) break;
        const Time posted = read_clock();
        const bool enough = posts.size() >= least_posts;
        if (is_client_ && timed && enough && posted >= start + options_.duration) break;
        const bool in_margin = number == 1 || posted < start + options_.duration / 4 ||
                               (enough && posted > start + options_.duration * 3 / 4);
        if (is_client_ && (!timed || !in_margin)) posts.push_back(posted);

        if (options_.opcode == Opcode::write) source()[size_ - 1] = static_cast<std::uint8_t>(number);
        post_sends(0, 1);
        if (number % options_.signal_interval == 0 || (!timed && number == options_.iterations)) wait(send_cq_);
        if (ping_pong && is_client_) await_peer_message(number);
    }

    for (std::size_t i = 1; i < posts.size(); ++i)
        result.latencies.push_back((posts[i] - posts[i - 1]) / (ping_pong ? 2 : 1));
    std::ranges::sort(result.latencies);
    if (result.latencies.size() > 2) result.latencies.resize(result.latencies.size() - 2);
}

bool PerfEnd::await_peer_message(std::uint64_t number) {
    const auto peer_is_done = [&] { return peer_.finished && peer_.sent < number; };
    if (options_.opcode == Opcode::write) {
        machine_.spin_until([&] { return sink()[size_ - 1] == static_cast<std::uint8_t>(number) || peer_is_done(); });
        machine_.charge(Work::poll, 0);
        return !peer_is_done();
    }
    machine_.spin_until([&] {
        if (options_.events && !receive_cq_.wait_for_notification(0ns)) return peer_is_done();
        if (options_.events) receive_cq_.arm_before_poll();
        return !poll(receive_cq_, 1).empty() || peer_is_done();
    });
    if (peer_is_done()) return false;
    --flows_[0].receives_posted;
    if (options_.duration != 0ns || number + options_.receive_depth <= options_.iterations) post_receive(0);
    return true;
}

void PerfEnd::measure_bandwidth() {
    const bool timed = options_.duration != 0ns;
    const bool receives = options_.opcode == Opcode::send && peer_sends();
    // In a duplex send test, perftest's server starts when it has received.
    if (receives && !is_client_ && options_.bidirectional)
        machine_.spin_until([this] { return take_receives() || peer_.finished; });
    own_.started = read_clock();
    const Time end = timed ? own_.started + options_.duration : never;
    std::uint64_t completed = 0;
    qps_posting_ = options_.qps;
    bool sending = sends();
    with_room_.resize(options_.qps);
    std::iota(with_room_.begin(), with_room_.end(), 0);

    // An unreliable transport may lose messages, so the receiver stops when the sender has and nothing more comes.
    const auto expects_more = [&] {
        return receives && (!peer_.finished || (options_.transport == QpType::rc && received_ < peer_.sent));
    };
    while (sending || expects_more()) {
        const Time pass_start = machine_.now();
        bool progress = sending && fill_send_queues(end);
        if (receives) progress |= take_receives();
        const bool notified = !options_.events || send_cq_.wait_for_notification(0ns);
        if (sending && notified && options_.events) send_cq_.arm_before_poll();
        for (bool more = sending && notified; more;) {
            const std::span<const Completion> polled = poll(send_cq_, poll_batch);
            for (const Completion& completion : polled) {
                Flow& flow = flows_[with_room_.emplace_back(completion.id >> 40)];
                const std::uint64_t count = (completion.id & 0xff'ffff'ffff) - flow.completed;
                flow.completed += count;
                completed += count;
                if (reads_clock()) read_clock();
            }
            progress |= !polled.empty();
            more = options_.events && polled.size() == poll_batch;
        }
        if (sending && qps_posting_ == 0 && completed == own_.sent) {
            sending = false;
            own_.completed = machine_.now();
            machine_.synchronize();
            own_.finished = true;
            peer_.machine->wake();
            progress = true;
        }
        if (progress || !(sending || expects_more())) continue;
        machine_.note_full_queues(sending && qps_posting_ != 0, pass_start);
        machine_.idle(never);
        machine_.note_full_queues(false, machine_.now());
    }
    while (receives && received_ < peer_.sent &&
           machine_.spin_until([this] { return take_receives(); }, options_.longest_delay)) {
    }
}

bool PerfEnd::wants_to_post(const Flow& flow, Time end) const {
    if (end == never) return flow.posted < options_.iterations;
    // A timed test goes on to a signalled request, so that everything it posted is known to have finished.
    return machine_.now() < end || flow.posted == 0 || flow.posted % options_.signal_interval != 0;
}

bool PerfEnd::fill_send_queues(Time end) {
    const std::uint64_t before = own_.sent;
    std::ranges::sort(with_room_);
    for (const std::uint32_t qp : with_room_) {
        Flow& flow = flows_[qp];
        while (flow.posting) {
            flow.posting = wants_to_post(flow, end);
            if (!flow.posting) --qps_posting_;
            if (!flow.posting || flow.posted - flow.completed + options_.post_list > options_.send_depth) break;
            if (reads_clock()) read_clock();
            post_sends(qp, options_.post_list);
        }
    }
    with_room_.clear();
    return own_.sent != before;
}

bool PerfEnd::take_receives() {
    if (options_.events) {
        if (!receive_cq_.wait_for_notification(0ns)) return false;
        receive_cq_.arm_before_poll();
    }
    const std::uint64_t before = received_;
    const std::size_t batch = options_.bidirectional ? options_.receive_depth : poll_batch;
    for (bool more = true; more;) {
        const std::span<const Completion> polled = poll(receive_cq_, batch);
        for (const Completion& completion : polled) {
            const auto qp = static_cast<std::uint32_t>(completion.id);
            Flow& flow = flows_[qp];
            --flow.receives_posted;
            ++flow.received;
            if (options_.duration != 0ns || flow.received + flow.receives_posted < options_.iterations)
                post_receive(qp);
        }
        received_ += polled.size();
        // No ACK holds an unreliable sender to the pace of its receiver, and the receives that were posted beforehand
        // must not pass for a steady rate.
        if (!polled.empty() && (options_.transport != QpType::rc || options_.duration != 0ns))
            own_.last_received = machine_.now();
        more = options_.events && polled.size() == batch;
    }
    return received_ != before;
}

} // namespace rnicsim::driver
