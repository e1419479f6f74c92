/// A hostile driver on mlx5's firmware interface: mailboxes, UMRs and their page lists, frames and doorbells.
#include "mlx5_driver.hpp"
#include "rig.hpp"
#include "target.hpp"

#include <sys/mman.h>

using namespace rnicsim;
using namespace rnicsim::fuzz;

namespace {

class FirmwareRig : public Rig {
public:
    FirmwareRig() : Rig(Timing::at, {"mlx5"}, {.mlx5 = {.control_plane = "firmware"}}) {}

    /// The input says, over and over, how many items to leave alone and how to spoil the next. Returns their count.
    std::size_t run(Input input) {
        std::size_t items = 0;
        simulate([&] {
            std::size_t next = input.byte();
            exercise([&](Bytes item) {
                if (items++ != next) return;
                input.spoil(item);
                next = items + input.byte();
            });
            check(exercise([](Bytes) {}), "a function-level reset has not brought the adapter back");
            check_that_nothing_is_left();
        });
        return items;
    }

private:
    bool exercise(std::function<void(Bytes)> spoil) {
        Node& node = nodes.front();
        // The driver's allocator counts on free memory being zero.
        for (const auto& [offset, bytes] : node.host.memory.ram().blocks())
            madvise(bytes.data(), bytes.size(), MADV_DONTNEED);
        Mlx5Driver driver(node.machine());
        driver.spoil = std::move(spoil);
        const bool worked = driver.exercise();
        driver.function.reset();
        node.machine().sleep_until(node.machine().now() + 10us);
        return worked;
    }
};

FirmwareRig& firmware_rig() {
    static auto* const rig = new FirmwareRig;
    return *rig;
}

} // namespace

std::vector<Seed> fuzz_seeds() {
    std::vector<Seed> seeds(firmware_rig().run(Input{}));
    for (std::size_t item = 0; item < seeds.size(); ++item)
        seeds[item] = {static_cast<std::uint8_t>(item), 8, static_cast<std::uint8_t>(item * 7), 0xff, 0};
    return seeds;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    firmware_rig().run(Input({data, size}));
    return 0;
}
