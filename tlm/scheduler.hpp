#pragma once

#include <rnicsim/support/fifo.hpp>
#include <rnicsim/tlm/agenda.hpp>
#include <rnicsim/tlm/callback.hpp>
#include <rnicsim/tlm/kernel_clock.hpp>

#include <functional>

namespace rnicsim {

enum class Timing : std::uint8_t {
    lt, ///< blocking transport, DMI and a quantum
    at, ///< four-phase transport
};

/// What all modules of a simulation share. Set it before building the first one.
struct SimulationSettings {
    Timing timing = Timing::at;
    Duration quantum = 1us; ///< how far `lt` processes may run ahead of the kernel
    std::uint64_t seed = 1;
    /// Lets `at` stages run ahead of the kernel while it has nothing else to do. Results stay the same and come
    /// sooner, but sc_start(duration) may overshoot and sc_time_stamp() lags behind now().
    bool run_ahead = false;
    /// Off, messages take the same time, but their bytes are neither copied nor covered by a CRC.
    bool payload = true;
};

inline SimulationSettings& simulation_settings() {
    static constinit SimulationSettings settings;
    return settings;
}

inline Time from_sc_time(const sc_core::sc_time& time) { return kernel_clock::time_of(time.value()); }
inline sc_core::sc_time to_sc_time(Duration duration) { return kernel_clock::sc_time_of(duration); }
inline Time kernel_time() {
    return sc_core::sc_curr_simcontext != nullptr ? kernel_clock::time_of(kernel_clock::steps_now()) : 0ns;
}

class Sleeper;
class Timer;

/// Runs the stages of all modules from one SystemC process. Stages due at one instant run in the order in which their
/// timers were built, so no result depends on the kernel's process order. In `lt` the process is a thread, because
/// stages call b_transport; in `at` it is a method.
class Scheduler : public sc_core::sc_module {
public:
    /// Made on first use, which must be during elaboration.
    static Scheduler& instance();

    /// The time of the running stage; elsewhere the latest time that a stage or the kernel has reached.
    static Time now() {
        if (dispatching_) [[likely]]
            return reached_;
        return now_between_stages();
    }

    /// When the next stage is due.
    Time next_due() const { return agenda_.first().due(); }

    /// Called by a stage that has given the kernel work, such as a woken thread, so that it is done before time moves
    /// on.
    void yield() {
        yield_ = kernel_has_work_ = true;
        lead_limit_ = Time::min();
    }
    /// Says that stages may give the kernel work without a yield(), so that it is asked before each step ahead.
    void expect_foreign_work() { foreign_work_ = true; }

    /// No stage due after `horizon` runs until the horizon is raised.
    void set_horizon(Time horizon);

    std::uint64_t stages_run() const { return stages_run_; }

private:
    friend class Sleeper;
    friend class Timer;

    explicit Scheduler(const sc_core::sc_module_name& name);
    static Time now_between_stages();
    void before_end_of_elaboration() override;
    void schedule(Timer& timer, Time due);
    void dispatch();
    void run_loose_stages();
    void run_timed_stages();
    Time lead_limit(Time kernel_now) const;
    void request_wake_up();
    void wake(Sleeper& sleeper);
    bool run_stages_until_woken(const Sleeper& sleeper);

    static inline Time reached_{};
    static inline bool dispatching_ = false;
    Agenda agenda_;
    sc_core::sc_event wake_up_;
    Time horizon_ = never;
    Time lead_limit_{}; ///< stages before this may run ahead of the kernel
    std::uint64_t stages_run_ = 0;
    std::uint32_t timers_built_ = 0;
    bool yield_ = false;
    bool kernel_has_work_ = false;
    bool due_next_delta_ = false;
    bool foreign_work_ = false;
    bool in_sleeper_ = false;
    std::vector<Sleeper*> woken_; ///< by stages that ran in a sleeper's thread
};

inline Time now() { return Scheduler::now(); }

/// Wakes a stage once, at the earliest time asked for.
class Timer : private Agenda::Entry {
public:
    explicit Timer(Callback<void()> stage);
    Timer(const Timer&) = delete;
    Timer& operator=(const Timer&) = delete;
    ~Timer() { cancel(); }

    void wake_at(Time time) {
        if (time < due()) scheduler_.schedule(*this, time);
    }
    void wake_now() { wake_at(now()); }
    void cancel() {
        if (pending()) scheduler_.agenda_.remove(*this);
    }
    bool pending() const { return due() != never; }

private:
    friend class Scheduler;
    Scheduler& scheduler_;
    Callback<void()> stage_;
};

/// Hands each item to a stage when its time comes; items of one instant in the order pushed.
template <typename T>
class TimedQueue {
public:
    template <typename Stage>
    explicit TimedQueue(Stage stage) : timer_([this, stage = std::move(stage)]() mutable { deliver(stage); }) {}

    void push(Time due, T item) {
        Item& last = items_.push_recycled();
        last.due = due;
        last.value = std::move(item);
        for (std::size_t i = items_.size() - 1; i > 0 && items_[i - 1].due > due; --i) {
            std::swap(items_[i - 1], items_[i]);
        }
        timer_.wake_at(due);
    }
    bool empty() const { return items_.empty(); }
    std::size_t size() const { return items_.size(); }

private:
    struct Item {
        Time due{};
        T value{};
    };

    template <typename Stage>
    void deliver(Stage& stage) {
        const Time instant = now();
        while (!items_.empty() && items_.front().due <= instant) {
            T value = std::move(items_.front().value);
            items_.drop_front();
            stage(value);
        }
        if (!items_.empty()) timer_.wake_at(items_.front().due);
    }

    Fifo<Item> items_;
    Timer timer_;
};

/// Puts one SystemC thread to sleep until a time that stages may bring forward.
class Sleeper {
public:
    Sleeper();

    /// Returns the time of waking.
    Time sleep_until(Time deadline);
    void wake_at(Time time) { timer_.wake_at(time); }

private:
    friend class Scheduler;
    sc_core::sc_event woken_;
    Timer timer_;
    Time woken_at_{};
};

} // namespace rnicsim
