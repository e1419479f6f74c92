#include <rnicsim/driver/perf/latency_loop.hpp>

#include <algorithm>

namespace rnicsim::driver {

std::vector<Duration> LatencyLoop::run() {
    if (!side_.sends()) return {};
    constexpr std::size_t least_posts = 20;
    const bool ping_pong = !options_.is_read_or_atomic();
    const bool timed = options_.duration != 0ns;
    const Time start = side_.machine.now();
    std::vector<Time> posts;

    for (std::uint64_t number = 1; timed || number <= options_.iterations; ++number) {
        if (ping_pong && !side_.is_client && !await_peer_message(number)) break;
        const Time posted = side_.read_clock();
        const bool enough = posts.size() >= least_posts;
        if (side_.is_client && timed && enough && posted >= start + options_.duration) break;
        const bool in_margin = number == 1 || posted < start + options_.duration / 4 ||
                               (enough && posted > start + options_.duration * 3 / 4);
        if (side_.is_client && (!timed || !in_margin)) posts.push_back(posted);

        if (options_.opcode == Opcode::write)
            queues_.source()[queues_.message_size() - 1] = static_cast<std::uint8_t>(number);
        queues_.post_sends(0, 1);
        if (number % options_.signal_interval == 0 || (!timed && number == options_.iterations))
            queues_.wait(queues_.send_cq());
        if (ping_pong && side_.is_client) await_peer_message(number);
    }

    std::vector<Duration> latencies;
    for (std::size_t i = 1; i < posts.size(); ++i) latencies.push_back((posts[i] - posts[i - 1]) / (ping_pong ? 2 : 1));
    std::ranges::sort(latencies);
    return latencies;
}

bool LatencyLoop::await_peer_message(std::uint64_t number) {
    const auto peer_is_done = [&] { return side_.peer.finished && side_.peer.sent < number; };
    if (options_.opcode == Opcode::write) {
        side_.machine.spin_until([&] {
            return queues_.sink()[queues_.message_size() - 1] == static_cast<std::uint8_t>(number) || peer_is_done();
        });
        side_.machine.charge(Work::poll, 0);
        return !peer_is_done();
    }
    side_.machine.spin_until([&] {
        if (options_.events && !queues_.receive_cq().wait_for_notification(0ns)) return peer_is_done();
        if (options_.events) queues_.receive_cq().arm_before_poll();
        return !queues_.poll(queues_.receive_cq(), 1).empty() || peer_is_done();
    });
    if (peer_is_done()) return false;
    queues_.retire_receive(0);
    if (options_.duration != 0ns || number + options_.receive_depth <= options_.iterations) queues_.post_receive(0);
    return true;
}

} // namespace rnicsim::driver
