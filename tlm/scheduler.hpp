#pragma once

#include <rnicsim/support/fifo.hpp>
#include <rnicsim/support/time.hpp>

#include <systemc>

#include <functional>
#include <vector>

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
};

SimulationSettings& simulation_settings();

Time from_sc_time(const sc_core::sc_time& time);
sc_core::sc_time to_sc_time(Duration duration);
inline Time kernel_time() { return from_sc_time(sc_core::sc_time_stamp()); }

class Timer;

/// Runs the stages of all modules from one SystemC process. Stages due at one instant run in the order in which their
/// timers were built, so no result depends on the kernel's process order. In `lt` the process is a thread, because
/// stages call b_transport; in `at` it is a method.
class Scheduler : public sc_core::sc_module {
public:
    /// Made on first use, which must be during elaboration.
    static Scheduler& instance();

    /// The time of the running stage; elsewhere the latest time that a stage or the kernel has reached.
    static Time now() { return dispatching_ ? reached_ : std::max(reached_, kernel_time()); }

    /// When the next stage is due.
    Time next_due() const { return heap_.empty() ? never : heap_.front().due; }

    /// Called by a stage that has woken a thread, so that the thread runs before time moves on.
    void yield() { yield_ = true; }

    /// No stage due after `horizon` runs until the horizon is raised.
    void set_horizon(Time horizon);

    std::uint64_t stages_run() const { return stages_run_; }

private:
    friend class Timer;
    struct Entry {
        Time due;
        std::uint32_t rank;
        Timer* timer;
        bool before(const Entry& other) const { return due != other.due ? due < other.due : rank < other.rank; }
    };

    explicit Scheduler(const sc_core::sc_module_name& name);
    void before_end_of_elaboration() override;
    void schedule(Timer& timer, Time due);
    void remove(Timer& timer);
    void sift_up(std::size_t position, const Entry& entry);
    void sift_down(std::size_t position, const Entry& entry);
    bool may_run(Time due, Time kernel_now) const;
    void dispatch();
    void request_wake_up();

    static inline Time reached_{};
    static inline bool dispatching_ = false;
    std::vector<Entry> heap_;
    sc_core::sc_event wake_up_;
    Time horizon_ = never;
    std::uint64_t stages_run_ = 0;
    std::uint32_t timers_built_ = 0;
    bool yield_ = false;
};

inline Time now() { return Scheduler::now(); }

/// Wakes a stage once, at the earliest time asked for.
class Timer {
public:
    explicit Timer(std::function<void()> stage);
    Timer(const Timer&) = delete;
    Timer& operator=(const Timer&) = delete;
    ~Timer() { cancel(); }

    void wake_at(Time time) {
        if (time < due_) scheduler_.schedule(*this, time);
    }
    void wake_now() { wake_at(now()); }
    void cancel() {
        if (pending()) scheduler_.remove(*this);
    }
    bool pending() const { return due_ != never; }

private:
    friend class Scheduler;
    Scheduler& scheduler_;
    std::function<void()> stage_;
    Time due_ = never;
    std::uint32_t rank_;
    std::uint32_t position_ = 0;
};

/// Hands each item to a stage when its time comes; items of one instant in the order pushed.
template <typename T>
class TimedQueue {
public:
    explicit TimedQueue(std::function<void(T&)> stage) : stage_(std::move(stage)), timer_([this] { deliver(); }) {}

    void push(Time due, T item) {
        items_.push({due, std::move(item)});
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

    void deliver() {
        const Time instant = now();
        while (!items_.empty() && items_.front().due <= instant) {
            Item item = items_.pop();
            stage_(item.value);
        }
        if (!items_.empty()) timer_.wake_at(items_.front().due);
    }

    std::function<void(T&)> stage_;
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
    sc_core::sc_event woken_;
    Timer timer_;
    Time woken_at_{};
};

} // namespace rnicsim
