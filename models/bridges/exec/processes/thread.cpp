#include <rnicsim/exec/processes/thread.hpp>

#include <rnicsim/exec/processes/cycle_counter.hpp>

namespace rnicsim::exec {
namespace {

/// After this many empty rounds a polling thread is no longer woken for each packet of a long message.
constexpr std::uint32_t rounds_woken_by_data = 8;

/// Long enough to be paced by the real clock.
constexpr Duration spin_pause = 125us;
constexpr Duration shared_memory_pause = 10ms;

/// With a thread that cannot be probed, or that has been silent before.
constexpr Duration short_patience = 50ms;

/// The time nearest to `wanted` that a request at `from` may ask for.
Time within_reach(Time wanted, Time from) {
    return std::max(from, std::min({wanted, from + longest_delay, last_instant}));
}

template <typename T>
std::optional<T> payload_as(const Request& request) {
    return request.size == sizeof(T) ? std::optional{load<T>(request.payload.data())} : std::nullopt;
}

} // namespace

Costs costs_of(const host::Cpu& cpu) {
    const host::Cpu::Parameters& costs = cpu.parameters();
    return {costs.post_call,       costs.post_request, costs.poll_call,
            costs.poll_completion, costs.clock_read,   costs.mmio_write};
}

Thread::Thread(const ThreadContext& context, FileDescriptor socket)
    : context_(context), socket_(context.event_loop, std::move(socket), [this] { receive(); }),
      monitor_(context.counters.probes, [this] { enlist(); }) {}

Thread::~Thread() {
    std::erase(context_.holders, this);
    context_.lookout.forget(socket_.mailbox());
    if (!process_) return;
    std::erase(process_->threads, this);
    std::erase(process_->blocked_threads, this);
    if (process_->threads.empty()) context_.timers.forget(*process_);
}

void Thread::enlist() {
    if (may_hold() && std::ranges::find(context_.holders, this) == context_.holders.end())
        context_.holders.push_back(this);
    const bool is_blocked = monitor_.state() == State::blocked;
    if (!process_ || std::exchange(is_listed_as_blocked_, is_blocked) == is_blocked) return;
    if (is_blocked) {
        process_->blocked_threads.push_back(this);
    } else {
        std::erase(process_->blocked_threads, this);
    }
}

void Thread::receive() {
    Request incoming;
    const ThreadSocket::Received received = socket_.receive(incoming);
    if (received == ThreadSocket::Received::nothing) return;
    const bool well_formed = received == ThreadSocket::Received::request;
    if (well_formed && incoming.call == Call::interrupt) {
        interrupted_ = true;
        return wake();
    }
    if (!well_formed || monitor_.state() == State::calling) return hang_up();
    std::memcpy(static_cast<void*>(&request_), &incoming, sizeof(RequestHeader) + incoming.size);
    // The pages have gone already, however far the thread is ahead of the simulation.
    if (request_.call == Call::unmap) note_unmapped();
    // A hello takes no time, and the thread that created this one waits for it.
    if (!process_) return reply(request_.call == Call::unmap ? Result{} : take_hello());
    if (request_.call == Call::mailbox)
        return socket_.mailbox().exists() ? hang_up() : reply(socket_.mailbox().create(id()));

    monitor_.set_state(State::calling);
    interrupted_ = false;
    // A spin is reported at once, lest the write that ends it be missed.
    const Time present = context_.clock.published();
    const Time reached = within_reach(request_.time, present);
    if (last_cpu_ != nullptr && request_.worked > 0ns && reached > present)
        last_cpu_->note_work(reached - std::min(request_.worked, reached - present), reached);
    call_proxy(request_.call == Call::spin || request_.call == Call::sample ? present : reached);
    wake_spinning_siblings();
    // It may have woken another before it waits.
    const bool waits = request_.call == Call::sleep || request_.call == Call::block || request_.call == Call::idle;
    // Backwards, because one that is found awake leaves the list.
    for (std::size_t i = waits ? process_->blocked_threads.size() : 0; i-- != 0;)
        process_->blocked_threads[i]->review();
}

void Thread::hang_up() {
    socket_.stop_watching();
    context_.request_review();
    const bool in_call = monitor_.state() == State::calling;
    monitor_.set_state(State::gone);
    if (!in_call) call_proxy(now());
    wake();
}

void Thread::call_proxy(Time due) {
    due_ = due;
    context_.event_loop.hurry_to(due);
    if (awaits_ == Awaits::request) sleeper_.wake_at(due);
}

void Thread::serve() {
    for (;;) {
        awaits_ = Awaits::request;
        time_ = std::max(time_, sleeper_.sleep_until(due_));
        awaits_ = Awaits::nothing;
        due_ = never;
        if (monitor_.state() == State::gone) return;
        ++context_.counters.calls;
        cpu_ = nullptr;
        const Result result = carry_out();
        if (cpu_ != nullptr) time_ = cpu_->time();
        if (monitor_.state() == State::gone) return;
        reply(result);
        context_.event_loop.settle();
    }
}

void Thread::run_on(host::Cpu& cpu) {
    cpu_ = &cpu;
    last_cpu_ = &cpu;
    if (cpu.time() < time_) cpu.sleep_until(time_);
}

void Thread::note_unmapped() {
    const auto unmap = payload_as<Unmap>(request_);
    if (!unmap) return;
    if (const auto owner = process_ ? process_ : context_.processes.find(socket_.peer(), unmap->process))
        owner->note_unmapped(*unmap);
}

Result Thread::take_hello() {
    auto hello = payload_as<Hello>(request_);
    if (request_.call != Call::hello || !hello || hello->version != protocol_version) return {EPROTO};
    // ENFILE says that it is we who have no descriptor left. An attachment is then dropped.
    FileDescriptor clock = context_.clock.share();
    if (!clock) return {ENFILE};
    if (!socket_.has_attachment()) return {EPROTO};
    if (hello->host != any_host && hello->host >= context_.services.host_count()) return {ENODEV};

    const int peer = socket_.peer();
    if (!monitor_.attach(peer, hello->thread_id)) return {errno == EMFILE ? ENFILE : errno};
    process_ = context_.processes.find_or_add(peer, *hello, socket_.take_attachment());
    if (!process_) return {EAGAIN};
    process_->threads.push_back(this);
    time_ = context_.clock.published();
    break_tie();

    const Welcome welcome{.costs = costs_of(context_.services.cpu_of(hello->host == any_host ? 0 : hello->host)),
                          .process = hello->process,
                          .simulator_id = getpid(),
                          .real_clocks = context_.settings.real_clocks ? 1U : 0U,
                          .receive_delay = context_.settings.receive_delay,
                          .cycles_per_second = cycles_per_second(),
                          .cpu_scale = context_.settings.cpu_scale};
    return {.descriptor = std::move(clock), .payload = payload_of(welcome)};
}

Result Thread::carry_out() {
    switch (request_.call) {
    case Call::unmap:
    case Call::catch_up: return {};
    case Call::yield:
        context_.request_review();
        context_.event_loop.settle();
        return {};
    case Call::sleep: {
        const auto sleep = payload_as<Sleep>(request_);
        if (sleep) await(Awaits::time, within_reach(sleep->until, time_));
        return {sleep ? 0 : EINVAL};
    }
    case Call::block: {
        const auto sleep = payload_as<Sleep>(request_);
        if (!sleep) return {EINVAL};
        monitor_.note_signal(true);
        context_.event_loop.settle_soon();
        await(Awaits::descriptors, sleep->until == never ? never : within_reach(sleep->until, time_));
        if (interrupted_) break_tie();
        return {};
    }
    case Call::sample: return judge_sample();
    case Call::timer: {
        const auto setting = payload_as<TimerSetting>(request_);
        return setting ? context_.timers.set(*process_, time_, *setting, socket_.take_attachment()) : Result{EINVAL};
    }
    case Call::idle: {
        const auto idle = payload_as<Idle>(request_);
        return idle ? await_write(*idle) : Result{EINVAL};
    }
    case Call::spin: {
        const auto spin = payload_as<Spin>(request_);
        if (!spin || spin->count > spin->addresses.size()) return {EINVAL};
        await_spin(*spin);
        return {};
    }
    case Call::alarm: {
        const auto alarm = payload_as<Alarm>(request_);
        return alarm ? Result{.payload = payload_of(process_->set_alarm(time_, *alarm))} : Result{EINVAL};
    }
    default:
        return context_.services.carry_out(*this, request_.call, request_.file,
                                           {request_.payload.data(), request_.size});
    }
}

/// Real I/O wakes threads on many hosts at one instant, in an order that depends on the machine. A picosecond for each
/// host puts them in order.
void Thread::break_tie() {
    if (process_->host() != any_host) time_ += Duration{process_->host()};
}

void Thread::await(Awaits what, Time until) {
    if (interrupted_) return;
    awaits_ = what;
    awaited_ = until;
    time_ = std::max(time_, sleeper_.sleep_until(until));
    awaits_ = Awaits::nothing;
}

Result Thread::await_write(const Idle& idle) {
    sole_cq_ = idle.sole_cq;
    Result result;
    if (idle.store.size != 0)
        result = context_.services.carry_out(*this, Call::store, request_.file, bytes_of(idle.store));
    cpu_ = nullptr;
    const Time earliest = within_reach(idle.earliest, time_);
    if (earliest > time_) await(Awaits::time, earliest);

    const Time until = within_reach(idle.until, time_);
    if (idle.overdue != 0) context_.event_loop.hurry_to(until);
    const bool wakes_on_data = idle.rounds < rounds_woken_by_data && idle.overdue == 0;
    const Time last_write =
        std::max(process_->last_write(Use::completions), wakes_on_data ? process_->last_write(Use::data) : Time::min());
    if (last_write >= idle.since) {
        time_ = std::max(time_, last_write);
    } else if (until > time_) {
        await(wakes_on_data ? Awaits::any_write : Awaits::completions, until);
    }
    return result;
}

void Thread::await_spin(const Spin& spin) {
    ++context_.counters.spins;
    spin_ = spin;
    // Nothing tells of another process's writes, or of a real device's.
    const Duration pause = context_.settings.receive_delay > 0ns ? spin_pause : shared_memory_pause;
    if (has_spin_ended()) return;
    ++process_->spinning_threads;
    await(Awaits::spin, within_reach(time_ + pause, time_));
    --process_->spinning_threads;
}

/// The thread spins if it does nothing with registered memory but read a few places again and again.
Result Thread::judge_sample() {
    monitor_.patience().note_loop(static_cast<LoopKind>(request_.file));
    spin_ = {};
    bool is_at_work = false;
    for (std::size_t at = 0; at + sizeof(std::uint64_t) <= request_.size; at += sizeof(std::uint64_t)) {
        const auto entry = load<std::uint64_t>(&request_.payload[at]);
        const std::uint64_t address = entry & ~read_repeatedly;
        if (entry != address) monitor_.patience().note_repeated_read(address);
        if (is_at_work || !process_->is_pinned(address)) continue;
        is_at_work = entry == address || spin_.count == spin_.addresses.size();
        if (!is_at_work) spin_.addresses[spin_.count++] = address;
    }
    if (is_at_work) spin_ = {};
    if (spin_.count != 0) ++context_.counters.spins;
    return {.value = spin_.addresses[0]};
}

bool Thread::has_spin_ended() const {
    for (std::size_t i = 0; i < spin_.count; ++i) {
        std::uint64_t value = 0;
        process_->copy_from(spin_.addresses[i], writable_bytes_of(value));
        if (value != spin_.values[i]) return true;
    }
    return false;
}

void Thread::wake_spinning_siblings() const {
    if (process_->spinning_threads == 0) return;
    for (Thread* sibling : process_->threads) {
        if (sibling->awaits_ == Awaits::spin && sibling->has_spin_ended()) sibling->wake();
    }
}

void Thread::wake(Time at) {
    if (awaits_ != Awaits::nothing && awaits_ != Awaits::request) sleeper_.wake_at(at);
}

void Thread::resume() {
    if (request_.call != Call::sample) return monitor_.restart();
    monitor_.set_state(spin_.count != 0 ? State::spinning : State::running);
}

void Thread::reply(const Result& result) {
    if (process_) resume();
    context_.clock.publish();

    ReplyHeader header{result.error, static_cast<std::uint32_t>(result.payload.size()), time_, result.value};
    if (process_) header.last_completion = process_->last_write(Use::completions);
    context_.lookout.note_turn(socket_.mailbox());
    socket_.send(header, result);
}

void Thread::note_write(std::uint64_t address, std::uint64_t length, Use use, std::uint64_t cq, Time at) {
    const auto hits_spin = [&] {
        constexpr std::uint64_t widest_load = 64;
        return std::any_of(spin_.addresses.begin(), spin_.addresses.begin() + spin_.count,
                           [&](std::uint64_t read) { return read < address + length && address < read + widest_load; });
    };
    const bool is_completion = use == Use::completions && (cq == 0 || sole_cq_ == 0 || sole_cq_ == cq);
    switch (awaits_) {
    case Awaits::completions: return is_completion ? wake(at) : void();
    case Awaits::any_write: return is_completion || use == Use::data ? wake(at) : void();
    case Awaits::spin: return hits_spin() ? wake(at) : void();
    default: break;
    }
    if (monitor_.state() == State::spinning ? hits_spin() : monitor_.state() == State::silent && use != Use::work_queue)
        hold_time();
}

PinResult Thread::pin(int device, const PinRequest& request) {
    socket_.send({pin_first, sizeof request},
                 {.descriptor = FileDescriptor(dup(device)), .payload = payload_of(request)});
    Request answer;
    const bool answered = socket_.await(answer) == ThreadSocket::Received::request && answer.call == Call::pinned;
    return (answered ? payload_as<PinResult>(answer) : std::nullopt).value_or(PinResult{EFAULT});
}

void Thread::note_signal() {
    const bool is_asleep = awaits_ == Awaits::time || awaits_ == Awaits::descriptors;
    if (!is_asleep) wake();
    if (monitor_.state() == State::spinning || monitor_.state() == State::silent) hold_time();
    monitor_.note_signal(is_asleep);
    context_.request_review();
    context_.event_loop.settle_soon();
}

void Thread::hold_time() {
    if (!monitor_.hold_again()) return;
    context_.clock.publish();
    context_.event_loop.settle_soon();
}

std::optional<Thread::RealTime> Thread::hold(RealTime real_now) {
    if (const auto limit = monitor_.hold_for_signal(real_now, interrupted_)) return limit;
    if (monitor_.state() != State::running) return std::nullopt;
    const ThreadMonitor::Finding finding = monitor_.check_running(real_now);
    if (finding == ThreadMonitor::Finding::holds_up_time) judge_silence();
    if (finding == ThreadMonitor::Finding::blocked) {
        // Its last act before it blocked may have been to wake another.
        context_.request_review();
        wake_spinning_siblings();
    }
    return monitor_.hold();
}

void Thread::judge_silence() {
    const Duration used = monitor_.cpu_used().total;
    const bool is_traced = monitor_.is_traced();
    Duration patience = context_.settings.patience.value_or(Patience::longest);
    if (!context_.settings.patience && used > (monitor_.has_been_silent() ? short_patience : Patience::brief))
        patience = monitor_.patience().limit(*process_, monitor_.cpu_used(), surroundings());
    const bool seems_to_compute = !context_.settings.patience && patience == Patience::longest;
    if (is_traced || (monitor_.has_been_silent() && !seems_to_compute)) patience = std::min(patience, short_patience);
    if (used > patience) {
        if (monitor_.fall_silent()) report_silence(patience);
        return;
    }
    if (seems_to_compute && used > Patience::brief) report_computation();
    if (!is_traced) monitor_.probe();
}

Patience::Surroundings Thread::surroundings() const {
    Time next = std::min(process_->next_alarm(), context_.timers.next_expiry(*process_));
    bool has_hidden_events = context_.timers.has_hidden_timers(*process_);
    for (const Thread* sibling : process_->threads) {
        next = std::min(next, sibling->next_move());
        has_hidden_events = has_hidden_events || sibling->monitor_.reads_device();
    }
    return {next == never ? never : next - now(), has_hidden_events};
}

Time Thread::next_move() const {
    if (monitor_.state() == State::spinning || monitor_.state() == State::silent) return now();
    if (monitor_.state() != State::calling) return never;
    switch (request_.call) {
    case Call::block: // libraries keep event loops, whose timeouts only do chores
    case Call::sample: return never;
    case Call::sleep: return awaits_ == Awaits::time ? awaited_ : now();
    case Call::spin: {
        const auto is_pinned = [this](std::uint64_t address) { return process_->is_pinned(address); };
        return std::ranges::any_of(std::span(spin_.addresses).first(spin_.count), is_pinned) ? now() : never;
    }
    default: return now();
    }
}

void Thread::report_silence(Duration patience) const {
    ++context_.counters.silences;
    if (context_.counters.silences.value() != 1 || monitor_.is_traced()) return;
    fmt::print(stderr,
               "rnicsim: warning: thread {} of process {} has made no call in {:g} s of CPU time, and is taken to be "
               "waiting in a loop, so times now depend on the machine. If it computes, raise --patience\n",
               id(), process_->id(), to_seconds(patience));
}

void Thread::report_computation() const {
    if (std::exchange(context_.counters.has_noted_computation, true)) return;
    fmt::print(
        stderr,
        "rnicsim: note: thread {} of process {} has computed for {:g} s of CPU time, and the simulation waits for "
        "it. If it is in a loop that waits for the simulation, give --patience\n",
        id(), process_->id(), to_seconds(Patience::brief));
}

void Thread::review() {
    if (awaits_ == Awaits::descriptors) monitor_.note_signal(true);
    if (awaits_ == Awaits::spin && has_spin_ended()) wake();
    if (process_) monitor_.review();
}

std::string_view Thread::activity() const {
    if (awaits_ == Awaits::completions || awaits_ == Awaits::any_write) return "polls for completions";
    if (awaits_ == Awaits::spin || monitor_.state() == State::spinning) return "spins on memory";
    if (awaits_ == Awaits::time) return request_.call == Call::idle ? "polls for completions" : "sleeps";
    if (monitor_.state() == State::blocked || awaits_ == Awaits::descriptors) return "is blocked in a system call";
    return monitor_.state() == State::calling ? "is in a verbs call" : "computes";
}

bool Thread::is_at_rest() const {
    const char state = monitor_.kernel_state();
    if (state == 'T' || state == 't') return false;
    if (monitor_.state() == State::calling)
        return request_.call == Call::idle || awaits_ == Awaits::time || awaits_ == Awaits::descriptors ||
               awaits_ == Awaits::spin;
    return monitor_.state() == State::spinning || state == 'S';
}

std::string Thread::describe() const {
    const std::string place = process_->host() != any_host ? fmt::format(" on host{}", process_->host()) : "";
    return fmt::format("process {}{}: thread {} {}", process_->id(), place, monitor_.thread_id(), activity());
}

} // namespace rnicsim::exec
