#pragma once

#include <rnicsim/host/noise.hpp>
#include <rnicsim/tlm/module.hpp>
#include <rnicsim/tlm/parameters.hpp>
#include <rnicsim/tlm/sockets.hpp>

#include <map>

namespace rnicsim::host {

/// Software's port into the platform. Any SystemC thread may call the operations; each has a core and a clock of its
/// own, which runs ahead of the simulation until the thread does something that a device can see.
class Cpu : public Module {
public:
    InitiatorSocket config;
    InitiatorSocket mmio;
    TargetSocket messages; ///< MSI-X writes
    sc_core::sc_port<sc_core::sc_signal_in_if<bool>, 1, sc_core::SC_ZERO_OR_MORE_BOUND> intx{"intx"};

    struct Parameters {
        Duration post_call = 25ns;
        Duration post_request = 15ns;
        Duration poll_call = 15ns;
        Duration poll_completion = 15ns;
        Duration clock_read = 8ns;
        Duration mmio_write = 40ns;
        bool write_combining = true;
        Duration combined_line = 20ns;
        Duration interrupt_latency = 2us;
        Duration line_transfer = 100ns;
        std::uint32_t cores = 0;
        double smt_slowdown = 1.5;
        void declare(ParameterList& list);
    };

    struct Interrupt {
        bool legacy = false; ///< INTx, which has neither address nor data
        std::uint64_t address = 0;
        std::uint32_t data = 0;
    };

    Cpu(const sc_core::sc_module_name& name, const Parameters& parameters,
        const Stalls::Parameters& interruptions = {});

    const Parameters& parameters() const { return parameters_; }

    /// Starts a thread, during elaboration or later.
    void spawn(const std::string& name, std::function<void()> software);
    /// Runs `software` in `count` threads that start now, and returns when all have. Those beyond the `cores` are the
    /// second hardware threads of the first cores. The last has most to share, and stands for all in the utilisation.
    void run_threads(std::uint32_t count, const std::function<void(std::uint32_t thread)>& software);
    /// The handler runs in a thread of its own, one interrupt at a time. Each wakes the idle threads afterwards.
    void on_interrupt(std::function<void(const Interrupt&)> handler);

    /// The calling thread's clock.
    Time time() { return clock_of(core()); }
    /// Counts as computing, and does not yield.
    void spend(Duration duration);
    /// From now on the calling thread's work takes no time, and does not count as computing.
    void stop_charging() { core().charged = false; }
    /// Counts as computing, for software that keeps a clock of its own.
    void note_work(Time from, Time until);
    /// Lets the simulation catch up with this thread: call it before touching memory that the device shares.
    void synchronize();
    void sleep_until(Time time);
    /// Sleeps until wake_idle() or the deadline; not at all if wake_idle() has been called since the last return.
    void idle(Time deadline);
    /// Like idle(), but sleeps through each wake_idle() that does not find `ready`, which must only look.
    void idle_until(const std::function<bool()>& ready);
    std::size_t idle_threads() const { return idle_cores_.size(); }
    /// Watched memory has changed, or something else that idle threads wait for.
    void wake_idle(Time at);

    /// The spin lock of a doorbell register that threads share. Waiters are served in order. A hand-over moves the
    /// lock's cache line to each core that spins on it, one after the other.
    void lock_doorbell(std::uint32_t doorbell);
    void unlock_doorbell(std::uint32_t doorbell);

    /// Software says whether, from `at` on, it has requests to post and its send queues are too short for them.
    void note_full_queues(bool full, Time at) {
        if (core().metered) queues_full_.set(full, at);
    }
    std::vector<Limit> limits() const override {
        return {{"send_queue_depth", &queues_full_},
                {"interrupt_latency", &interrupt_pending_},
                {"doorbell_lock", &first_lock_held_},
                {"cores", &slowed_by_sibling_}};
    }

    std::uint32_t read_config(std::uint64_t address, unsigned size);
    void write_config(std::uint64_t address, unsigned size, std::uint32_t value);
    void read_mmio(std::uint64_t address, Bytes data);
    /// A posted write to an uncached mapping.
    void write_mmio(std::uint64_t address, ConstBytes data);
    /// Stores to a write-combining mapping, then a fence: a write per cache line, or per 8 bytes without combining.
    void write_combined(std::uint64_t address, ConstBytes data);
    /// Returns only when the device has acted on the write, as under a hypervisor.
    void write_mmio_and_wait(std::uint64_t address, ConstBytes data);

private:
    struct Core {
        Time clock{};
        std::uint64_t number = 0;
        Sleeper sleeper;
        std::uint64_t wake_ups_seen = 0;
        const std::function<bool()>* awaited = nullptr; ///< in idle_until()
        bool idle = false;
        bool charged = true;
        bool metered = true;
        bool has_sibling = false;
    };
    struct SpinLock {
        Fifo<Core*> waiters;
        std::optional<std::uint64_t> last_holder; ///< whose cache has its line
        Time released{};
        bool held = false;
    };

    Core& core();
    Core& switch_core(const void* process);
    Time clock_of(const Core& core) const;
    /// With a second thread on the core, or with interruptions.
    void spend_disturbed(Core& self, Time start, Duration work);
    void transact(InitiatorSocket& socket, tlm::tlm_command command, std::uint64_t address, Bytes data);
    void post_write(std::uint64_t address, ConstBytes data, Duration cost);
    void finish(Payload& payload, Time at);
    void take_message(Payload& payload, Time at);
    void serve_interrupts();
    void end_of_elaboration() override;

    Parameters parameters_;
    Stalls interruptions_;
    std::map<const void*, Core> cores_;
    std::uint64_t cores_made_ = 0;
    std::vector<Core*> idle_cores_;
    const void* last_process_ = nullptr;
    Core* last_core_ = nullptr;
    Time response_time_{};
    std::uint64_t wake_ups_ = 0;
    Time last_wake_up_{};
    std::map<std::uint32_t, SpinLock> doorbell_locks_;

    std::function<void(const Interrupt&)> handler_;
    bool serving_ = false;
    Fifo<std::pair<Time, Interrupt>> interrupts_due_;
    Sleeper interrupt_waiter_;

    Resource busy_{*this, "computing"};
    Stopwatch queues_full_;
    Stopwatch interrupt_pending_;
    Stopwatch first_lock_held_; ///< or being handed over; QPs are dealt out in turn, so no register has more
    Stopwatch slowed_by_sibling_;
    Counter mmio_reads_{*this, "mmio_reads"};
    Counter mmio_writes_{*this, "mmio_writes"};
    Counter fenced_stores_{*this, "fenced_stores"};
    Counter interrupts_{*this, "interrupts"};
    Counter lock_handovers_{*this, "lock_handovers"};
    Probe store_{*this, "mmio_write", 1};
    Probe in_handler_{*this, "interrupt_handler", 1};
};

} // namespace rnicsim::host
