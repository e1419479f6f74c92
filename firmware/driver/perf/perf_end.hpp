#pragma once

#include <rnicsim/driver/perf/perf_queues.hpp>

namespace rnicsim::driver {

/// One end of a PerfTest: runs a loop for each size in step with the other end, checks the data, and works out the
/// rate.
class PerfEnd {
public:
    /// Returns when both ends are connected.
    PerfEnd(PerfTest& test, PerfTest::End end, Device& device);

    /// The result is whole only at the client.
    PerfResult measure(std::uint32_t size);

private:
    /// Runs a bandwidth loop in each thread, and sums their statuses up in the end's. Returns the receives completed.
    std::uint64_t run_threads();
    PerfTest::Landed landed() const;
    /// The peer has finished: waits for what it has sent, and notes how much came and when.
    void await_data(std::uint64_t bytes_before, std::uint64_t receives_completed);
    double rate_between(const PerfStatus& sender, const PerfStatus& receiver) const;
    void check_data() const;

    const PerfTest& test_;
    const PerfOptions& options_;
    const PerfSide side_;
    PerfBuffer buffer_;
    std::deque<PerfQueues> threads_;
};

} // namespace rnicsim::driver
