#pragma once

#include <rnicsim/exec/processes/lookout.hpp>
#include <rnicsim/exec/processes/process_table.hpp>
#include <rnicsim/exec/processes/program_timers.hpp>
#include <rnicsim/exec/processes/shared_clock.hpp>
#include <rnicsim/exec/processes/thread_monitor.hpp>
#include <rnicsim/exec/processes/thread_socket.hpp>
#include <rnicsim/host/cpu.hpp>

namespace rnicsim::exec {

/// The furthest that a request may look ahead. A Duration holds 106 days.
inline constexpr Duration longest_delay = 32 * 24h;
/// Many long waits must not overflow the clock.
inline constexpr Time last_instant{2 * longest_delay};

/// How the programs' own time counts.
struct TimeSettings {
    bool real_clocks = false;
    double cpu_scale = 0; ///< as in the Welcome, like the next
    Duration receive_delay{};
    std::optional<Duration> patience; ///< CPU time for which a thread may hold time without a call
};

/// Does what the kernel would, on the caller's proxy.
class KernelServices {
public:
    virtual ~KernelServices() = default;
    virtual std::uint32_t host_count() const = 0;
    virtual host::Cpu& cpu_of(std::uint32_t host) = 0;
    virtual Result carry_out(Thread& caller, Call call, std::uint64_t file, ConstBytes payload) = 0;
};

struct ThreadCounters {
    Counter calls;
    Counter probes;
    Counter spins;
    Counter silences;
    bool has_noted_computation = false;
};

/// What all threads of a run share.
struct ThreadContext {
    bridges::EventLoop& event_loop;
    KernelServices& services;
    SharedClock& clock;
    ProcessTable& processes;
    ThreadCounters& counters;
    ProgramTimers& timers;
    Lookout& lookout;
    std::vector<Thread*>& holders; ///< the threads that may hold time
    TimeSettings settings;
    /// Asks that the threads which hold no time be checked before it advances, because one may have been woken.
    std::function<void()> request_review;
};

/// The proxy of one thread of a program: a SystemC thread that carries out its requests when their time has come.
class Thread {
public:
    using RealTime = ThreadMonitor::RealTime;

    Thread(const ThreadContext& context, FileDescriptor socket);
    ~Thread();

    /// The body of the SystemC thread. Returns once the real thread has gone.
    void serve();

    Process& process() const { return *process_; }
    int id() const { return monitor_.thread_id(); }

    Time time() const { return time_; }
    /// Brings `cpu` up to the proxy's time, and charges the current request to it.
    void run_on(host::Cpu& cpu);

    /// A write to the ring of `cq`, if that is given, is no news to a thread that polls only another CQ.
    void note_write(std::uint64_t address, std::uint64_t length, Use use, std::uint64_t cq, Time at);
    /// As in its latest Idle.
    std::uint64_t sole_cq() const { return sole_cq_; }
    void note_signal();

    /// Whether it is blocked until a command to a device is answered.
    bool awaits_command() const { return monitor_.state() == State::calling && request_.call == Call::write; }
    /// Has such a thread register its memory with a real device, and blocks until it has.
    PinResult pin(int device, const PinRequest& request);

    /// If the thread holds time, the latest moment at which to ask again.
    std::optional<RealTime> hold(RealTime real_now);
    bool may_hold() const { return monitor_.may_hold(); }
    void review();

    /// Whether it has said which process it belongs to, and has not hung up.
    bool is_connected() const { return process_ && monitor_.state() != State::gone; }
    /// Whether it waits of its own accord, and so is not in the middle of something.
    bool is_at_rest() const;
    /// Which thread it is, and what it is doing or waiting for.
    std::string describe() const;

private:
    using State = ThreadMonitor::State;
    enum class Awaits : std::uint8_t { nothing, request, time, descriptors, completions, any_write, spin };

    Result carry_out();
    void note_unmapped();
    Result take_hello();
    void break_tie();
    void await(Awaits what, Time until);
    Result await_write(const Idle& idle);
    void await_spin(const Spin& spin);
    Result judge_sample();
    void judge_silence();
    Patience::Surroundings surroundings() const;
    /// When simulated time may next let the thread go on, and so perhaps end a sibling's loop.
    Time next_move() const;
    void report_silence(Duration patience) const;
    void report_computation() const;
    void reply(const Result& result);
    void resume();

    /// Keeps the lists that spare each call a look at every thread.
    void enlist();
    void receive();
    void hang_up();
    void call_proxy(Time due);
    void wake(Time at = now());
    bool has_spin_ended() const;
    /// This thread may have released a lock, or set a flag, on which another spins.
    void wake_spinning_siblings() const;
    void hold_time();
    std::string_view activity() const;

    const ThreadContext& context_;
    ThreadSocket socket_;
    ThreadMonitor monitor_;
    std::shared_ptr<Process> process_;
    Awaits awaits_ = Awaits::nothing;
    bool interrupted_ = false;
    bool is_listed_as_blocked_ = false;
    std::uint64_t sole_cq_ = 0;
    Time due_ = never;     ///< of the request
    Time awaited_ = never; ///< the end of the latest wait
    Spin spin_;
    Sleeper sleeper_;
    Time time_{};
    host::Cpu* last_cpu_ = nullptr; ///< on which its posts and polls count as work
    host::Cpu* cpu_ = nullptr;
    Request request_{};
};

Costs costs_of(const host::Cpu& cpu);

} // namespace rnicsim::exec
