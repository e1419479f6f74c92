#include <rnicsim/exec/processes/address_ranges.hpp>
#include <rnicsim/support/random.hpp>

#include <gtest/gtest.h>

#include <algorithm>
#include <array>

namespace rnicsim::exec {
namespace {

TEST(AddressRanges, AgreeWithAFlagForEachAddress) {
    Random random(1, "ranges");
    AddressRanges ranges;
    std::array<bool, 64> flags{};
    for (int round = 0; round < 20'000; ++round) {
        const std::uint64_t start = random.below(48);
        const std::uint64_t end = start + random.below(16);
        ASSERT_EQ(ranges.overlaps(start, end), std::count(&flags[start], &flags[end], true) != 0) << round;
        const bool adds = random.below(3) == 0;
        adds ? ranges.add(start, end) : ranges.remove(start, end);
        std::fill(&flags[start], &flags[end], adds);
    }
}

} // namespace
} // namespace rnicsim::exec
