#pragma once

#include <rnicsim/roce/transport.hpp>

namespace rnicsim::roce {

/// Sets the sending rate of one connected QP. An algorithm NAME is the file congestion/NAME.cpp, which defines
/// `std::unique_ptr<CongestionControl> make_NAME(const Transport::Settings&)`; the settings outlive the object.
/// It has no timers: it catches up with the time that it is given, which may step back a little.
class CongestionControl {
public:
    virtual ~CongestionControl() = default;

    /// A packet of `bytes` goes out. Returns the rate at which to space it from the next.
    virtual BitRate on_send(Time now, std::size_t bytes) = 0;
    /// A congestion notification packet arrived.
    virtual void on_notification(Time /*now*/) {}
    /// A packet that was sent only once has been acknowledged. One packet is timed per round trip.
    virtual void on_round_trip(Time /*now*/, Duration /*round_trip*/) {}
    /// A NAK or a time-out makes the QP send packets again.
    virtual void on_loss(Time /*now*/) {}
};

using CongestionControlFactory = std::unique_ptr<CongestionControl> (*)(const Transport::Settings&);

/// Null for "none". Throws std::invalid_argument for an unknown name.
CongestionControlFactory find_congestion_control(std::string_view name);

} // namespace rnicsim::roce
