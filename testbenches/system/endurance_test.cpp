#include "pair.hpp"

#include <malloc.h>

// NOLINTNEXTLINE(bugprone-reserved-identifier): there if AddressSanitizer has the heap
extern "C" [[gnu::weak]] std::size_t __sanitizer_get_current_allocated_bytes();

namespace rnicsim::bench {
namespace {

using namespace driver;

std::size_t heap_in_use() {
    return __sanitizer_get_current_allocated_bytes != nullptr ? __sanitizer_get_current_allocated_bytes()
                                                              : mallinfo2().uordblks;
}

class Endurance : public Pair {
protected:
    Endurance() { time_limit = 1000s; }

    /// Makes everything, starts a WRITE that will not finish, and takes it all down under the traffic.
    static void live_one_life(Device& device, bool by_reset) {
        ProtectionDomain pd(device);
        CompletionQueue cq(device, 4);
        SharedReceiveQueue srq(pd, 4);
        const HostBuffer buffer(device.machine(), 64 * KiB);
        const MemoryRegion region(pd, buffer);
        QueuePair qp(pd, cq, cq, {.capacity = {4, 4}, .srq = &srq});
        qp.connect(qp.address(), {.mtu = 4096});
        const Sge all = region.sge(0, 64 * KiB);
        qp.post_send({.opcode = Opcode::write,
                      .sges = {&all, 1},
                      .remote_address = region.address(),
                      .remote_key = region.remote_key()});
        device.machine().sleep_until(device.machine().now() + 2us);
        if (by_reset) device.restart();
    }
};

BENCH(Endurance, CreatingDestroyingAndResettingLeaveMemoryFlat) {
    const char* wanted = std::getenv("RNICSIM_CYCLES");
    const int cycles = wanted != nullptr ? std::stoi(wanted) : 1000;
    Device device(host0.machine(), host0.driver_options());
    std::size_t heap_when_warm = 0;
    for (int cycle = 0; cycle < cycles; ++cycle) {
        if (cycle == 500) heap_when_warm = heap_in_use();
        live_one_life(device, cycle % 10 == 9);
    }
    EXPECT_LE(heap_in_use(), heap_when_warm + 8 * KiB);
}

} // namespace
} // namespace rnicsim::bench
