#include <rnicsim/tlm/scheduler.hpp>

#include <rnicsim/tlm/context.hpp>

#include <cmath>
#include <stdexcept>

namespace rnicsim {

std::uint64_t kernel_clock::measure_steps_per_picosecond() {
    sc_core::sc_time::from_value(1); // from now on the resolution cannot change
    const auto count = std::llround(1e-12 / sc_core::sc_get_time_resolution().to_seconds());
    if (count < 1) throw std::logic_error("rnicsim needs a SystemC time resolution of 1 ps or finer");
    return static_cast<std::uint64_t>(count);
}

Time now() {
    const Scheduler* running = Scheduler::running();
    return (running != nullptr ? *running : SimulationContext::outermost().scheduler).now();
}

Scheduler::Scheduler(const sc_core::sc_module_name& name, const SimulationSettings& settings)
    : sc_module(name), settings_(settings), global_quantum_(tlm::tlm_global_quantum::instance().get()) {}

Time Scheduler::now_between_stages() const { return std::max(reached_, kernel_time()); }

Time Scheduler::quantum_end(Time kernel_now) const {
    if (settings_.quantum) return kernel_now + *settings_.quantum;
    const Duration global = from_sc_time(global_quantum_);
    // The standard has every initiator synchronise at the multiples of the global quantum.
    return global == 0ns ? kernel_now + default_quantum : (kernel_now / global + 1) * global;
}

void Scheduler::start_of_simulation() {
    std::vector<UnrankedStage> stages = std::exchange(unranked_, {});
    std::erase_if(stages, [](const UnrankedStage& stage) { return stage.timer == nullptr; });
    sort_stages(stages);
    std::uint32_t rank = 0;
    for (const UnrankedStage& stage : stages) agenda_.set_rank(*stage.timer, rank++);
    if (turn_order_ == nullptr) return;

    if (settings_.timing != Timing::at || !settings_.run_ahead || foreign_work_)
        throw std::logic_error("parts take turns only in at, with run_ahead, and with no foreign or monitored socket");
    for (const auto& [timer, module, order] : stages) {
        Agenda* const own = turn_order_->agenda_of(module);
        if (own == nullptr) continue;
        const Time due = timer->due();
        timer->cancel();
        timer->agenda_ = own;
        timer->wake_at(due);
    }
}

Agenda& Scheduler::take_turns(TurnOrder& order) {
    turn_order_ = &order;
    return agenda_;
}

void Scheduler::before_end_of_elaboration() {
    sc_core::sc_spawn_options options;
    options.set_sensitivity(&wake_up_);
    if (settings_.timing == Timing::at) {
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
    timer.agenda_->put(timer, due);
    if (timer.agenda_ != running_agenda_) [[unlikely]]
        note_change(timer);
}

[[gnu::noinline]] void Scheduler::note_change(Timer& timer) {
    if (&timer.agenda_->first() != &timer) return;
    if (timer.agenda_ != &agenda_) turn_order_->note_change(*timer.agenda_);
    if (!dispatching_ && !due_next_delta_) request_wake_up();
}

void Scheduler::dispatch() {
    wake_up_.cancel();
    due_next_delta_ = kernel_has_work_ = false;
    yield_ = !woken_.empty();
    for (Sleeper* sleeper : woken_) sleeper->woken_.notify();
    woken_.clear();
    if (settings_.timing == Timing::lt) {
        run_loose_stages();
    } else if (!yield_) {
        run_timed_stages();
    }
    request_wake_up();
}

void Scheduler::run_loose_stages() {
    const Time kernel_now = kernel_time();
    quantum_end_ = quantum_end(kernel_now);
    Time latest = reached_;
    dispatching_ = true;
    running_ = this;
    running_agenda_ = &agenda_;
    for (;; ++stages_run_) {
        Agenda::Entry& first = agenda_.first();
        if (first.due() > std::min(quantum_end_, horizon_)) break;
        if (foreign_neighbours_) [[unlikely]] {
            if (first.due() > kernel_now && static_cast<Timer&>(first).is_time_out) break;
            reached_ = std::max({first.due(), kernel_now, latest});
        } else {
            reached_ = std::max(first.due(), kernel_now);
        }
        latest = std::max(latest, reached_);
        agenda_.remove(first);
        static_cast<Timer&>(first).stage_();
    }
    reached_ = latest;
    dispatching_ = false;
    running_ = nullptr;
    running_agenda_ = nullptr;
}

Time Scheduler::lead_limit(Time kernel_now) const {
    if (!settings_.run_ahead || yield_) return Time::min();
    // The kernel gets a turn now and then, for updates from other threads of this process.
    const sc_core::sc_time longest_absence = to_sc_time(100us + Duration{1});
    return kernel_now + from_sc_time(std::min(sc_core::sc_time_to_pending_activity(), longest_absence));
}

void Scheduler::run_timed_stages() {
    const Time kernel_now = kernel_time();
    reached_ = std::max(reached_, kernel_now);
    lead_limit_ = foreign_work_ ? Time::min() : lead_limit(kernel_now);
    dispatching_ = true;
    running_ = this;
    turn_order_ != nullptr ? run_turns(kernel_now) : run_in_time_order(kernel_now);
    dispatching_ = false;
    running_ = nullptr;
    running_agenda_ = nullptr;
}

inline void Scheduler::run_in_time_order(Time kernel_now) {
    running_agenda_ = &agenda_;
    for (;; ++stages_run_) {
        Agenda::Entry& first = agenda_.first();
        const Time due = first.due();
        if (due > horizon_) break;
        if (due > reached_) {
            if (due >= lead_limit_ && (!foreign_work_ || due >= lead_limit(kernel_now))) break;
            reached_ = due;
        }
        agenda_.remove(first);
        static_cast<Timer&>(first).stage_();
    }
}

void Scheduler::run_turns(Time kernel_now) {
    if (turn_.agenda == nullptr && !change_turn(kernel_now)) return;
    do {
        Agenda& agenda = *(running_agenda_ = turn_.agenda);
        for (Agenda::Entry* first = nullptr; (first = &agenda.first())->before(turn_.end, turn_.end_rank);
             ++stages_run_) {
            if (first->due() > reached_) {
                if (first->due() >= lead_limit_) break;
                reached_ = first->due();
            }
            agenda.remove(*first);
            static_cast<Timer*>(first)->stage_();
        }
    } while (change_turn(kernel_now));
}

bool Scheduler::change_turn(Time kernel_now) {
    // A thread that has been woken must find the clock of its own part.
    if (lead_limit_ <= kernel_now) return false;
    latest_turn_ = std::max(latest_turn_, reached_);
    turn_ = turn_order_->next_turn(lead_limit_);
    reached_ = turn_.agenda != nullptr ? turn_.start : latest_turn_;
    if (turn_.agenda == nullptr) return false;
    running_agenda_ = turn_.agenda;
    turn_order_->begin_turn();
    return true;
}

void Scheduler::request_wake_up() {
    const Time due = next_due();
    if (woken_.empty() && (due == never || due > horizon_)) return;
    const Duration delay = due - kernel_time();
    // After a yield the woken threads run in this delta cycle, and the stages go on in the next. That also keeps a
    // distant time-out from the kernel until the threads have had their say: it holds on to overridden notifications.
    due_next_delta_ = yield_ && ((settings_.timing == Timing::at && settings_.run_ahead) || delay > 100us);
    wake_up_.notify(due_next_delta_ ? sc_core::SC_ZERO_TIME : to_sc_time(delay));
}

void Scheduler::wake(Sleeper& sleeper) {
    yield_ = true;
    lead_limit_ = Time::min();
    if (in_sleeper_) {
        woken_.push_back(&sleeper);
    } else {
        sleeper.woken_.notify();
    }
}

// A thread that posts one request after another is mostly the next to be woken. If it runs the stages itself
// meanwhile, it saves two switches of context and a cycle of the kernel.
bool Scheduler::run_stages_until_woken(const Sleeper& sleeper) {
    if (!settings_.run_ahead || settings_.timing != Timing::at || foreign_work_ || kernel_has_work_) return false;
    wake_up_.cancel();
    due_next_delta_ = false;
    if (!sc_core::sc_pending_activity_at_current_time()) {
        yield_ = false;
        in_sleeper_ = true;
        run_timed_stages();
        in_sleeper_ = false;
    }
    const bool woken_alone = woken_.size() == 1 && woken_.front() == &sleeper && !kernel_has_work_;
    if (woken_alone) woken_.clear();
    request_wake_up();
    return woken_alone;
}

Timer::Timer(StageOrder order, Callback<void()> stage)
    : Timer(SimulationContext::current().scheduler, order, std::move(stage)) {}

Timer::Timer(Scheduler& scheduler, StageOrder order, Callback<void()> stage)
    : Entry(scheduler.timers_built_++), scheduler_(scheduler),
      agenda_(scheduler.turn_.agenda != nullptr ? scheduler.turn_.agenda : &scheduler.agenda_),
      stage_(std::move(stage)) {
    if (sc_core::sc_get_status() < sc_core::SC_START_OF_SIMULATION)
        scheduler.unranked_.push_back({this, sc_core::sc_get_current_object(), order});
}

Timer::~Timer() {
    cancel();
    if (rank() < scheduler_.unranked_.size()) scheduler_.unranked_[rank()].timer = nullptr;
}

Sleeper::Sleeper()
    : timer_([this] {
          woken_at_ = timer_.now();
          timer_.scheduler().wake(*this);
      }) {}

Time Sleeper::sleep_until(Time deadline) {
    timer_.wake_at(deadline);
    if (!timer_.scheduler().run_stages_until_woken(*this)) sc_core::wait(woken_);
    // Stages may have run since the one that woke us, and what they asked for must not end the next sleep.
    timer_.cancel();
    return woken_at_;
}

} // namespace rnicsim
