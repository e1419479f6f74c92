#include <rnicsim/driver/perf/perf_test.hpp>

#include <rnicsim/driver/perf/perf_end.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace rnicsim::driver {
namespace {

void check_combination(const PerfOptions& options) {
    const auto forbid = [](bool condition, const char* reason) {
        if (condition) throw std::invalid_argument(reason);
    };
    const bool is_read_or_atomic = options.is_read_or_atomic();
    const auto any_size = [&](const auto& test) { return std::ranges::any_of(options.sizes, test); };
    forbid(options.transport == QpType::ud && options.opcode != Opcode::send, "UD can only send");
    forbid(options.transport == QpType::uc && is_read_or_atomic, "UC can only send and write");
    forbid(options.latency && (options.qps > 1 || options.post_list > 1 || options.bidirectional),
           "-q, -l and -b are for bandwidth tests");
    forbid(options.threads == 0, "a test needs a thread");
    forbid(options.latency && (options.threads > 1 || options.batch || options.qp_order != QpOrder::fill),
           "--threads, --batch and --qp-order are for bandwidth tests");
    forbid(options.latency && options.no_peak, "-N is for bandwidth tests");
    forbid(options.private_doorbells != 0 && options.shared_doorbells == 0,
           "--private-doorbells needs --doorbells: without it, every QP has a register of its own");
    forbid(options.batch && options.send_depth % options.post_list != 0, "with --batch, -t must be a multiple of -l");
    forbid(options.batch && options.signal_interval != 0 && options.signal_interval < options.send_depth &&
               options.send_depth % options.signal_interval != 0,
           "with --batch, -t must be a multiple of -Q, so that the last request has a completion");
    forbid(options.events && options.latency && options.opcode == Opcode::write,
           "write_lat watches memory, so it cannot use events");
    forbid(is_read_or_atomic && options.inline_bytes.value_or(0) != 0, "only sends and writes can be inline");
    forbid(options.opcode == Opcode::fetch_add && any_size([](auto size) { return size != 8; }),
           "an atomic is 8 bytes long");
    forbid(options.latency && options.opcode == Opcode::write && any_size([](auto size) { return size == 0; }),
           "write_lat needs at least 1 byte to watch");
    forbid(options.post_list > options.send_depth, "the post list is longer than the send queue");
    forbid(options.post_list > 1 && options.signal_interval != 0 && options.post_list % options.signal_interval != 0,
           "the post list must be a multiple of the completion interval");
    forbid(options.duration == 0ns && options.iterations % options.post_list != 0,
           "the iterations must be a multiple of the post list");
    forbid(options.latency && options.duration == 0ns && options.iterations < 5, "a latency test needs 5 iterations");
}

} // namespace

std::vector<std::uint32_t> PerfOptions::all_sizes() const {
    if (opcode == Opcode::fetch_add) return {8};
    const std::uint32_t largest = transport != QpType::ud ? 8 * MiB : mtu != 0 ? mtu : 4096;
    std::vector<std::uint32_t> all;
    for (std::uint32_t size = 2; size <= largest; size *= 2) all.push_back(size);
    return all;
}

PerfOptions PerfOptions::completed() const {
    PerfOptions full = *this;
    if (sizes.empty()) {
        const std::uint32_t bulk = transport == QpType::ud ? all_sizes().back() : 65536;
        full.sizes = {opcode == Opcode::fetch_add ? 8 : latency ? 2 : bulk};
    }
    if (iterations == 0) full.iterations = round_up(opcode == Opcode::write && !latency ? 5000 : 1000, post_list);
    if (send_depth == 0) full.send_depth = default_send_depth();
    if (receive_depth == 0) full.receive_depth = opcode == Opcode::send ? 512 : 1;
    if (duration == 0ns) {
        full.send_depth = std::min<std::uint64_t>(full.send_depth, full.iterations);
        full.receive_depth = std::min<std::uint64_t>(full.receive_depth, full.iterations);
    }
    check_combination(full);

    if (signal_interval == 0) {
        const bool large = full.sizes.size() == 1 && full.sizes[0] > 8192 && !events;
        full.signal_interval = post_list > 1 ? post_list : large ? 1 : batch ? full.send_depth : 100;
    }
    full.signal_interval = std::min(full.signal_interval, full.send_depth);
    if (latency && is_read_or_atomic()) full.signal_interval = 1; // only its completion says that one has ended
    if (!inline_bytes) {
        const std::uint32_t for_send = transport == QpType::ud ? 188 : 236;
        full.inline_bytes = !latency ? 0 : opcode == Opcode::write ? 220 : opcode == Opcode::send ? for_send : 0;
    }
    return full;
}

Duration PerfResult::typical_latency() const {
    const std::size_t count = latencies.size();
    return count == 0 ? Duration{} : (latencies[(count - 1) / 2] + latencies[count / 2]) / 2;
}

Duration PerfResult::average_latency() const {
    if (latencies.empty()) return {};
    return std::accumulate(latencies.begin(), latencies.end(), Duration{}) /
           static_cast<std::int64_t>(latencies.size());
}

Duration PerfResult::latency_percentile(double fraction) const {
    if (latencies.empty()) return {};
    const auto rank = static_cast<std::size_t>(std::ceil(static_cast<double>(latencies.size()) * fraction));
    return latencies[std::min(rank, latencies.size() - 1)];
}

Duration PerfResult::tail_latency(double fraction) const {
    const auto count = static_cast<double>(latencies.size());
    return std::ceil(count * fraction) < count ? latency_percentile(fraction) : greatest_latency;
}

Duration PerfResult::latency_deviation() const {
    if (latencies.empty()) return {};
    const Duration mean = average_latency();
    double squares = 0;
    for (const Duration latency : latencies) {
        const auto microseconds = to_microseconds(latency - mean);
        squares += microseconds * microseconds;
    }
    return std::chrono::round<Duration>(1us * std::sqrt(squares / static_cast<double>(latencies.size())));
}

void PerfTest::run(End end, Device& device) {
    PerfEnd self(*this, end, device);
    for (const std::uint32_t size : options_.sizes) {
        PerfResult result = self.measure(size);
        if (end == End::client) results_.push_back(std::move(result));
    }
}

} // namespace rnicsim::driver
