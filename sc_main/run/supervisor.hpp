#pragma once

#include <rnicsim/observe/replay/recorder.hpp>
#include <rnicsim/run/guest_witness.hpp>
#include <rnicsim/run/session.hpp>

namespace rnicsim {

/// Runs a session whose software is real, a program or a guest. It keeps the time limit and the recording, names hangs,
/// and says who waits for what when the run has stalled.
class Supervisor {
public:
    /// Ends the run, once the time limit has been reported.
    std::function<void()> on_time_limit;
    /// What the software's threads are doing, a line for each.
    std::function<std::vector<std::string>()> describe_threads;
    GuestWitness guests;
    /// Unless it is replaced, it takes the software to be `guests`.
    HangWatch::Witness witness = [this](const HangWatch::Suspect& suspect) { return guests.leeway_of(suspect); };

    /// What such a run starts from: no time limit, and every check on.
    static Scenario defaults();
    /// Throws InputError for options that cannot be obeyed, before anything has been
    /// started.
    static void check(const RunOptions& options, const Scenario& scenario);

    Supervisor(Session& session, const RunOptions& options, const Scenario& scenario);
    ~Supervisor();

    /// Returns when the software has ended, or the run has been stopped. Software that has failed by itself before
    /// the session's outputs were committed leaves the files of the last run.
    void simulate(const std::function<bool()>& failed_by_itself);
    /// The user has asked the run to end, perhaps because it hangs.
    void note_interruption();

private:
    void look();
    void look_for_hangs();
    void look_for_stall();
    std::string waiters() const;

    Session& session_;
    RunOptions options_;
    Duration limit_;
    replay::Recorder* recorder_ = nullptr;
    bool recording_failed_ = false;
    bool interrupted_ = false;
    Timer time_limit_;
    FileDescriptor ticks_;

    Duration longest_delivery_; ///< of a doorbell or an interrupt
    Time last_hang_look_{};
    bool doubt_reported_ = false;

    /// Send requests taken and finished, when they last changed, and how many ticks ago that was.
    std::pair<std::uint64_t, std::uint64_t> sends_{};
    Time sends_changed_at_{};
    unsigned quiet_ticks_ = 0;
    bool stall_reported_ = false;
};

} // namespace rnicsim
