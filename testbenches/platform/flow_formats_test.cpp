/// Dependencies in CSV, other simulators' flow files, and size distributions.
#include <rnicsim/workloads/formats/flow_file.hpp>
#include <rnicsim/workloads/formats/size_distribution.hpp>
#include <rnicsim/workloads/rehearsal.hpp>
#include <support/bench.hpp>

namespace rnicsim {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

Workload workload_in(std::string_view text) { return parse_flow_file(text, "f", {.may_add_hosts = true}); }

void expect_refusals(std::initializer_list<std::pair<std::string, std::string_view>> cases) {
    for (const auto& each : cases)
        EXPECT_THAT(bench::error_of([&] { workload_in(each.first); }), HasSubstr(each.second)) << each.first;
}

/// The flows that are ready at first, and then those that the end of each of `ended` makes ready.
std::vector<std::vector<TaskId>> waves_of(const Workload& workload, std::initializer_list<TaskId> ended) {
    Rehearsal rehearsal(workload);
    std::vector<std::vector<TaskId>> waves{rehearsal.take_ready()};
    for (const TaskId flow : ended) {
        rehearsal.pass(flow);
        waves.push_back(rehearsal.take_ready());
    }
    return waves;
}

TEST(CsvDependencies, AreListsOfIdsInAnySpelling) {
    for (const char* text :
         {"id,src,dst,after\nc,2,0,a b\na,0,1,\nb,1,2,\n", "Flow ID;src;dst;Depends on\n3;2;0;1,2\n1;0;1;\n2;1;2;NA\n",
          "id,src,dst,after\n3,2,0,\"[1.0, 2]\"\n1,0,1,\n2,1,2,\n"}) {
        EXPECT_THAT(waves_of(workload_in(text), {1, 2}), ElementsAre(ElementsAre(1, 2), IsEmpty(), ElementsAre(0)))
            << text;
    }
}

TEST(CsvDependencies, ThatCannotBeMetAreRefusedWithTheirLine) {
    const std::string header = "id,src,dst,after\n";
    expect_refusals({{header + "x,1,0,b\na,0,1,b\nb,1,2,a\n",
                      "f:4: a cycle of dependencies: the flow 'b' from host1 to host2 "
                      "waits for itself, through the flow 'a' from host0 to host1 (line 3)"},
                     {header + "a,0,1,a\n", "f:2: a cycle"},
                     {header + "a,0,1,\nb,0,1,c\n", "f:3: the flow comes after 'c', but no flow has that id"},
                     {header + "a,0,1,\na,0,1,\n", "f:3: line 2 has the id 'a' too"},
                     {"src,dst,after\n0,1,\n1,0,0\n", "need a column 'id'"}});
}

TEST(FlowFormats, ATitleThatLooksLikeAnotherFormatLeavesACsvFileOne) {
    for (const std::string title : {"Nodes 16\n", "2024\n"})
        EXPECT_EQ(workload_in(title + "id,src,dst\n1,0,1\n1,0,1\n").flows().size(), 2);
}

TEST(HtsimMatrices, GiveNodesPicosecondsAndPrioritiesInReverse) {
    const Workload workload = workload_in("# two\nNodes 16\nConnections 3\n7->5 id 4 start 1.5e6 size 2000 prio 1\n"
                                          "0->1 size 1 start 0\n0->2 size 1 start 0 prio 9\n");
    EXPECT_EQ(workload.hosts, 16);
    EXPECT_EQ(workload.flows()[0],
              (Flow{.source = 7, .destination = 5, .bytes = 2000, .start = 1500ns, .priority = 2}));
    EXPECT_EQ(workload.flows()[1].priority, 0);
    EXPECT_EQ(workload.origin_of(0).name, "4");
}

TEST(HtsimMatrices, HaveThreeKindsOfTrigger) {
    const std::string flows = "0->1 start 0 size 1 send_done_trigger 1\n1->2 start 0 size 1 recv_done_trigger 1\n"
                              "2->3 trigger 1 size 1\n3->0 trigger 1 size 1\ntrigger id 1 ";
    const auto waves = [&](const char* type) { return waves_of(workload_in(flows + type), {0, 1}); };
    EXPECT_THAT(waves("oneshot"), ElementsAre(ElementsAre(0, 1), ElementsAre(2, 3), IsEmpty()));
    EXPECT_THAT(waves("multishot"), ElementsAre(ElementsAre(0, 1), ElementsAre(2), ElementsAre(3)));
    EXPECT_THAT(waves("barrier count 2"), ElementsAre(ElementsAre(0, 1), IsEmpty(), ElementsAre(2, 3)));
    expect_refusals({{flows + "barrier count 3", "f:5: too few flows activate trigger 1, so the flow from host2"},
                     {flows + "multishot\n0->3 trigger 1 size 1", "host0 to host3 (line 6) can never start"}});
}

TEST(HtsimMatrices, AreRefusedWithLineAndCause) {
    const std::string one = "Nodes 4\nConnections 1\n";
    expect_refusals({{one + "Failures 1\n0->1 start 0 size 1\n", "f:3: failures cannot be modelled"},
                     {one + "0->1 start 0 size 1 addon\n", "f:3: 'addon' cannot be modelled"},
                     {one + "0->4 start 0 size 1\n", "f:3: there is no node 4"},
                     {one + "0->1 start 0 size 0\n", "without end"},
                     {one + "0->1 size 1\n", "neither a start nor a trigger"},
                     {one + "0->1 start 0 size\n", "'size' lacks its value"},
                     {one + "0->1 trigger 2 size 1\n", "f:3: no line defines trigger 2"},
                     {one + "0->1 trigger 2 size 1 send_done_trigger 2\ntrigger id 2 oneshot\n", "f:3: a cycle"},
                     {one + "0->1 start 0 size 1\n0->1 start 0 size 1\n", "f:2: this line promises 1 connections"},
                     {"Nodes 50000\n", "f:1: Nodes: '50000' is above the limit of 16384"}});
}

TEST(Ns3Flows, HaveSixFieldsOrFiveAndEndAtTheirCount) {
    const Flow expected{.source = 2, .destination = 1, .bytes = 5000, .start = 2s + 1ns, .priority = 3};
    EXPECT_THAT(workload_in("1\n2 1 3 5000 2.000000001\n").flows(), ElementsAre(expected));
    const Workload workload =
        workload_in("1\n2 1 3 100 5000 2.000000001\n9 1 3 100 1 2\n\nsrc dst pg dport size start\n");
    EXPECT_THAT(workload.flows(), ElementsAre(expected));
    EXPECT_EQ(workload.hosts, 3);
    EXPECT_THAT(workload.notes, ElementsAre("f: the first line counts 1 flows, so 1 more are left out"));
    expect_refusals({{"2\n2 1 3 5000 2\n", "f:2: the first line promises 2 flows, but there are 1"},
                     {"2\n2 1 3 5000 2\n2 1 3 100 5000 2\n", "f:3: this flow has 6 fields"},
                     {"1\n2 1 8 5000 2\n", "f:2: the priority group"},
                     {"4000001\n", "above the limit of 4000000"}});
}

TEST(Ns3Flows, NameTheNodesOfAnNs3Topology) {
    constexpr std::array<std::uint32_t, 3> nodes{1, 2, 5};
    const FlowFileContext context{.hosts = 3, .host_nodes = nodes};
    const Flow flow = parse_flow_file("1\n5 1 0 1 0\n", "f", context).flows()[0];
    EXPECT_EQ(std::pair(flow.source, flow.destination), std::pair(2U, 0U));
    EXPECT_THAT(bench::error_of([&] { parse_flow_file("1\n0 1 0 1 0\n", "f", context); }),
                HasSubstr("f:2: node 0 is no host"));
}

TEST(GoalSchedules, MatchByTagAndTellRequiresFromIrequires) {
    const Workload workload = workload_in(R"(num_ranks 3 /* two
        lines */
        rank 0 {
            a: send 8b to 1 tag 1 // flow 0
            b: send 8 b to 1 tag 2
            c: send 8b to 2
            c irequires a
        }
        rank 1 {
            two: recv 8b from 0 tag 2
            recv 8b from 0 tag 1
            d: send 8b to 2
            e: send 8b to 2
            d requires two
            e requires d
        })");
    EXPECT_THAT(waves_of(workload, {0, 1, 3}),
                ElementsAre(testing::UnorderedElementsAre(0, 1, 2), IsEmpty(), ElementsAre(3), ElementsAre(4)));
    EXPECT_EQ(workload.connections(), 3);
    EXPECT_THAT(workload.notes, ElementsAre("f: 3 of the sends have no receive"));
}

TEST(GoalSchedules, GiveAMessageToTheOldestReceiveThatTakesIt) {
    MessageMatcher matcher;
    EXPECT_FALSE(matcher.post(1, {.peer = 7, .tag = 3}));
    EXPECT_FALSE(matcher.post(2, {.peer = Step::any, .tag = Step::any}));
    EXPECT_FALSE(matcher.post(3, {.peer = 7, .tag = 4}));
    EXPECT_EQ(matcher.deliver({.peer = 7, .tag = 4}), 2);
    EXPECT_EQ(matcher.deliver({.peer = 8, .tag = 4}), std::nullopt);
    EXPECT_TRUE(matcher.post(4, {.peer = Step::any, .tag = 4}));
    EXPECT_FALSE(matcher.post(5, {.peer = 8, .tag = 4}));
}

TEST(GoalSchedules, AreRefusedWithLineAndCause) {
    const auto pair = [](const std::string& first, const std::string& second) {
        return "num_ranks 2\nrank 0 {\n" + first + "}\nrank 1 {\n" + second + "}\n";
    };
    const std::string send = "send 1b to 1\n";
    expect_refusals(
        {{pair("r: recv 1b from 1\ns: " + send + "s requires r\n",
               "r: recv 1b from 0\ns: send 1b to 0\ns requires r\n"),
          "f:3: a cycle of dependencies: recv 'r' of rank 0 waits for itself, through the flow 's' from host1 to host0 "
          "(line 9)"},
         {pair(send, "r: recv 1b from 0 tag 1\n"), "f:6: recv 'r' of rank 1 can never finish: no send is left"},
         {pair(send, "recv 1b from -1\nrecv 1b from -1\n"),
          "f:5: rank 1 can never finish: it has 2 receives, but gets 1"},
         {pair("a: " + send + "a requires b\n", ""), "f:4: rank 0 has no label 'b'"},
         {pair("a: " + send + "a: " + send, ""), "f:4: line 3 has the label 'a' too"},
         {pair("send 1b to 2\n", ""), "f:3: there is no rank 2"},
         {pair("send 1b from 1\n", ""), "f:3: expected 'to', not 'from'"},
         {"num_ranks 2\nrank 0 {\n" + send, "f:3: the file ends before the '}' of rank 0"}});
}

SizeDistribution sizes_in(std::string_view text) {
    std::vector<std::string> notes;
    return SizeDistribution::parse(text, "f", notes);
}

TEST(SizeDistributions, ReadAlikeInEveryForm) {
    for (const char* text :
         {"1460 0\n2920 50\n14600 100\n", "1460\t0\n2920\t0.5\n1.46e+04\t1\n", "1 1 0\n2 1 0.5\n10 1 1\n",
          "size,cdf\n1460,0\n2920,50%\n14600,100%\n", "cdf;note;bytes\n0;a;1.460\n0,5;b;2.920\n1;c;14.600\n",
          "5475\n1460;0\n2920;0,5\n14600;1\n"}) {
        const SizeDistribution sizes = sizes_in(text);
        EXPECT_DOUBLE_EQ(sizes.mean(), 5475) << text;
        EXPECT_EQ(sizes.quantile(0.25), 2190) << text;
        EXPECT_EQ(sizes.quantile(0.75), 8760) << text;
    }
    EXPECT_EQ(sizes_in("Size (KiB), share\n4, 0.5\n1 MiB, 1\n").quantile(0.3), 4096);
}

TEST(SizeDistributions, AreRefusedWithLineAndCause) {
    const auto refusal = [](const char* text) { return bench::error_of([text] { sizes_in(text); }); };
    EXPECT_THAT(refusal("10 0.6\n20 0.4\n"), HasSubstr("f:2: the share is below"));
    EXPECT_THAT(refusal("10 0.6\n5 1\n"), HasSubstr("f:2: the size is below"));
    EXPECT_THAT(refusal("10 20\n20 90\n"), HasSubstr("f:2: the last share is 90"));
    EXPECT_THAT(refusal("1.000;0,5\n2.000;1\n"), HasSubstr("f:1: '1.000' is ambiguous"));
    EXPECT_THAT(refusal("10 2 1\n"), HasSubstr("f:1: expected a size"));
    EXPECT_THAT(refusal("2e12 1\n"), HasSubstr("above the limit"));
}

} // namespace
} // namespace rnicsim
