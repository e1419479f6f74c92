/// The time model. Each thread of a program has a proxy, a SystemC thread that carries out its requests when their
/// time has come. Between a reply and the next request the thread holds time still, unless it is found blocked in
/// the real kernel, spinning on memory, or silent for too long.
#pragma once

#include <rnicsim/exec/processes/bystanders.hpp>
#include <rnicsim/exec/processes/thread.hpp>

#include <list>

namespace rnicsim::exec {

/// Accepts the programs' connections and speaks for all of their threads.
class Threads : public Module, private bridges::EventLoop::Party {
public:
    Threads(const sc_core::sc_module_name& name, bridges::EventLoop& event_loop, KernelServices& services,
            const TimeSettings& settings);
    ~Threads() override;

    void listen(FileDescriptor socket);
    /// The command is about to start.
    void watch_bystanders();

    /// Something has been written to a descriptor on which a thread may be blocked.
    void note_wake_up();
    /// A line for each thread.
    std::vector<std::string> describe() const;
    bool all_at_rest() const;
    std::set<const Process*> processes() const;

private:
    std::optional<bridges::RealClock::time_point> hold() override;
    std::optional<bridges::RealClock::time_point> ask_holders(bridges::RealClock::time_point real_now);
    void accept();
    std::optional<bridges::RealClock::time_point> hold_for_bystanders();

    bridges::EventLoop& event_loop_;
    ThreadCounters counters_{{*this, "calls"}, {*this, "probes"}, {*this, "spins"}, {*this, "silences"}};
    SharedClock clock_;
    ProcessTable processes_{clock_.pin_census()};
    ProgramTimers timers_{[this] { note_wake_up(); }};
    Lookout lookout_;
    std::vector<Thread*> holders_;
    ThreadContext context_;
    std::optional<Bystanders> bystanders_;
    FileDescriptor listener_;
    std::list<Thread> threads_;
    std::uint64_t transfers_seen_ = 0;
    bridges::RealClock::time_point next_review_{};
    bridges::RealClock::time_point next_survey_{}; ///< of the bystanders
};

} // namespace rnicsim::exec
