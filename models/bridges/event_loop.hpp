#pragma once

#include <rnicsim/support/file_descriptor.hpp>
#include <rnicsim/tlm/module.hpp>

#include <map>
#include <optional>

namespace rnicsim::bridges {

using RealClock = std::chrono::steady_clock;

/// The one place where other processes join the simulation, and which decides when time may advance:
/// - not while a Party holds it;
/// - across a long gap with nothing to simulate, no faster than real time, so that a timeout gives other processes
///   as long as it would on hardware;
/// - with nothing left to simulate, not until a watched descriptor is ready. So the run lasts until stop().
///
/// It waits in the simulator's own thread, so a request costs no further switch of threads.
class EventLoop : public Module {
public:
    class Party {
    public:
        virtual ~Party() = default;
        /// If the party holds time back, the latest moment at which to ask again.
        virtual std::optional<RealClock::time_point> hold() = 0;
    };

    explicit EventLoop(const sc_core::sc_module_name& name);

    void add(Party& party) { parties_.push_back(&party); }
    void remove(Party& party) { std::erase(parties_, &party); }

    /// `ready` is called while the descriptor is readable or hung up. It may set timers and start threads, but
    /// neither wait() nor settle().
    void watch(int descriptor, std::function<void()> ready);
    void unwatch(int descriptor);

    /// Serves the descriptors until no party holds time. Call it after giving another process something to do.
    void settle();
    /// The same, once the running stage has finished.
    void settle_soon() { turn_.wake_now(); }

    /// While settling: whether anything is waiting for time to advance.
    static bool time_is_wanted();

    /// The time up to `instant` has been spent by another process already, and need not be paced.
    void hurry_to(Time instant) { unpaced_until_ = std::max(unpaced_until_, instant); }

    /// For a watcher: when its input takes effect. The real time spent waiting for it counts as simulated time, up to
    /// the next thing due. So an idle simulation keeps step with real time, and a slow one skips no timeout.
    Time arrival();

    /// Makes sc_start() return.
    void stop();
    /// Before the run: no other process will take part after all, so time runs freely.
    void leave() { stopped_ = true; }
    bool stopped() const { return stopped_; }

private:
    void start_of_simulation() override { settle_soon(); }
    void take_turn();
    void wait_for_parties();
    std::optional<RealClock::time_point> paced_until(Time due);
    bool serve(RealClock::time_point limit);

    FileDescriptor epoll_;
    std::map<int, std::function<void()>> watchers_;
    std::vector<Party*> parties_;
    Timer turn_{[this] { take_turn(); }};
    Time unpaced_until_{};
    std::map<Time, RealClock::time_point> paced_gaps_; ///< by their ends
    std::optional<RealClock::time_point> idle_since_;
    bool stopped_ = false;
};

} // namespace rnicsim::bridges
