#include <rnicsim/studies/parameter_digest.hpp>
#include <rnicsim/studies/sweep_store.hpp>
#include <rnicsim/support/temporary_folder.hpp>
#include <support/bench.hpp>

#include <fmt/core.h>

#include <fstream>
#include <set>

namespace rnicsim {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class SweepBench : public testing::Test {
protected:
    SweepPlan plan_of(const bench::ScratchFile& file) {
        return {file.path, {}, [this](const std::string& name, const std::string& value) {
                    words_checked.push_back("--" + name + "=" + value);
                    return std::vector{words_checked.back()};
                }};
    }
    SweepStore store_of(const SweepPlan& plan) {
        return {plan, folder, "1", [this](std::string_view verb, std::size_t count, std::size_t total) {
                    progress.push_back(fmt::format("{} {}/{}", verb, count, total));
                }};
    }

    const TemporaryFolder scratch{"rnicsim-sweep"};
    const SweepFolder folder{scratch.path() / "points", SweepFolder::User::sweep};
    std::vector<std::string> words_checked;
    std::vector<std::string> progress;
};

TEST_F(SweepBench, EveryPassOverThePointsTellsOfItsProgress) {
    const SweepPlan plan = plan_of(bench::ScratchFile("pcie.lanes = [4, 8]\n"));
    SweepStore store = store_of(plan);
    EXPECT_THAT(store.unfinished(), ElementsAre(0, 1));
    EXPECT_EQ(store.merge(true).failures, 2);
    EXPECT_THAT(progress, ElementsAre("checked 1/2", "checked 2/2", "looked up 1/2", "looked up 2/2", "merged 1/2",
                                      "merged 2/2"));
}

TEST_F(SweepBench, AnOptionOfPerfIsCheckedOnceForAllItsPoints) {
    store_of(plan_of(bench::ScratchFile("pcie.lanes = [4, 8, 16]\nperf = {test = 'read_lat', size = [8, 64]}\n")));
    EXPECT_THAT(words_checked, ElementsAre("--size=8", "--size=64"));
}

TEST_F(SweepBench, OnePassReadsAScenarioOnceAndTheNextReadsItAgain) {
    const bench::ScratchFile scenario("link.delay = '3us'\n");
    const SweepPlan plan =
        plan_of(bench::ScratchFile(fmt::format("scenario = '{}'\npcie.lanes = [4, 8]\n", scenario.path)));
    SweepPlan::Bases first_pass;
    plan.point(0, first_pass);
    std::ofstream(scenario.path) << "link.delay = '4us'\n";
    EXPECT_EQ(plan.point(1, first_pass).scenario.every_host.link.delay, 3us);
    SweepPlan::Bases second_pass;
    EXPECT_EQ(plan.point(1, second_pass).scenario.every_host.link.delay, 4us);
}

TEST_F(SweepBench, APointThatOnlyTwoAxesTogetherSpoilIsRefusedAtTheStart) {
    const bench::ScratchFile without_pattern("format = 1\npcie.lanes = 8\n");
    const bench::ScratchFile with_pattern("traffic.pattern = 'incast'\n");
    const bench::ScratchFile small_flows("traffic.size = 64\n");
    const SweepPlan plan =
        plan_of(bench::ScratchFile(fmt::format("scenario = ['{}', '{}']\npreset = ['lossy', '{}']\n", with_pattern.path,
                                               without_pattern.path, small_flows.path)));
    EXPECT_THAT(bench::error_of([&] { store_of(plan); }), HasSubstr("traffic.size has no effect on the demonstration"));
    EXPECT_THAT(progress, ElementsAre("checked 1/4", "checked 2/4", "checked 3/4"));
}

TEST(ParameterDigest, AParameterOfEachKindChangesIt) {
    const SweepPlan::Values changes{
        {"link.delay", "1us"},       {"adapter.mac.rate", "25Gb/s"},  {"link.loss", "0.1"},
        {"pcie.lanes", "4"},         {"simulation.payload", "false"}, {"traffic.size", "1"},
        {"adapter.roce.mtu", "256"}, {"simulation.seed", "7"},        {"simulation.timing", "lt"},
        {"fabric.radix", "4"},       {"traffic.mtu", "256"}};
    std::set digests{digest_of_parameters({}), digest_of_parameters({})};
    for (const auto& [path, value] : changes) {
        Scenario scenario;
        scenario.set(path, value);
        digests.insert(digest_of_parameters(scenario));
    }
    EXPECT_EQ(digests.size(), changes.size() + 1);
}

} // namespace
} // namespace rnicsim
