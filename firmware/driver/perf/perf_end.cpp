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

} // namespace

PerfEnd::PerfEnd(PerfTest& test, PerfTest::End end, Device& device)
    : test_(test), options_(test.options_), side_{options_, end == PerfTest::End::client, device.machine(),
                                                  test.statuses_.at(raw(end)), test.statuses_.at(1 - raw(end))},
      queues_(side_, device) {}

PerfResult PerfEnd::measure(std::uint32_t size) {
    side_.own.finished = false;
    if (options_.verify) {
        for (std::size_t i = 0; i < size; ++i) queues_.source()[i] = pattern_byte(i, size);
    }
    std::fill_n(queues_.sink().begin(), options_.verify || options_.latency ? size + queues_.receive_offset() : 0, 0);
    queues_.begin(size);

    const std::uint64_t bytes_before = landed().bytes;
    side_.barrier();
    side_.own.sent = 0; // not earlier: the peer reads the last size's figures until it comes to this barrier
    side_.own.first_received = never;
    side_.own.last_received = {};
    if (side_.is_client && test_.on_start) test_.on_start();
    PerfResult result{.bytes = size};
    std::uint64_t receives_completed = 0;
    if (options_.latency) {
        result.latencies = LatencyLoop(side_, queues_).run();
    } else {
        receives_completed = BandwidthLoop(side_, queues_).run();
    }
    side_.machine.synchronize();
    side_.own.finished = true;
    side_.barrier();
    await_data(bytes_before, receives_completed);
    if (options_.verify) check_data();
    side_.barrier();
    if (side_.is_client && test_.on_end) test_.on_end(size);
    result.iterations = side_.own.sent / options_.qps;
    result.messages_per_second = rate_between(side_.own, side_.peer) + rate_between(side_.peer, side_.own);
    return result;
}

PerfTest::Landed PerfEnd::landed() const {
    return test_.landed ? test_.landed(side_.is_client ? PerfTest::End::client : PerfTest::End::server)
                        : PerfTest::Landed{};
}

void PerfEnd::await_data(std::uint64_t bytes_before, std::uint64_t receives_completed) {
    const std::uint32_t size = queues_.message_size();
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
    const std::uint32_t size = queues_.message_size();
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
    const std::uint32_t size = queues_.message_size();
    bool intact = true;
    if (options_.opcode == Opcode::fetch_add) {
        intact = load<std::uint64_t>(queues_.sink().data()) == side_.peer.sent;
    } else if (options_.opcode == Opcode::read ? side_.sends() : side_.peer_sends()) {
        // The last byte of a write_lat message is its number.
        const std::size_t length = options_.latency && options_.opcode == Opcode::write ? size - 1 : size;
        const Bytes data = queues_.sink().subspan(queues_.receive_offset());
        for (std::size_t i = 0; i < length; ++i) intact &= data[i] == pattern_byte(i, size);
    }
    if (!intact) throw DriverError(Error::io, "messages of " + std::to_string(size) + " bytes did not arrive intact");
}

} // namespace rnicsim::driver
