#include <rnicsim/driver/perf/perf_side.hpp>

namespace rnicsim::driver {

void PerfSide::barrier() const {
    // Long enough for descriptors that were just posted to be fetched, as a message over TCP would be.
    constexpr Duration side_channel_delay = 30us;
    machine.synchronize();
    ++own.barriers;
    own.barrier_at = machine.now();
    if (peer.machine != nullptr) peer.machine->wake();
    machine.spin_until([this] { return peer.barriers >= own.barriers; });
    machine.sleep_until(std::max(machine.now(), peer.barriers == own.barriers ? peer.barrier_at : Time{}) +
                        side_channel_delay);
}

} // namespace rnicsim::driver
