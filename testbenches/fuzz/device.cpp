/// A hostile driver, on each host interface: MMIO, with the contents of host memory.
#include "hostile_driver.hpp"
#include "rig.hpp"
#include "target.hpp"

#include <sys/mman.h>

using namespace rnicsim;
using namespace rnicsim::fuzz;

namespace {

class DeviceRig : public Rig {
public:
    DeviceRig() : Rig(Timing::at, interfaces::interface_names()) {}

    void run(Input input) {
        simulate([&] {
            Node& node = nodes[input.byte() % nodes.size()];
            // The driver's allocator counts on free memory being zero.
            for (const auto& [offset, bytes] : node.host.memory.ram().blocks())
                madvise(bytes.data(), bytes.size(), MADV_DONTNEED);

            HostileDriver driver(node.machine(), node.address().ipv4);
            for (int steps = 0; steps < 64 && !input.empty(); ++steps) driver.step(input);
            node.machine().sleep_until(node.machine().now() + 10us);
            check(driver.restart(), "a function-level reset has not brought the adapter back");
            check_that_nothing_is_left();
        });
    }
};

} // namespace

std::vector<Seed> fuzz_seeds() {
    std::vector<Seed> seeds;
    for (std::size_t interface = 0; interface < interfaces::interface_names().size(); ++interface) {
        for (const std::vector<Seed>& steps : HostileDriver::examples()) {
            Seed& seed = seeds.emplace_back(1, interface);
            for (const Seed& step : steps) seed.insert(seed.end(), step.begin(), step.end());
        }
    }
    return seeds;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    static auto* const rig = new DeviceRig;
    rig->run(Input({data, size}));
    return 0;
}
