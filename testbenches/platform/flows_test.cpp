#include <rnicsim/platform/flows.hpp>
#include <support/bench.hpp>

namespace rnicsim {
namespace {

using bench::error_of;
using testing::HasSubstr;

std::vector<Flow> flows_in(std::string_view text) { return read_flow_file(bench::ScratchFile(text).path, {}, 4); }

TEST(FlowFiles, ReadAlikeHoweverTheyWereSaved) {
    const std::vector<Flow> expected{{.source = 1, .destination = 0, .bytes = 4096, .start = 1500ns},
                                     {.source = 2, .destination = 3, .bytes = MiB, .connection = 1}};
    for (const char* text : {
             "source,destination,size,start\n1,0,4KiB,1.5us\n2,3,1MiB,0\n",
             "\ufeffFlows from A to B\r\n\r\nSrc;Dst;Size (KiB);Start "
             "[µs];;\r\nhost1;host0;4;1,5;;\r\n;;;\r\n2;3;1024;\r\n",
             "# format 1\nstart_time_ns\tbytes\tto\tfrom\n1500\t4096\t0\t1\n# a comment\n0\t\"1,048,576\"\t3\t2",
             "# src dst size start_s\n1  0  4k  1.5e-6\n2  3  1M  0\n",
             ",\"source\", \"destination\",size,start,note\n0,1.0,0.0,4096.0,1500 ns,\"a, \"\"b\"\"\nc\"\n1,2,3,1 MB,0 "
             "s,\n",
         }) {
        EXPECT_EQ(flows_in(text), expected) << text;
    }
}

TEST(FlowFiles, AMistakeGetsItsLineAndCause) {
    const auto error = [](const char* text) { return error_of([text] { flows_in(text); }); };
    EXPECT_THAT(error("1,0,4096\n"), HasSubstr(":1: no header"));
    EXPECT_THAT(error("src,dst,size\n\n1,4,1\n"), HasSubstr(":3: column 'dst': there is no host 4"));
    EXPECT_THAT(error("src,dst,size\n1,0,4,096\n"), HasSubstr(":2: the row has 4 fields"));
    EXPECT_THAT(error("src,dst,size\n1,0\n"), HasSubstr("missing"));
    EXPECT_THAT(error("src,dst\n1,0\n#REF!,0\n"), HasSubstr(":3: column 'src'"));
    EXPECT_THAT(error("src,dst,start\n1,0,5\n"), HasSubstr("needs a unit"));
    EXPECT_THAT(error("src,dst,size,bytes\n"), HasSubstr("means the same"));
    EXPECT_THAT(error("# format 2\nsrc,dst\n1,0\n"), HasSubstr("reads format 1"));
}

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
    const std::vector<FlowResult> results{{0us, 1us, 1000}, {0us, 2us, 0}};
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
