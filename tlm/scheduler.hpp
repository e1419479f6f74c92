#pragma once

#include <rnicsim/support/fifo.hpp>
#include <rnicsim/tlm/callback.hpp>
#include <rnicsim/tlm/kernel_clock.hpp>
#include <rnicsim/tlm/turn_order.hpp>

#include <functional>
#include <optional>

namespace rnicsim {

enum class Timing : std::uint8_t {
    lt, ///< blocking transport, DMI and a quantum
    at, ///< four-phase transport
};

/// What the modules of one SimulationContext share. Set it before building the first one.
struct SimulationSettings {
    Timing timing = Timing::at;
    /// How far `lt` processes may run ahead of the kernel. If empty, to the end of tlm_global_quantum; while that is
    /// 0, `default_quantum`.
    std::optional<Duration> quantum{};
    std::uint64_t seed = 1;
    /// Lets `at` stages run ahead of the kernel while it has nothing else to do. Results stay the same and come
    /// sooner, but sc_start(duration) may overshoot and sc_time_stamp() lags behind now().
    bool run_ahead = false;
    /// Off, messages take the same time, but their bytes are neither copied nor covered by a CRC.
    bool payload = true;
    /// Off, no ICRC is computed or verified: for a run in which no frame can be corrupted or looked at.
    bool icrc = true;
    /// In `lt`: how many bytes of a message's packets may travel as one frame, a train. 0 for none.
    std::uint32_t train_bytes = 0;
};

inline constexpr Duration default_quantum = 1us;

inline Time from_sc_time(const sc_core::sc_time& time) { return kernel_clock::time_of(time.value()); }
inline sc_core::sc_time to_sc_time(Duration duration) { return kernel_clock::sc_time_of(duration); }
inline Time kernel_time() {
    return sc_core::sc_curr_simcontext != nullptr ? kernel_clock::time_of(kernel_clock::steps_now()) : 0ns;
}

/// A stage's place among those of its module that are due at one instant: lower numbers first. Module::order_stages()
/// gives the order between modules.
enum class StageOrder : std::int8_t {
    socket = -2,     ///< a socket sends what had to wait
    dma_result = -1, ///< reads of host memory finish
    last = 127,
};

class Sleeper;
class Timer;

struct UnrankedStage {
    Timer* timer;
    const sc_core::sc_object* module; ///< null outside any
    StageOrder order;
};
/// Sorts by module, children before their parent, and then by StageOrder.
void sort_stages(std::vector<UnrankedStage>& stages);

/// Runs the stages of one SimulationContext from one SystemC process. Stages due at one instant run in their stated
/// order, so no result depends on the kernel's process order. In `lt` the process is a thread, because stages call
/// b_transport; in `at` it is a method.
class Scheduler : public sc_core::sc_module {
public:
    Scheduler(const sc_core::sc_module_name& name, const SimulationSettings& settings);

    /// The time of the running stage; elsewhere the latest time that a stage or the kernel has reached.
    Time now() const {
        if (dispatching_) [[likely]]
            return reached_;
        return now_between_stages();
    }
    bool in_stage() const { return dispatching_; }
    /// The one whose stage is running, if any.
    static const Scheduler* running() { return running_; }
    /// How far a loosely timed process may run, when the kernel is at `kernel_now`.
    Time quantum_end(Time kernel_now) const;

    /// When the next stage is due.
    Time next_due() const { return turn_order_ != nullptr ? turn_order_->next_due() : agenda_.first().due(); }

    /// Before the simulation starts: lets `order`, which outlives it, deal out the stages and their turns. That needs
    /// `at`, `run_ahead`, and none but our own sockets. Returns the common agenda.
    Agenda& take_turns(TurnOrder& order);

    /// Called by a stage that has given the kernel work, such as a woken thread, so that it is done before time moves
    /// on.
    void yield() {
        yield_ = kernel_has_work_ = true;
        lead_limit_ = Time::min();
    }
    /// Says that stages may give the kernel work without a yield(), so that it is asked before each step ahead.
    void expect_foreign_work() { foreign_work_ = true; }

    /// Says that a socket leads out of this context. Its neighbours do not keep in step with it, so in `lt` its time
    /// then never steps back, and its time-outs wait for the kernel.
    void expect_foreign_neighbours() { foreign_work_ = foreign_neighbours_ = true; }

    /// In `lt`: lets other threads run as soon as this stage has ended. The quantum goes on at resume_quantum().
    void suspend_quantum() { quantum_end_ = Time::min(); }
    void resume_quantum() { wake_up_.notify(); }

    /// No stage due after `horizon` runs until the horizon is raised.
    void set_horizon(Time horizon);

    std::uint64_t stages_run() const { return stages_run_; }

private:
    friend class Sleeper;
    friend class Timer;

    Time now_between_stages() const;
    void before_end_of_elaboration() override;
    void start_of_simulation() override;
    void schedule(Timer& timer, Time due);
    void note_change(Timer& timer);
    void dispatch();
    void run_loose_stages();
    void run_timed_stages();
    void run_in_time_order(Time kernel_now);
    void run_turns(Time kernel_now);
    bool change_turn(Time kernel_now);
    Time lead_limit(Time kernel_now) const;
    void request_wake_up();
    void wake(Sleeper& sleeper);
    bool run_stages_until_woken(const Sleeper& sleeper);

    static inline const Scheduler* running_ = nullptr;
    Time reached_{};
    bool dispatching_ = false;
    const SimulationSettings& settings_;
    const sc_core::sc_time& global_quantum_;
    Agenda* running_agenda_ = nullptr; ///< set while `dispatching_`
    Agenda agenda_;
    TurnOrder* turn_order_ = nullptr;
    TurnOrder::Turn turn_;
    Time latest_turn_{}; ///< the latest time that any turn has reached
    sc_core::sc_event wake_up_;
    Time horizon_ = never;
    Time lead_limit_{}; ///< stages before this may run ahead of the kernel
    Time quantum_end_{};
    std::uint64_t stages_run_ = 0;
    std::vector<UnrankedStage> unranked_; ///< by their provisional ranks, until the simulation starts
    std::uint32_t timers_built_ = 0;
    bool yield_ = false;
    bool kernel_has_work_ = false;
    bool due_next_delta_ = false;
    bool foreign_work_ = false;
    bool foreign_neighbours_ = false;
    bool in_sleeper_ = false;
    std::vector<Sleeper*> woken_; ///< by stages that ran in a sleeper's thread
};

/// The time of the running stage, or else that of the outermost context. A Module has a now() of its own.
Time now();

/// Wakes a stage once, at the earliest time asked for. It belongs to the module that is being built; one that is made
/// during the simulation comes after all earlier ones, and belongs to the part whose turn it is.
class Timer : private Agenda::Entry {
public:
    Timer(StageOrder order, Callback<void()> stage);
    explicit Timer(Callback<void()> stage) : Timer(StageOrder::last, std::move(stage)) {}
    Timer(const Timer&) = delete;
    Timer& operator=(const Timer&) = delete;
    ~Timer();

    Time now() const { return scheduler_.now(); }
    Scheduler& scheduler() const { return scheduler_; }
    void wake_at(Time time) {
        if (time < due()) scheduler_.schedule(*this, time);
    }
    void wake_now() { wake_at(now()); }
    void cancel() {
        if (pending()) agenda_->remove(*this);
    }
    bool pending() const { return due() != never; }

    /// Set for a stage that gives up on somebody else, who may not have had a turn yet if it ran ahead.
    bool is_time_out = false;

private:
    friend class Scheduler;
    friend class Sleeper;
    Timer(Scheduler& scheduler, StageOrder order, Callback<void()> stage);

    Scheduler& scheduler_;
    Agenda* agenda_;
    Callback<void()> stage_;
};

/// Hands each item to a stage when its time comes; items of one instant in the order pushed.
template <typename T>
class TimedQueue {
public:
    template <typename Stage>
    TimedQueue(StageOrder order, Stage stage)
        : timer_(order, [this, stage = std::move(stage)]() mutable { deliver(stage); }) {}
    template <typename Stage>
    explicit TimedQueue(Stage stage) : TimedQueue(StageOrder::last, std::move(stage)) {}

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
        const Time instant = timer_.now();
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
    /// For a new one: makes it belong to the same part of the simulation as `other`.
    void join(const Sleeper& other) { timer_.agenda_ = other.timer_.agenda_; }

private:
    friend class Scheduler;
    sc_core::sc_event woken_;
    Timer timer_;
    Time woken_at_{};
};

} // namespace rnicsim
