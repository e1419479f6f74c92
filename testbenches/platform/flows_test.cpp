#include <rnicsim/workloads/flows.hpp>
#include <support/bench.hpp>

namespace rnicsim {
namespace {

using testing::HasSubstr;

TEST(Patterns, APermutationGivesEachHostOnePartnerOtherThanItself) {
    const auto flows = make_flows({.pattern = "permutation"}, 50, 1);
    std::set<std::uint32_t> destinations;
    for (const Flow& flow : flows) {
        EXPECT_NE(flow.source, flow.destination);
        destinations.insert(flow.destination);
    }
    EXPECT_EQ(destinations.size(), 50);
    EXPECT_NE(flows, make_flows({.pattern = "permutation"}, 50, 2));
}

TEST(Patterns, EachStepOfARingWaitsForTheChunkThatItPassesOn) {
    const auto flows = make_flows({.pattern = "ring-all-reduce", .size = 4000}, 4, 1);
    ASSERT_EQ(flows.size(), 4 * 6);
    for (std::size_t i = 4; i < flows.size(); ++i) {
        const std::uint32_t awaited = flows[i].after.value_or(0);
        EXPECT_EQ(flows[awaited].destination, flows[i].source);
        EXPECT_EQ(awaited / 4, i / 4 - 1);
        EXPECT_EQ(flows[i].bytes, 1000);
    }
}

TEST(FlowSummary, GivesPercentilesByNearestRankAndJainsIndex) {
    const std::vector<Flow> flows(2, {.bytes = 1000});
    const std::vector<FlowResult> results{{0us, 1us, 500ns, 1000}, {0us, 1us, 2us, 0}};
    EXPECT_EQ(format_tables({summarise_flows(flows, results)}, OutputFormat::csv),
              "flows,completed,bytes,duration_us,goodput_gbps,fct_p50_us,fct_p95_us,fct_p99_us,fct_max_us,jain,"
              "jain_concurrent\n2,2,2000,2,8,1,2,2,2,0.9,0.5\n");
}

TEST(Tables, KeepTextAsTextInCsvAndJson) {
    const Table table{{{"name"}, {"value"}}, {{"=cmd(\"x\",1)", -1.5}, {"a\nb", std::nan("")}}};
    EXPECT_EQ(format_tables({table}, OutputFormat::csv), "name,value\n\"'=cmd(\"\"x\"\",1)\",-1.5\n\"a\nb\",\n");
    EXPECT_THAT(format_tables({table}, OutputFormat::json), HasSubstr(R"({"name": "a\nb", "value": null})"));
}

} // namespace
} // namespace rnicsim
