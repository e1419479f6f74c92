#include <rnicsim/tlm/scheduler.hpp>

#include <rnicsim/tlm/kernel_clock.hpp>

#include <cmath>
#include <stdexcept>

namespace rnicsim {

std::uint64_t kernel_clock::measure_steps_per_picosecond() {
    sc_core::sc_time::from_value(1); // from now on the resolution cannot change
    const auto count = std::llround(1e-12 / sc_core::sc_get_time_resolution().to_seconds());
    if (count < 1) throw std::logic_error("rnicsim needs a SystemC time resolution of 1 ps or finer");
    return static_cast<std::uint64_t>(count);
}

SimulationSettings& simulation_settings() {
    static SimulationSettings settings;
    return settings;
}

Time from_sc_time(const sc_core::sc_time& time) { return kernel_clock::time_of(time.value()); }

sc_core::sc_time to_sc_time(Duration duration) { return kernel_clock::sc_time_of(duration); }

Scheduler& Scheduler::instance() {
    // Never destroyed: timers in static objects may outlive any other owner.
    static auto* const scheduler = new Scheduler("scheduler");
    return *scheduler;
}

Scheduler::Scheduler(const sc_core::sc_module_name& name) : sc_module(name) {}

void Scheduler::before_end_of_elaboration() {
    sc_core::sc_spawn_options options;
    options.set_sensitivity(&wake_up_);
    if (simulation_settings().timing == Timing::at) {
        options.spawn_method();
        sc_core::sc_spawn([this] { dispatch(); }, "stages", &options);
        return;
    }
    options.set_stack_size(1 << 20);
    const auto loop = [this] {
        for (;;) {
            dispatch();
            wait();
        }
    };
    sc_core::sc_spawn(loop, "stages", &options);
}

void Scheduler::set_horizon(Time horizon) {
    horizon_ = horizon;
    if (!dispatching_) request_wake_up();
}

void Scheduler::schedule(Timer& timer, Time due) {
    if (!timer.pending()) {
        timer.position_ = static_cast<std::uint32_t>(heap_.size());
        heap_.emplace_back();
    }
    timer.due_ = due;
    sift_up(timer.position_, {due, timer.rank_, &timer});
    // The second test is for a stage that is blocked in a foreign b_transport: dispatch() looks again afterwards.
    if (timer.position_ == 0 && !dispatching_) request_wake_up();
}

void Scheduler::remove(Timer& timer) {
    const std::size_t position = timer.position_;
    const Entry last = heap_.back();
    heap_.pop_back();
    timer.due_ = never;
    if (position == heap_.size()) return;
    if (position > 0 && last.before(heap_[(position - 1) / 2])) {
        sift_up(position, last);
    } else {
        sift_down(position, last);
    }
}

[[gnu::always_inline]] inline void Scheduler::sift_up(std::size_t position, const Entry& entry) {
    while (position > 0 && entry.before(heap_[(position - 1) / 2])) {
        heap_[position] = heap_[(position - 1) / 2];
        heap_[position].timer->position_ = static_cast<std::uint32_t>(position);
        position = (position - 1) / 2;
    }
    heap_[position] = entry;
    entry.timer->position_ = static_cast<std::uint32_t>(position);
}

[[gnu::always_inline]] inline void Scheduler::sift_down(std::size_t position, const Entry& entry) {
    for (std::size_t child = 2 * position + 1; child < heap_.size(); child = 2 * position + 1) {
        if (child + 1 < heap_.size() && heap_[child + 1].before(heap_[child])) ++child;
        if (!heap_[child].before(entry)) break;
        heap_[position] = heap_[child];
        heap_[position].timer->position_ = static_cast<std::uint32_t>(position);
        position = child;
    }
    heap_[position] = entry;
    entry.timer->position_ = static_cast<std::uint32_t>(position);
}

[[gnu::always_inline]] inline bool Scheduler::may_run(Time due, Time kernel_now) const {
    if (due > horizon_) return false;
    const SimulationSettings& settings = simulation_settings();
    if (settings.timing == Timing::lt) return due <= kernel_now + settings.quantum;
    if (due <= std::max(reached_, kernel_now)) return true;
    if (!settings.run_ahead || yield_) return false;
    // The kernel gets a turn now and then, for updates from other threads of this process.
    constexpr Duration longest_lead = 100us;
    if (due - kernel_now > longest_lead) return false;
    return sc_core::sc_time_to_pending_activity() > to_sc_time(due - kernel_now);
}

void Scheduler::dispatch() {
    const Time kernel_now = kernel_time();
    const bool loose = simulation_settings().timing == Timing::lt;
    Time latest = reached_;
    dispatching_ = true;
    yield_ = false;
    wake_up_.cancel();
    while (!heap_.empty() && may_run(heap_.front().due, kernel_now)) {
        Timer& timer = *heap_.front().timer;
        reached_ = std::max(timer.due_, loose ? kernel_now : std::max(reached_, kernel_now));
        latest = std::max(latest, reached_);
        remove(timer);
        ++stages_run_;
        timer.stage_();
    }
    reached_ = latest;
    dispatching_ = false;
    request_wake_up();
}

void Scheduler::request_wake_up() {
    const Time due = next_due();
    if (due == never || due > horizon_) return;
    const SimulationSettings& settings = simulation_settings();
    const Duration delay = due - kernel_time();
    // After a yield the woken threads run in this delta cycle, and the stages go on in the next. That also keeps a
    // distant time-out from the kernel until the threads have had their say: it holds on to overridden notifications.
    const bool next_delta = yield_ && ((settings.timing == Timing::at && settings.run_ahead) || delay > 100us);
    wake_up_.notify(next_delta ? sc_core::SC_ZERO_TIME : to_sc_time(delay));
}

Timer::Timer(std::function<void()> stage)
    : scheduler_(Scheduler::instance()), stage_(std::move(stage)), rank_(scheduler_.timers_built_++) {}

Sleeper::Sleeper()
    : timer_([this] {
          woken_at_ = now();
          woken_.notify();
          Scheduler::instance().yield();
      }) {}

Time Sleeper::sleep_until(Time deadline) {
    timer_.wake_at(deadline);
    sc_core::wait(woken_);
    // Stages may have run since the one that woke us, and what they asked for must not end the next sleep.
    timer_.cancel();
    return woken_at_;
}

} // namespace rnicsim
