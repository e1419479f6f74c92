#include <rnicsim/net/link.hpp>

#include <algorithm>

namespace rnicsim::net {
namespace {

constexpr auto fault_probe_names =
    std::to_array<std::string_view>({"none", "DROP", "DUPLICATE", "REORDER", "CORRUPT", "DELAY"});

} // namespace

void LinkParameters::declare(ParameterList& list) {
    list.add("delay", delay, {0ns, 1s}, "Propagation delay; about 5 ns a metre");
    list.add("loss", loss, {0, 1}, "Chance that a frame is lost");
    list.add("duplication", duplication, {0, 1}, "Chance that a frame arrives twice");
    list.add("reordering", reordering, {0, 1}, "Chance that a frame is late and is overtaken");
    list.add("corruption", corruption, {0, 1}, "Chance that one bit of a frame is flipped");
    list.add("reorder_delay", reorder_delay, {0ns, 1s}, "How late a reordered frame is");
}

Lane::Lane(const sc_core::sc_module_name& name, const LinkParameters& parameters)
    : Module(name), in("in", [this](Payload& payload, Time at, Timing timing) { enter(payload, at, timing); }),
      out("out", [](Payload& payload, Time) { payload.release(); }), delay_(parameters.delay),
      faults_(settings().seed, this->name()),
      in_flight_(StageOrder{1}, [this](Buffer& frame) { deliver(std::move(frame), now(), settings().timing); }),
      fault_probe_(*this, "fault", 3, fault_probe_names), faults_injected_{
                                                              Counter{*this, "dropped"}, Counter{*this, "duplicated"},
                                                              Counter{*this, "reordered"}, Counter{*this, "corrupted"},
                                                              Counter{*this, "delayed"}} {
    in.fusable = out.fusable = true;
    const auto at_random = [&](FaultAction action, double probability) {
        if (probability == 0) return;
        add_fault({.action = action, .lateness = parameters.reorder_delay, .probability = probability});
    };
    at_random(FaultAction::drop, parameters.loss);
    at_random(FaultAction::duplicate, parameters.duplication);
    at_random(FaultAction::reorder, parameters.reordering);
    at_random(FaultAction::corrupt, parameters.corruption);
}

void Lane::add_fault(const FaultRule& rule) {
    faults_.add(rule);
    may_reorder_ |= rule.action == FaultAction::reorder;
    keeps_pace_ &= rule.action == FaultAction::drop || rule.action == FaultAction::corrupt;
}

void Lane::add_outage(Time down, Time up) {
    outages_.push_back({down, up});
    state_changes_.wake_at(down);
}

bool Lane::down_between(Time first, Time last) const {
    return std::ranges::any_of(outages_,
                               [=](const Outage& outage) { return outage.down <= last && first < outage.up; });
}

void Lane::signal_state() {
    for (const Outage& outage : outages_) {
        if (outage.down > now()) state_changes_.wake_at(outage.down);
        if (outage.up > now()) state_changes_.wake_at(outage.up);
    }
    const bool up = !down_at(now());
    if (std::exchange(signalled_up_, up) != up) out.send(make_link_signal(up), now() + delay_);
}

void Lane::enter(Payload& payload, Time at, Timing timing) {
    if (refuse_unless_frame(payload)) return in.respond(payload, at);
    if (diversion) {
        diversion(keep_data(payload), at);
    } else {
        carry(keep_data(payload), at, timing);
    }
    in.relay_response(payload, at);
}

void Lane::carry(Buffer frame, Time at, Timing timing) {
    if (on_entry) on_entry(frame.bytes(), at);
    const Time arrival = std::max(at + delay_, blocked_until_);
    if (!outages_.empty() && down_at(at)) [[unlikely]] {
        ++lost_while_down_;
        frames_lost_probe_.set(++frames_lost_, at);
    } else if (const FaultRule* rule = faults_.idle() ? nullptr : faults_.judge(frame.bytes(), at)) {
        fault_probe_.pulse(raw(rule->action) + 1, at);
        if (rule->action == FaultAction::drop) frames_lost_probe_.set(++frames_lost_, at);
        apply(*rule, std::move(frame), arrival, timing);
    } else {
        forward(std::move(frame), arrival, timing);
    }
}

void Lane::apply(const FaultRule& rule, Buffer frame, Time arrival, Timing timing) {
    ++faults_injected_[raw(rule.action)];
    if (logging()) log("{}: {}", fault_action_names[raw(rule.action)], describe_frame(frame.bytes()));
    switch (rule.action) {
    case FaultAction::drop: return;
    case FaultAction::duplicate: forward(frame, arrival, timing); break;
    case FaultAction::reorder: arrival += rule.lateness; break;
    case FaultAction::corrupt:
        frame = Buffer::copy_of(frame.bytes());
        faults_.flip_a_bit(frame.bytes());
        break;
    case FaultAction::delay: blocked_until_ = arrival += rule.lateness; break;
    }
    forward(std::move(frame), arrival, timing);
}

inline void Lane::forward(Buffer frame, Time arrival, Timing timing) {
    // A receiver gets its frames in the order of their times, so none may go ahead while another could overtake it.
    if (may_reorder_) return in_flight_.push(arrival, std::move(frame));
    deliver(std::move(frame), arrival, timing);
}

inline void Lane::deliver(Buffer frame, Time at, Timing timing) {
    if (on_exit) on_exit(frame.bytes(), at);
    out.relay(make_frame(std::move(frame)), at, timing);
}

} // namespace rnicsim::net
