#include <rnicsim/scenario/scenario.hpp>
#include <support/bench.hpp>

namespace rnicsim {
namespace {

using testing::HasSubstr;

Scenario scenario_in(std::string_view text) {
    Scenario scenario;
    scenario.load(bench::ScratchFile(text).path);
    return scenario;
}

TEST(SettingsFiles, ASizeWithThreeZerosAfterAPointIsAmbiguous) {
    EXPECT_THAT(bench::error_of([] { scenario_in("traffic.size = 64.000\n"); }), HasSubstr("write 64 or 64000"));
    EXPECT_EQ(scenario_in("traffic.size = 64.0\nlink.loss = 1.000\n").traffic.size, 64);
}

TEST(SettingsFiles, WhatPastingLeavesIsNamed) {
    EXPECT_THAT(bench::error_of([] { scenario_in("fabric.hosts\u00a0= 4\n"); }), HasSubstr("no-break space"));
    EXPECT_THAT(bench::error_of([] { scenario_in("```toml\nfabric.hosts = 4\n```\n"); }), HasSubstr("remove the ```"));
}

TEST(SettingsFiles, ACommentInAnOldEncodingDoesNoHarm) {
    EXPECT_EQ(scenario_in("# 5 \xb5s\ntraffic.depth = 3\n").traffic.depth, 3);
}

} // namespace
} // namespace rnicsim
