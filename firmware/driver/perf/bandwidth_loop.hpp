#pragma once

#include <rnicsim/driver/perf/perf_queues.hpp>
#include <rnicsim/support/random.hpp>

namespace rnicsim::driver {

/// A bandwidth test of one size, in one thread: keeps every queue full.
class BandwidthLoop {
public:
    BandwidthLoop(const PerfSide& side, PerfQueues& queues);

    /// Returns how many receive requests completed.
    std::uint64_t run();

private:
    struct QpProgress {
        std::uint64_t completed = 0;
        std::uint64_t received = 0;
        std::uint64_t batch_end = 0; ///< what it will have posted when its present batch is whole
        bool posting = true;
    };

    /// At each post and completion: perftest does so in a short test, to find the peak, and a timed one follows that.
    bool reads_clock() const { return !options_.no_peak && (options_.duration != 0ns || options_.iterations <= 20000); }
    bool wants_to_post(std::uint64_t posted, Time end) const;
    /// False if the QP has no room, or has posted its last request.
    bool post_once(std::uint32_t qp, Time end);
    /// Each of these two says whether it has posted anything.
    bool fill_send_queues(Time end);
    bool post_in_order(Time end);
    bool take_completions();
    void idle();
    bool take_receives();

    const PerfSide side_;
    const PerfOptions& options_;
    PerfQueues& queues_;
    std::vector<QpProgress> progress_;
    std::vector<std::uint32_t> with_room_; ///< the QPs that have had a completion since they were last filled
    std::size_t qps_posting_ = 0;          ///< that have not posted their last request
    std::uint64_t completed_ = 0;
    std::uint64_t received_ = 0;
    std::vector<std::uint32_t> in_order_; ///< unless queues are filled: the QPs that are still posting
    std::size_t next_ = 0;                ///< the place among them of the one whose turn it is
    Random random_;
};

} // namespace rnicsim::driver
