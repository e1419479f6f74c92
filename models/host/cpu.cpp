#include <rnicsim/host/cpu.hpp>

namespace rnicsim::host {

void Cpu::Parameters::declare(ParameterList& list) {
    const Range<Duration> cost{0ns, 100us};
    list.add("post_call", post_call, cost, "A call that posts work requests, without its doorbell");
    list.add("post_request", post_request, cost, "Writing one descriptor");
    list.add("poll_call", poll_call, {1ns, 100us}, "A call that polls a completion queue, or one look at memory");
    list.add("poll_completion", poll_completion, cost, "Taking one completion");
    list.add("clock_read", clock_read, {1ns, 100us}, "Reading the clock or the cycle counter");
    list.add("mmio_write", mmio_write, cost, "A store to the device with its fence");
    list.add("write_combining", write_combining, "Pushed descriptors leave as whole cache lines");
    list.add("combined_line", combined_line, cost, "Each further write of a pushed descriptor");
    list.add("interrupt_latency", interrupt_latency, {1ns, 100ms}, "From an interrupt message to the woken software");
    list.add("line_transfer", line_transfer, cost, "Moving a shared lock's cache line from one core to another");
    list.add("cores", cores, {0, 4096}, "Cores for perf --threads, of two threads each; 0 gives each its own");
    list.add("smt_slowdown", smt_slowdown, {1, 4}, "How many times as long work takes on a core that runs two threads");
}

Cpu::Cpu(const sc_core::sc_module_name& name, const Parameters& parameters, const Stalls::Parameters& interruptions)
    : Module(name), config("config", [this](Payload& payload, Time at) { finish(payload, at); }),
      mmio("mmio", [this](Payload& payload, Time at) { finish(payload, at); }),
      messages("messages", [this](Payload& payload, Time at, Timing) { take_message(payload, at); }),
      parameters_(parameters), interruptions_(interruptions, settings().seed, this->name()) {}

void Cpu::spawn(const std::string& name, std::function<void()> software) {
    sc_core::sc_spawn_options options;
    options.set_stack_size(512 * KiB);
    const auto run = [this, software = std::move(software)] {
        software();
        cores_.erase(sc_core::sc_get_current_process_b());
        last_process_ = nullptr;
    };
    sc_core::sc_spawn(run, sc_core::sc_gen_unique_name(name.c_str(), true), &options);
}

void Cpu::run_threads(std::uint32_t count, const std::function<void(std::uint32_t)>& software) {
    const Time start = time();
    const std::uint32_t cores = parameters_.cores != 0 ? parameters_.cores : count;
    std::uint32_t running = count;
    for (std::uint32_t thread = 0; thread < count; ++thread) {
        spawn("thread", [this, thread, count, cores, start, &software, &running] {
            core().metered = thread + 1 == count;
            core().has_sibling = thread >= cores || thread + cores < count;
            sleep_until(start);
            software(thread);
            synchronize();
            --running;
            wake_idle(time());
        });
    }
    idle_until([&running] { return running == 0; });
}

Cpu::Core& Cpu::core() {
    const void* process = sc_core::sc_curr_simcontext->get_curr_proc_info()->process_handle;
    return process == last_process_ && process != nullptr ? *last_core_ : switch_core(process);
}

[[gnu::noinline]] Cpu::Core& Cpu::switch_core(const void* process) {
    last_process_ = process;
    const auto [entry, is_new] = cores_.try_emplace(process);
    last_core_ = &entry->second;
    if (is_new) {
        last_core_->clock = now();
        last_core_->sleeper.join(interrupt_waiter_);
        last_core_->number = cores_made_++;
    }
    return *last_core_;
}

Time Cpu::clock_of(const Core& core) const {
    // In `lt` the stages may be ahead of a thread as well as behind it.
    return std::max(core.clock, loosely_timed() ? kernel_time() : now());
}

void Cpu::spend(Duration duration) {
    Core& self = core();
    if (!self.charged) return;
    const Time start = clock_of(self);
    if (self.has_sibling || interruptions_.occur()) [[unlikely]]
        return spend_disturbed(self, start, duration);
    self.clock = start + duration;
    if (self.metered) note_work(start, self.clock);
}

[[gnu::noinline]] void Cpu::spend_disturbed(Core& self, Time start, Duration work) {
    const auto slowed = self.has_sibling ? std::chrono::round<Duration>(work * parameters_.smt_slowdown) : work;
    self.clock = interruptions_.finish(start, slowed, self.number);
    if (!self.metered) return;
    note_work(start, self.clock);
    if (!self.has_sibling) return;
    slowed_by_sibling_.set(true, start + work);
    slowed_by_sibling_.set(false, start + slowed);
}

void Cpu::note_work(Time from, Time until) {
    // Each thread has a core, so what overlaps counts once.
    if (until > busy_.free_at()) busy_.occupy(from, until - std::max(from, busy_.free_at()));
}

void Cpu::synchronize() {
    Core& self = core();
    if (self.clock > (loosely_timed() ? context().scheduler.quantum_end(kernel_time()) : now())) {
        self.sleeper.sleep_until(self.clock);
    }
}

void Cpu::sleep_until(Time time) {
    Core& self = core();
    self.clock = std::max(time, clock_of(self));
    self.sleeper.sleep_until(self.clock);
}

void Cpu::idle(Time deadline) {
    Core& self = core();
    if (self.wake_ups_seen == wake_ups_) {
        self.idle = true;
        idle_cores_.push_back(&self);
        self.clock = self.sleeper.sleep_until(std::max(deadline, clock_of(self)));
        if (std::exchange(self.idle, false)) std::erase(idle_cores_, &self);
    }
    // Loosely timed writes are visible ahead of their time; whoever sees one has reached that time.
    if (self.wake_ups_seen != wake_ups_) self.clock = std::max(self.clock, last_wake_up_);
    self.wake_ups_seen = wake_ups_;
}

void Cpu::idle_until(const std::function<bool()>& ready) {
    Core& self = core();
    self.awaited = &ready;
    do {
        idle(never);
    } while (!ready());
    self.awaited = nullptr;
}

void Cpu::wake_idle(Time at) {
    ++wake_ups_;
    last_wake_up_ = std::max(last_wake_up_, at);
    std::size_t left = 0;
    for (Core* sleeping : idle_cores_) {
        if (sleeping->awaited != nullptr && !(*sleeping->awaited)()) {
            idle_cores_[left++] = sleeping;
            continue;
        }
        sleeping->idle = false;
        sleeping->sleeper.wake_at(std::max(at, sleeping->clock));
    }
    idle_cores_.resize(left);
}

void Cpu::lock_doorbell(std::uint32_t doorbell) {
    Core& self = core();
    SpinLock& lock = doorbell_locks_[doorbell];
    // Who comes first is a matter of time, so a loosely timed thread may not run ahead here either.
    sleep_until(self.clock);
    if (doorbell == 0) first_lock_held_.set(true, self.clock);
    const bool moves = lock.held || lock.last_holder.value_or(self.number) != self.number;
    if (std::exchange(lock.held, true)) {
        lock.waiters.push(&self);
        self.clock = std::max(self.clock, self.sleeper.sleep_until(never));
    } else if (moves) {
        sleep_until(std::max(self.clock, lock.released) + parameters_.line_transfer);
    }
    if (moves) ++lock_handovers_;
    lock.last_holder = self.number;
}

void Cpu::unlock_doorbell(std::uint32_t doorbell) {
    Core& self = core();
    SpinLock& lock = doorbell_locks_[doorbell];
    sleep_until(self.clock);
    lock.released = self.clock;
    lock.held = !lock.waiters.empty();
    if (doorbell == 0) first_lock_held_.set(lock.held, self.clock);
    if (!lock.held) return;
    // The line comes back for the store that frees the lock, goes to each waiter, and is won by one of them.
    const auto transfers = static_cast<std::int64_t>(lock.waiters.size()) + 2;
    lock.waiters.pop()->sleeper.wake_at(lock.released + transfers * parameters_.line_transfer);
}

void Cpu::finish(Payload& payload, Time at) {
    auto& transaction = static_cast<Transaction&>(payload);
    response_time_ = at;
    if (transaction.done) transaction.done(transaction);
    transaction.release();
}

void Cpu::transact(InitiatorSocket& socket, tlm::tlm_command command, std::uint64_t address, Bytes data) {
    synchronize();
    Core& self = core();
    Transaction& transaction = Transaction::make(command, address, data);
    transaction.non_posted = true;
    transaction.done = [this, &self](Transaction&) { self.sleeper.wake_at(response_time_); };
    socket.send(transaction, clock_of(self));
    self.clock = self.sleeper.sleep_until(never);
}

std::uint32_t Cpu::read_config(std::uint64_t address, unsigned size) {
    std::uint32_t value = 0;
    transact(config, tlm::TLM_READ_COMMAND, address, writable_bytes_of(value).first(std::min(size, 4U)));
    return value;
}

void Cpu::write_config(std::uint64_t address, unsigned size, std::uint32_t value) {
    transact(config, tlm::TLM_WRITE_COMMAND, address, writable_bytes_of(value).first(std::min(size, 4U)));
}

void Cpu::read_mmio(std::uint64_t address, Bytes data) {
    ++mmio_reads_;
    transact(mmio, tlm::TLM_READ_COMMAND, address, data);
}

void Cpu::write_mmio_and_wait(std::uint64_t address, ConstBytes data) {
    ++mmio_writes_;
    store_.pulse(1, time());
    const Buffer copy = Buffer::copy_of(data);
    transact(mmio, tlm::TLM_WRITE_COMMAND, address, copy.bytes());
}

void Cpu::post_write(std::uint64_t address, ConstBytes data, Duration cost) {
    // Software that keeps a clock of its own meets an interruption here.
    if (interruptions_.occur()) spend(0ns);
    synchronize();
    ++mmio_writes_;
    const Time at = time();
    store_.pulse(1, at);
    const Buffer copy = Buffer::copy_of(data);
    Transaction& write = Transaction::make(tlm::TLM_WRITE_COMMAND, address, copy.bytes(), copy);
    // A loosely timed thread runs ahead, and a write to a register is where it lets the device catch up.
    write.non_posted = loosely_timed();
    mmio.send(write, at);
    spend(cost);
}

void Cpu::write_mmio(std::uint64_t address, ConstBytes data) {
    ++fenced_stores_;
    post_write(address, data, parameters_.mmio_write);
}

void Cpu::write_combined(std::uint64_t address, ConstBytes data) {
    ++fenced_stores_;
    const std::uint64_t unit = parameters_.write_combining ? 64 : 8;
    while (!data.empty()) {
        const ConstBytes part = data.first(std::min<std::uint64_t>(data.size(), unit - address % unit));
        data = data.subspan(part.size());
        post_write(address, part, data.empty() ? parameters_.mmio_write : parameters_.combined_line);
        address += part.size();
    }
}

void Cpu::on_interrupt(std::function<void(const Interrupt&)> handler) {
    handler_ = std::move(handler);
    if (!std::exchange(serving_, true)) spawn("interrupts", [this] { serve_interrupts(); });
}

void Cpu::end_of_elaboration() {
    if (intx.size() == 0) return;
    sc_core::sc_spawn_options options;
    options.spawn_method();
    options.dont_initialize();
    options.set_sensitivity(&intx->posedge_event());
    const auto take_edge = [this] {
        if (!serving_) return;
        interrupts_due_.push({now() + parameters_.interrupt_latency, {.legacy = true}});
        interrupt_waiter_.wake_at(now());
    };
    sc_core::sc_spawn(take_edge, "take_intx", &options);
}

void Cpu::take_message(Payload& payload, Time at) {
    if (!payload.is_write() || payload.get_data_length() != 4) {
        return messages.respond(payload, at, tlm::TLM_COMMAND_ERROR_RESPONSE);
    }
    if (serving_) {
        const Interrupt message{.address = payload.get_address(), .data = load<std::uint32_t>(payload.get_data_ptr())};
        interrupts_due_.push({at + parameters_.interrupt_latency, message});
        interrupt_waiter_.wake_at(at);
    }
    messages.respond(payload, at, tlm::TLM_OK_RESPONSE);
}

void Cpu::serve_interrupts() {
    for (;;) {
        while (interrupts_due_.empty()) interrupt_waiter_.sleep_until(never);
        const auto [due, interrupt] = interrupts_due_.pop();
        interrupt_pending_.set(true, due - parameters_.interrupt_latency);
        sleep_until(due);
        interrupt_pending_.set(false, due);
        if (interrupt.legacy && !intx->read()) continue;
        ++interrupts_;
        const Time start = time();
        if (handler_) handler_(interrupt);
        in_handler_.pulse(1, start, std::max<Duration>(time() - start, 1ns));
        wake_idle(time());
        // INTx is a level: it interrupts again if it is still high when the handler has run.
        if (interrupt.legacy && handler_ && interrupts_due_.empty()) {
            interrupts_due_.push({time() + parameters_.interrupt_latency, interrupt});
        }
    }
}

} // namespace rnicsim::host
