/// The time model. Each thread of a program has a proxy, a SystemC thread that carries out its requests when their
/// time has come. Between a reply and the next request the thread holds time still, unless it is found blocked in
/// the real kernel, spinning on memory, or silent for too long.
#pragma once

#include <rnicsim/bridges/event_loop.hpp>
#include <rnicsim/exec/process.hpp>
#include <rnicsim/host/cpu.hpp>

#include <list>

namespace rnicsim::exec {

/// The furthest that a request may look ahead. A Duration holds 106 days.
inline constexpr Duration longest_delay = 32 * 24h;

/// What a request comes to.
struct Result {
    int error = 0; ///< an errno
    std::uint64_t value = 0;
    FileDescriptor descriptor;
    std::vector<std::uint8_t> payload;
};

template <typename T>
std::vector<std::uint8_t> payload_of(const T& object) {
    return {bytes_of(object).begin(), bytes_of(object).end()};
}

class Threads;

class Thread {
public:
    Thread(Threads& threads, FileDescriptor socket);
    ~Thread();

    Process& process() const { return *process_; }

    /// The proxy's time, and the CPU of `host` brought up to it.
    Time time() const { return time_; }
    void run_on(host::Cpu& cpu);

    void note_write(std::uint64_t address, std::uint64_t length, Use use, Time at);
    void note_signal();
    /// What it is doing or waiting for, to follow "it".
    std::string_view activity() const;

private:
    friend class Threads;
    using RealTime = bridges::RealClock::time_point;

    enum class State : std::uint8_t {
        running,  ///< its own code, while time stands still
        calling,  ///< the proxy has its request
        blocked,  ///< in the real kernel
        spinning, ///< on the memory in `spin_`
        silent,   ///< computing, or spinning in a way that we cannot follow
        gone,
    };
    enum class Awaits : std::uint8_t { nothing, request, time, completions, any_write, spin };

    using SpinValues = std::array<std::uint64_t, Spin{}.addresses.size()>;

    struct KernelView {
        char state = 'X';
        std::chrono::milliseconds cpu_time{};
    };

    // The proxy.
    void serve();
    Result carry_out();
    Result greet();
    void await(Awaits what, Time until);
    Result await_news(const Idle& idle);
    void await_spin(const Spin& spin);
    void reply(const Result& result);
    void resume();

    void receive();
    void hang_up();
    void call_proxy(Time due);
    void wake(Time at = now());
    SpinValues read_spin_values() const;
    /// This thread may have released a lock, or set a flag, on which another spins.
    void wake_spinning_siblings() const;

    // Watching the real thread.
    KernelView ask_kernel() const;
    bool is_traced() const;
    void begin_watching();
    void hold_time();
    void look();
    void review();
    std::optional<RealTime> hold(RealTime real_now);

    Threads& threads_;
    FileDescriptor socket_;
    FileDescriptor status_; ///< its /proc/.../stat
    FileDescriptor attached_;
    std::shared_ptr<Process> process_;
    int id_ = 0;
    State state_ = State::blocked;
    Awaits awaits_ = Awaits::nothing;
    bool interrupted_ = false;
    Request request_{};
    Time due_ = never; ///< of the request
    Spin spin_;
    SpinValues spin_values_{};
    Sleeper sleeper_;
    Time time_{};
    host::Cpu* last_cpu_ = nullptr; ///< on which its posts and polls count as work
    host::Cpu* cpu_ = nullptr;

    RealTime next_look_{};
    bridges::RealClock::duration look_gap_{};
    std::optional<std::chrono::milliseconds> cpu_time_at_first_look_;
    unsigned calls_since_quiet_ = 0;
    unsigned graces_ = 0;    ///< times that it has been given a moment since it fell silent
    bool signalled_ = false; ///< in its sleep
};

/// Accepts the programs' connections and speaks for all of their threads.
class Threads : public Module, private bridges::EventLoop::Party {
public:
    /// Does what the kernel would, on the caller's proxy.
    class Services {
    public:
        virtual ~Services() = default;
        virtual std::uint32_t host_count() const = 0;
        virtual host::Cpu& cpu_of(std::uint32_t host) = 0;
        virtual Result carry_out(Thread& caller, Call call, std::uint64_t file, ConstBytes payload) = 0;
    };

    Threads(const sc_core::sc_module_name& name, bridges::EventLoop& event_loop, Services& services, bool real_clocks);
    ~Threads() override;

    void listen(FileDescriptor socket);

    /// Something has been written to a descriptor on which a thread may be blocked.
    void note_wake_up();
    /// A line for each thread.
    std::vector<std::string> describe() const;

private:
    friend class Thread;

    std::optional<bridges::RealClock::time_point> hold() override;
    void accept();
    void publish_time();
    std::shared_ptr<Process> find_process(int id, Hello& hello, FileDescriptor memory);

    bridges::EventLoop& event_loop_;
    Services& services_;
    bool real_clocks_;
    FileDescriptor listener_;
    FileDescriptor shared_file_;
    SharedPage* shared_ = nullptr;
    std::list<Thread> threads_;
    std::vector<std::weak_ptr<Process>> processes_; ///< by slot
    Time present_{};
    std::uint64_t transfers_seen_ = 0;
    bridges::RealClock::time_point next_review_{};

    Counter calls_{*this, "calls"};
    Counter probes_{*this, "probes"};
    Counter spins_{*this, "spins"};
    Counter silences_{*this, "silences"};
};

Costs costs_of(const host::Cpu& cpu);

} // namespace rnicsim::exec
