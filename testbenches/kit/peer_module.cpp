#include <rnicsim/kit/peer_module.hpp>

#include <rnicsim/support/input_error.hpp>

namespace rnicsim::kit {

PeerModule::PeerModule(const sc_core::sc_module_name& name, std::string_view settings, BitRate rate)
    : EthernetPort(name, {rate}), peer_(golden::Settings::parse(settings)) {
    if (peer_.settings().framing != golden::Framing::ethernet)
        throw InputError("framing: a wire carries whole Ethernet frames");
    if (rate.bits_per_second <= 0) throw InputError("the peer's rate must be above 0");
}

golden::Peer& PeerModule::peer() {
    peer_.step(std::max(now(), peer_.now()));
    if (sc_core::sc_is_running()) server_.wake_now();
    return peer_;
}

// One frame at a time, so that the peer's timers start when it leaves.
void PeerModule::serve() {
    peer_.step(std::max(now(), peer_.now()));
    if (now() < busy_until_) return server_.wake_at(busy_until_);
    bool is_last = false;
    const ConstBytes frame = peer_.take(net::longest_frame, is_last);
    if (frame.empty()) return server_.wake_at(peer_.next_event());
    busy_until_ = never;
    transmit({Buffer::copy_of(frame), now()}, net::priority_of(frame));
    note_frame();
}

void PeerModule::frame_committed(Frame& /*frame*/, unsigned /*priority*/, Time end) {
    server_.wake_at(busy_until_ = end);
}

void PeerModule::note_frame() {
    if (suite_waits_) suite_.wake_at(now());
}

conformance::Suite PeerModule::run_suite(conformance::Design& design, std::string_view offer) {
    conformance::Suite suite(peer(), offer);
    suite.run(design, [this](Time deadline) {
        peer();
        suite_waits_ = true;
        const Time woken = suite_.sleep_until(std::max(deadline, now()));
        suite_waits_ = false;
        peer_.step(std::max(woken, peer_.now()));
    });
    return suite;
}

} // namespace rnicsim::kit
