/// Latency and bandwidth tests between two hosts. Their loops, defaults and statistics are those of perftest, so that
/// figures can be compared with its reports.
#pragma once

#include <rnicsim/driver/verbs.hpp>

namespace rnicsim::driver {

/// Where a field is 0 or empty, the test takes perftest's default.
struct PerfOptions {
    Opcode opcode = Opcode::write; ///< send, write, read or fetch_add
    bool latency = false;
    QpType transport = QpType::rc;
    std::vector<std::uint32_t> sizes;
    std::uint64_t iterations = 0;
    Duration duration{}; ///< of each size, instead of a count

    std::uint32_t qps = 1;
    std::uint32_t send_depth = 0;
    std::uint32_t receive_depth = 0;
    std::uint16_t mtu = 0;
    std::uint8_t outstanding_reads = 0;
    std::optional<std::uint32_t> inline_bytes;
    std::uint32_t post_list = 1;
    std::uint32_t signal_interval = 0;
    bool bidirectional = false;
    bool events = false;
    std::uint8_t ack_timeout = 14;
    Duration longest_delay = 100us; ///< after which data that has not arrived is taken to be lost
    bool verify = true;             ///< compare the data afterwards

    bool is_read_or_atomic() const { return opcode == Opcode::read || opcode == Opcode::fetch_add; }
    std::uint32_t default_send_depth() const { return latency ? 1 : 128; }
    /// The powers of two from 2 that this test can send, up to 8 MiB.
    std::vector<std::uint32_t> all_sizes() const;
    /// Fills in the defaults. Throws std::invalid_argument for options that do not go together.
    PerfOptions completed() const;
};

struct PerfResult {
    std::uint32_t bytes = 0;
    std::uint64_t iterations = 0;
    /// Sorted, without the two longest. For sends and writes, each is half a round trip.
    std::vector<Duration> latencies;
    double messages_per_second = 0; ///< of both directions together

    Duration typical_latency() const;
    Duration average_latency() const;
    Duration latency_percentile(double fraction) const;
    double gigabits_per_second() const { return messages_per_second * bytes * 8 / 1e9; }
};

/// What one end of a test tells the other.
struct PerfStatus {
    Machine* machine = nullptr;
    std::vector<QpAddress> qps;
    std::uint64_t address = 0;
    MemoryKey key{};
    std::uint8_t max_reads = 0;
    std::uint64_t barriers = 0; ///< how many it has reached
    Time barrier_at{};
    bool finished = false; ///< it has had the last completion of this size
    std::uint64_t sent = 0;
    Time started{};
    Time completed{};
    double received = 0; ///< of the peer's messages; in part, for a WRITE that lost packets
    Time first_received = never;
    Time last_received{};
};

/// One test, and the side channel between its two ends. Each end runs on a host of its own.
class PerfTest {
public:
    enum class End : std::uint8_t { client, server };

    explicit PerfTest(const PerfOptions& options) : options_(options.completed()) {}

    /// Throws a DriverError if a request fails or the data arrives wrong.
    void run(End end, Device& device);

    /// Called at the client just before and just after each size is measured.
    std::function<void()> on_start;
    std::function<void(std::uint32_t size)> on_end;

    /// The payload that has reached an end's memory so far, and when the last of it did.
    struct Landed {
        std::uint64_t bytes = 0;
        Time at{};
    };
    /// A sender's completion does not say that its data has arrived, so a test is over only when this does too.
    std::function<Landed(End)> landed;
    /// For UC and UD: an end's adapter has accepted some data.
    void note_payload(End end, Time at) {
        Time& first = statuses_.at(raw(end)).first_received;
        first = std::min(first, at);
    }

    const PerfOptions& options() const { return options_; }
    /// A row for each size finished so far.
    const std::vector<PerfResult>& results() const { return results_; }

private:
    friend class PerfEnd;

    PerfOptions options_;
    std::array<PerfStatus, 2> statuses_;
    std::vector<PerfResult> results_;
};

} // namespace rnicsim::driver
