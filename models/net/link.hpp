#pragma once

#include <rnicsim/frames/faults.hpp>
#include <rnicsim/net/frame.hpp>
#include <rnicsim/tlm/module.hpp>
#include <rnicsim/tlm/parameters.hpp>

namespace rnicsim::net {

struct LinkParameters {
    Duration delay = 10ns;
    double loss = 0;
    double duplication = 0;
    double reordering = 0;
    double corruption = 0;
    Duration reorder_delay = 2us;

    void declare(ParameterList& list);
};

/// One direction of a link: propagation delay and faults. It has no rate, because the sending port serialises.
class Lane : public Module {
public:
    TargetSocket in;
    InitiatorSocket out;

    /// Sees a frame, perhaps ahead of its time and so out of order.
    using Tap = std::function<void(ConstBytes frame, Time at)>;
    Tap on_entry; ///< as sent
    Tap on_exit;  ///< as delivered
    /// Takes the frames of `in`, when the sender has another clock than the lane. It must have them carried in time.
    std::function<void(Buffer frame, Time at)> diversion;

    Lane(const sc_core::sc_module_name& name, const LinkParameters& parameters);

    /// Takes a frame as `in` does. `at` may have passed, by no more than the delay; if it keeps_pace(), by as much more
    /// as the receiver takes to act.
    void carry(Buffer frame, Time at, Timing timing);
    Duration delay() const { return delay_; }
    /// Whether no fault makes frames arrive at other intervals than they were sent at.
    bool keeps_pace() const { return keeps_pace_; }

    void add_fault(const FaultRule& rule);
    bool fault_has_hit(std::size_t id) const { return faults_.has_hit(id); }
    /// Loses the frames that enter in [down, up), and tells the receiver of both moments. `up` may be `never`.
    void add_outage(Time down, Time up);
    bool down_at(Time time) const { return down_between(time, time); }
    bool down_between(Time first, Time last) const;

private:
    struct Outage {
        Time down;
        Time up;
    };

    void enter(Payload& payload, Time at, Timing timing);
    [[gnu::cold]] void apply(const FaultRule& rule, Buffer frame, Time arrival, Timing timing);
    void forward(Buffer frame, Time arrival, Timing timing);
    void deliver(Buffer frame, Time at, Timing timing);
    void signal_state();

    const Duration delay_;
    FaultInjector faults_;
    std::vector<Outage> outages_;
    Time blocked_until_{}; ///< by a delayed frame
    bool may_reorder_ = false;
    bool keeps_pace_ = true;
    bool signalled_up_ = true;
    TimedQueue<Buffer> in_flight_;
    Timer state_changes_{[this] { signal_state(); }};

    Probe fault_probe_;
    std::array<Counter, fault_action_names.size()> faults_injected_;
    Counter lost_while_down_{*this, "lost_while_down"};
    std::uint32_t frames_lost_ = 0;
    Probe frames_lost_probe_{*this, "frames_lost", 32};
};

/// A full-duplex cable between two ports, `a` and `b`.
class Link : public Module {
public:
    using Parameters = LinkParameters;

    Lane a_to_b;
    Lane b_to_a;

    Link(const sc_core::sc_module_name& name, const Parameters& both_ways) : Link(name, both_ways, both_ways) {}
    Link(const sc_core::sc_module_name& name, const Parameters& from_a, const Parameters& from_b)
        : Module(name), a_to_b("a_to_b", from_a), b_to_a("b_to_a", from_b) {}

    /// Each end is anything with the sockets `wire_out` and `wire_in`.
    template <typename A, typename B>
    void connect(A& a, B& b) {
        a.wire_out.bind(a_to_b.in);
        a_to_b.out.bind(b.wire_in);
        b.wire_out.bind(b_to_a.in);
        b_to_a.out.bind(a.wire_in);
    }

    void add_outage(Time down, Time up) {
        a_to_b.add_outage(down, up);
        b_to_a.add_outage(down, up);
    }
};

} // namespace rnicsim::net
