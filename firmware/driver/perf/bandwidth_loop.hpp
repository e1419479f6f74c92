#pragma once

#include <rnicsim/driver/perf/perf_queues.hpp>

namespace rnicsim::driver {

/// A bandwidth test of one size, at one end: keeps every queue full.
class BandwidthLoop {
public:
    BandwidthLoop(const PerfSide& side, PerfQueues& queues)
        : side_(side), options_(side.options), queues_(queues), progress_(side.options.qps) {}

    /// Returns how many receive requests completed.
    std::uint64_t run();

private:
    struct QpProgress {
        std::uint64_t completed = 0;
        std::uint64_t received = 0;
        bool posting = true;
    };

    /// At each post and completion: perftest does so in a short test, to find the peak, and a timed one must.
    bool reads_clock() const { return options_.duration != 0ns || options_.iterations <= 20000; }
    bool wants_to_post(std::uint64_t posted, Time end) const;
    bool fill_send_queues(Time end);
    bool take_receives();

    const PerfSide side_;
    const PerfOptions& options_;
    PerfQueues& queues_;
    std::vector<QpProgress> progress_;
    std::vector<std::uint32_t> with_room_; ///< the QPs that have had a completion since they were last filled
    std::size_t qps_posting_ = 0;          ///< that have not posted their last request
    std::uint64_t received_ = 0;
};

} // namespace rnicsim::driver
