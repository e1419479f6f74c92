#pragma once

#include <rnicsim/bridges/event_loop.hpp>
#include <rnicsim/exec/processes/task_status.hpp>

#include <set>

namespace rnicsim::exec {

/// The command's threads that have not joined, such as a shell's or mpirun's. Time stands still while one of them runs,
/// so that what they pass on between programs arrives at the same simulated time however busy the machine is.
class Bystanders {
public:
    using RealTime = bridges::RealClock::time_point;

    Bystanders();

    /// If they hold time, when to ask again. `joined` are the ids of the other threads.
    std::optional<RealTime> hold(const std::set<int>& joined);
    /// A program has got further, so they are not merely busy in the background.
    void note_progress() { busy_since_.reset(); }

private:
    struct Task {
        TaskFile stat;
        TaskFile schedstat;
        std::string turns{}; ///< changes whenever it has run
    };
    enum class Activity : std::uint8_t { none, recent, current };

    int newest_id() const;
    void discover(int newest);
    void examine(int id);
    Activity survey(const std::set<int>& joined);

    FileDescriptor load_;
    int settled_id_ = 0; ///< all threads up to this one have been examined
    std::set<int> strangers_;
    std::map<int, Task> tasks_;
    std::optional<RealTime> busy_since_;
    std::optional<RealTime> ignored_until_;
};

} // namespace rnicsim::exec
