#pragma once

#include <rnicsim/conformance/suite.hpp>
#include <rnicsim/net/ethernet_port.hpp>

namespace rnicsim::kit {

/// The golden peer behind the TLM sockets `wire_out` and `wire_in`, in SystemC's time.
class PeerModule : public net::EthernetPort {
public:
    /// `settings` are the peer's. Throws InputError.
    explicit PeerModule(const sc_core::sc_module_name& name, std::string_view settings = {},
                        BitRate rate = gigabits_per_second(100));

    /// For one call or a few, with no wait() in between: it sets the peer's time, and will look for its frames.
    golden::Peer& peer();
    /// From a thread. Returns the suite, with its results. Throws InputError for the offer.
    conformance::Suite run_suite(conformance::Design& design, std::string_view offer);

private:
    void start_of_simulation() override { server_.wake_now(); }
    void frame_received(Buffer frame, Time at, Timing /*timing*/) override { arrivals_.push(at, std::move(frame)); }
    void frame_committed(Frame& frame, unsigned priority, Time end) override;
    void serve();
    void note_frame();

    golden::Peer peer_;
    Time busy_until_{};
    bool suite_waits_ = false;
    Sleeper suite_;
    TimedQueue<Buffer> arrivals_{[this](const Buffer& frame) {
        peer().give(frame.bytes(), true);
        note_frame();
    }};
    Timer server_{[this] { serve(); }};
};

} // namespace rnicsim::kit
