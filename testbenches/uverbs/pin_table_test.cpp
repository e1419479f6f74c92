#include <rnicsim/exec/processes/pin_table.hpp>
#include <rnicsim/support/random.hpp>

#include <gtest/gtest.h>

#include <bitset>
#include <vector>

namespace rnicsim::exec {
namespace {

TEST(PinTable, EachPinReachesExactlyThePagesThatItHasNotLost) {
    constexpr std::uint64_t unit = 300'000; // so that pins span huge pages, and begin inside them
    struct Known {
        const PinTable::Entry* entry;
        std::bitset<32> lost;
    };
    Random random(1, "pins");
    PinTable table;
    std::vector<Known> pins;
    int aliases = 0;
    for (std::uint64_t serial = 0; serial < 20'000; ++serial) {
        const std::uint64_t first = random.below(24);
        const std::uint64_t end = first + 1 + random.below(8);
        if (random.below(4) == 0) {
            table.note_unmapped(first * unit, end * unit, serial);
            for (Known& pin : pins) {
                for (std::uint64_t at = first; at < end; ++at) pin.lost.set(at);
            }
        } else if (const std::uint64_t chosen = random.below(12); chosen < pins.size()) {
            table.remove(*pins[chosen].entry);
            pins.erase(pins.begin() + static_cast<std::ptrdiff_t>(chosen));
        } else {
            pins.push_back({table.add({first * unit, end * unit, Use::data, 0, serial})});
            aliases += pins.back().entry->shift != 0 ? 1 : 0;
        }
        for (const auto& [entry, lost] : pins) {
            for (std::uint64_t address = entry->start; address < entry->end; address += unit) {
                ASSERT_EQ(table.reach(address + entry->shift, unit),
                          lost[address / unit] ? std::nullopt : std::optional{address})
                    << serial;
            }
        }
    }
    EXPECT_GT(aliases, 1000);
    for (const Known& pin : pins) table.remove(*pin.entry);
    EXPECT_EQ(table.add({0, 32 * unit})->shift, 0);
}

TEST(PinTable, ALateNoticeSparesWhatWasPinnedMeanwhile) {
    PinTable table;
    table.add({0x1000, 0x3000, Use::data, 0, 0});
    const PinTable::Entry* meanwhile = table.add({0x2000, 0x3000, Use::data, 0, 1});
    table.note_unmapped(0x1000, 0x3000, 1);
    EXPECT_EQ(table.reach(0x1000, 8), std::nullopt);
    EXPECT_EQ(table.reach(0x2000 + meanwhile->shift, 8), 0x2000);
}

TEST(PinTable, RefusesAnAliasForWhichThereIsNoRoom) {
    constexpr std::uint64_t half = address_space_bytes / 2;
    PinTable table;
    table.add({0, half});
    table.note_unmapped(0, half, 1);
    const PinTable::Entry* first = table.add({0, half});
    ASSERT_NE(first, nullptr);
    EXPECT_EQ(table.add({0, half}), nullptr);
    table.remove(*first);
    EXPECT_NE(table.add({0, half}), nullptr);
}

} // namespace
} // namespace rnicsim::exec
