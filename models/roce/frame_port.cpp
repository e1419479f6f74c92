#include <rnicsim/roce/frame_port.hpp>

#include <rnicsim/roce/port_context.hpp>

namespace rnicsim::roce {

void FramePort::set_controls(const PortControls& controls) {
    const bool was_active = port_.is_active();
    controls_ = controls;
    port_.carries_roce = controls.enabled && controls.roce_enabled;
    port_.report_state(was_active);
}

void FramePort::set_priority(QpHandle qp, std::uint8_t priority) {
    if (port_.qps.find(qp) != nullptr) port_.ready.set_priority(qp, priority);
}

const Counters& FramePort::port_counters() const { return port_.counters; }

// A frame above the MTU is no driver's mistake: it may have been queued before the MTU fell.
bool FramePort::pass(ConstBytes frame, FrameCounters::Direction& counters) const {
    if (!controls_.enabled || frame.size() > controls_.longest_frame) {
        ++(controls_.enabled ? counters.too_long : counters.port_disabled);
        return false;
    }
    counters.kind_of(frame).count(frame);
    return true;
}

bool FramePort::pass_sent(ConstBytes frame) { return pass(frame, counters_.sent); }

bool FramePort::pass_received(ConstBytes frame) { return pass(frame, counters_.received); }

void FramePort::count_miss(QpHandle qp) {
    if (controls_.steering == nullptr) return;
    ++counters_.missed;
    controls_.steering->count_miss(qp);
}

} // namespace rnicsim::roce
