#include <support/bench.hpp>

#include <rnicsim/platform/nic.hpp>

namespace rnicsim {
namespace {

TEST(Nic, RefusesWhatIsNotAnAdaptersOwnToSet) {
    const auto refusal = [](const std::string& path, const std::string& value) {
        return bench::error_of([&] { const Nic nic("second", {.settings = {{path, value}}}); });
    };
    const Nic first("first", {.settings = {{"simulation.timing", "lt"}}});
    EXPECT_THAT(refusal("simulation.timing", "at"), testing::HasSubstr("all adapters of a process share"));
    EXPECT_THAT(refusal("link.loss", "0.5"), testing::HasSubstr("no parameter of the adapter"));
    EXPECT_THAT(refusal("adapter.mac.rat", "25G"), testing::HasSubstr("adapter.mac.rate"));
}

} // namespace
} // namespace rnicsim
