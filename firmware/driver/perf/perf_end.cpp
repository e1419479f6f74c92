#include <rnicsim/driver/perf/perf_end.hpp>

#include <rnicsim/driver/perf/bandwidth_loop.hpp>
#include <rnicsim/driver/perf/latency_loop.hpp>

#include <algorithm>

namespace rnicsim::driver {
namespace {

/// Differs between sizes, so that what one left behind cannot pass for the next.
std::uint8_t pattern_byte(std::size_t index, std::uint32_t size) {
    return static_cast<std::uint8_t>((index + size) * 0x9e3779b1 >> 13) | 1;
}

/// perftest's statistics leave out the two longest, and yet it prints the shorter of them as the greatest.
void leave_out_longest(PerfResult& result) {
    constexpr std::size_t left_out = 2;
    if (result.latencies.size() <= left_out) return;
    result.greatest_latency = result.latencies[result.latencies.size() - left_out];
    result.latencies.resize(result.latencies.size() - left_out);
}

} // namespace

PerfEnd::PerfEnd(PerfTest& test, PerfTest::End end, Device& device)
    : test_(test), options_(test.options_), side_{options_, end == PerfTest::End::client, device.machine(),
                                                  test.statuses_.at(raw(end)), test.statuses_.at(1 - raw(end))},
      buffer_(options_, device) {
    if (options_.threads == 1) threads_.emplace_back(side_, buffer_);
    for (auto& statuses : test.thread_statuses_) {
        threads_.emplace_back(PerfSide{options_, side_.is_client, side_.machine, statuses.at(raw(end)),
                                       statuses.at(1 - raw(end)), static_cast<std::uint32_t>(threads_.size())},
                              buffer_);
    }
    side_.own.machine = &side_.machine;
    side_.barrier();
    for (PerfQueues& queues : threads_) queues.connect();
}

PerfResult PerfEnd::measure(std::uint32_t size) {
    side_.own.finished = false;
    if (options_.verify) {
        for (std::size_t i = 0; i < size; ++i) buffer_.source()[i] = pattern_byte(i, size);
    }
    std::fill_n(buffer_.sink().begin(), options_.verify || options_.latency ? size + buffer_.receive_offset : 0, 0);
    for (PerfQueues& queues : threads_) {
        queues.side().own.finished = false;
        queues.begin(size);
    }

    const std::uint64_t bytes_before = landed().bytes;
    side_.barrier();
    side_.own.sent = 0; // not earlier: the peer reads the last size's figures until it comes to this barrier
    side_.own.first_received = never;
    side_.own.last_received = {};
    if (side_.is_client && test_.on_start) test_.on_start();
    PerfResult result{.bytes = size};
    std::uint64_t receives_completed = 0;
    if (options_.latency) {
        result.latencies = LatencyLoop(side_, threads_.front()).run();
        leave_out_longest(result);
    } else {
        receives_completed = options_.threads == 1 ? BandwidthLoop(side_, threads_.front()).run() : run_threads();
    }
    side_.machine.synchronize();
    side_.own.finished = true;
    side_.barrier();
    await_data(bytes_before, receives_completed);
    if (options_.verify) check_data();
    side_.barrier();
    if (side_.is_client && test_.on_end) test_.on_end(size);
    result.iterations = side_.own.sent / options_.qps / options_.threads;
    result.messages_per_second = rate_between(side_.own, side_.peer) + rate_between(side_.peer, side_.own);
    return result;
}

std::uint64_t PerfEnd::run_threads() {
    std::uint64_t receives_completed = 0;
    std::exception_ptr failure;
    const auto software = [&](std::uint32_t thread) {
        const PerfSide& side = threads_[thread].side();
        side.own.sent = 0;
        side.own.last_received = {};
        try {
            const std::uint64_t received = BandwidthLoop(side, threads_[thread]).run();
            receives_completed += received;
        } catch (const DriverError&) {
            // The others must end before their queues are destroyed.
            if (!failure) failure = std::current_exception();
            for (const PerfQueues& queues : threads_) queues.side().own.abandoned = true;
        }
    };
    if (!side_.machine.run_threads(options_.threads, software))
        throw DriverError(Error::unsupported, "this machine cannot start threads");
    if (failure) std::rethrow_exception(failure);

    side_.own.started = never;
    for (const PerfQueues& queues : threads_) {
        const PerfStatus& thread = queues.side().own;
        side_.own.sent += thread.sent;
        side_.own.started = std::min(side_.own.started, thread.started);
        side_.own.completed = std::max(side_.own.completed, thread.completed);
        side_.own.last_received = std::max(side_.own.last_received, thread.last_received);
    }
    return receives_completed;
}

PerfTest::Landed PerfEnd::landed() const {
    return test_.landed ? test_.landed(side_.is_client ? PerfTest::End::client : PerfTest::End::server)
                        : PerfTest::Landed{};
}

void PerfEnd::await_data(std::uint64_t bytes_before, std::uint64_t receives_completed) {
    const std::uint32_t size = threads_.front().message_size();
    const auto sent = static_cast<double>(side_.peer.sent);
    side_.own.received =
        options_.opcode == Opcode::send ? std::min(static_cast<double>(receives_completed), sent) : sent;
    if (options_.is_read_or_atomic() || side_.peer.sent == 0) return;
    if (options_.opcode == Opcode::write && size != 0 && test_.landed) {
        const Time finished = side_.machine.now();
        const auto messages = [&] { return static_cast<double>(landed().bytes - bytes_before) / size; };
        for (Duration step = 30us;
             messages() < sent && side_.machine.now() < std::max(finished, landed().at) + options_.longest_delay;
             step *= 2) {
            side_.machine.sleep_until(side_.machine.now() + step);
        }
        if (options_.transport != QpType::rc) side_.own.received = std::min(messages(), sent);
    }
    side_.own.last_received = std::max(side_.own.last_received, landed().at);
}

double PerfEnd::rate_between(const PerfStatus& sender, const PerfStatus& receiver) const {
    if (options_.latency || sender.sent == 0) return 0;
    const std::uint32_t size = threads_.front().message_size();
    double receiving = to_seconds(receiver.last_received - sender.started);
    // An unreliable sender does not wait for the path's latency, so only the receiver's pace can hold its figure down.
    const double bytes = receiver.received * size;
    const double first_packet = std::min<std::uint32_t>(size, 4096);
    if (receiver.first_received != never && bytes > first_packet) {
        const double from_first = to_seconds(receiver.last_received - receiver.first_received);
        receiving = std::min(receiving, from_first * bytes / (bytes - first_packet));
    }
    return receiver.received / std::max(to_seconds(sender.completed - sender.started), receiving);
}

void PerfEnd::check_data() const {
    const std::uint32_t size = threads_.front().message_size();
    bool intact = true;
    if (options_.opcode == Opcode::fetch_add) {
        intact = load<std::uint64_t>(buffer_.sink().data()) == side_.peer.sent;
    } else if (options_.opcode == Opcode::read ? side_.sends() : side_.peer_sends()) {
        // The last byte of a write_lat message is its number.
        const std::size_t length = options_.latency && options_.opcode == Opcode::write ? size - 1 : size;
        const Bytes data = buffer_.sink().subspan(buffer_.receive_offset);
        for (std::size_t i = 0; i < length; ++i) intact &= data[i] == pattern_byte(i, size);
    }
    if (!intact) throw DriverError(Error::io, "messages of " + std::to_string(size) + " bytes did not arrive intact");
}

} // namespace rnicsim::driver
