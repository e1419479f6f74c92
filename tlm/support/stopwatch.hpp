#pragma once

#include <rnicsim/support/time.hpp>

#include <algorithm>

namespace rnicsim {

/// Adds up the simulated time during which something holds, such as work waiting for a credit.
class Stopwatch {
public:
    bool running() const { return since_ != never; }
    /// Loosely timed callers may step back in time; no instant counts twice.
    void set(bool running, Time now) {
        if (running == this->running()) return;
        latest_ = std::max(latest_, now);
        if (!running) total_ += latest_ - since_;
        since_ = running ? latest_ : never;
    }
    /// The total up to `now`, leaving out what a caller that is ahead has added.
    Duration read(Time now) const {
        return running() ? total_ + now - since_ : total_ - std::max(latest_ - now, Duration{});
    }

private:
    Time since_ = never;
    Time latest_{};
    Duration total_{};
};

} // namespace rnicsim
