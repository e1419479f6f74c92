/// Latency and bandwidth tests between two hosts. Their loops, defaults and statistics are those of perftest, so that
/// figures can be compared with its reports.
#pragma once

#include <rnicsim/driver/verbs.hpp>

namespace rnicsim::driver {

/// Which of its QPs a thread posts to next.
enum class QpOrder : std::uint8_t {
    fill,  ///< each that has room, until it is full, as perftest does
    turn,  ///< one post to each in turn, waiting for room if need be
    random ///< likewise, to any
};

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

    std::uint32_t threads = 1;           ///< at each end; each has `qps` QPs, and CQs of its own
    std::uint32_t shared_doorbells = 0;  ///< registers that the QPs are dealt out to; 0 gives each its own
    std::uint32_t private_doorbells = 0; ///< the first QPs have one of their own all the same
    QpOrder qp_order = QpOrder::fill;
    std::uint64_t seed = 1; ///< of the random order
    bool batch = false;     ///< a send queue is filled again only when it is empty
    bool no_peak = false;   ///< a counted test does not read the clock for each message
    std::optional<std::uint8_t> gid_index;
    std::uint8_t retry_count = 7;
    std::uint8_t traffic_class = 0;
    std::uint8_t service_level = 0;
    std::uint32_t flow_label = 0;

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
    Duration greatest_latency{};    ///< perftest's t_max: the shorter of those two longest

    Duration typical_latency() const;
    Duration average_latency() const;
    Duration latency_percentile(double fraction) const;
    Duration least_latency() const { return latencies.empty() ? Duration{} : latencies.front(); }
    /// Like latency_percentile(), but a rank beyond `latencies` gives the greatest, as in perftest.
    Duration tail_latency(double fraction) const;
    /// perftest's t_stdev, but that cuts each difference from the mean down to whole microseconds.
    Duration latency_deviation() const;
    double gigabits_per_second() const { return messages_per_second * bytes * 8 / 1e9; }
};

/// What one end of a test tells the other, or one of its threads its counterpart.
struct PerfStatus {
    Machine* machine = nullptr;
    std::vector<QpAddress> qps;
    std::uint64_t address = 0;
    MemoryKey key{};
    std::uint8_t max_reads = 0;
    std::uint64_t barriers = 0; ///< how many it has reached
    Time barrier_at{};
    bool finished = false;  ///< it has had the last completion of this size
    bool abandoned = false; ///< another thread of this end has failed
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

    explicit PerfTest(const PerfOptions& options)
        : options_(options.completed()), thread_statuses_(options.threads > 1 ? options.threads : 0) {}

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
    /// The only thread of an end has the end's status instead.
    std::vector<std::array<PerfStatus, 2>> thread_statuses_;
    std::vector<PerfResult> results_;
};

} // namespace rnicsim::driver
