#include <support/bench.hpp>

#include <rnicsim/kit/coverage.hpp>
#include <rnicsim/support/input_error.hpp>
#include <rnicsim/support/random.hpp>
#include <rnicsim/tlm/text.hpp>

namespace rnicsim::kit {
namespace {

Coverage lamp_coverage() {
    Coverage coverage;
    coverage.add_point("state", {"off", "dim", "bright"});
    coverage.add_cross("switching", {"on", "off"}, {"warm", "cold"});
    return coverage;
}

TEST(Coverage, ReportsEachPointsHolesButNotIgnoredBins) {
    Coverage coverage = lamp_coverage();
    coverage.hit("state", "off");
    coverage.hit("state", "bright");
    coverage.hit("switching", "on/cold");
    coverage.ignore("switching", "off/cold");
    EXPECT_EQ(coverage.percent(), 50);
    EXPECT_EQ(coverage.report(), R"(point      bins   hit  percent  holes
state         3     2     66.6  dim
switching     3     1     33.3  on/warm, off/warm
total         6     3     50.0
)");
}

TEST(Coverage, RunsAddUpThroughFiles) {
    const bench::ScratchFile file;
    Coverage run = lamp_coverage();
    run.hit("state", "dim");
    run.save(file.path);
    Coverage sum;
    sum.merge(file.path);
    EXPECT_EQ(sum.report(), run.report());
    sum.merge(file.path);
    EXPECT_EQ(sum.hits("state", "dim"), 2);
}

TEST(Coverage, AStoredFileOpensWholeAndTheSumCanTakeItsPlace) {
    const std::string stored = read_text_file(STORED_FILES "/0.1.0/lamp.coverage", MiB);
    const bench::ScratchFile file(stored);
    Coverage sum;
    sum.merge(file.path);
    EXPECT_EQ(sum.hits("state", "dim"), 2);
    sum.save(file.path);
    EXPECT_EQ(read_text_file(file.path, MiB), stored);
}

TEST(Coverage, IsNotSavedOverAnotherInput) {
    const bench::ScratchFile scenario("fabric.hosts = 3\n");
    read_text_file(scenario.path, MiB);
    EXPECT_THAT(bench::error_of([&] { lamp_coverage().save(scenario.path); }), testing::HasSubstr("would overwrite"));
}

TEST(Coverage, RefusesUnknownNamesAndBadFilesWithoutChange) {
    Coverage coverage = lamp_coverage();
    EXPECT_THAT(bench::error_of([&] { coverage.hit("state", "on"); }), testing::HasSubstr("has no bin 'on'"));
    EXPECT_THAT(bench::error_of([&] { coverage.percent("colour"); }), testing::HasSubstr("no coverage point"));
    EXPECT_THAT(bench::error_of([&] { coverage.add_point("a\tb", {}); }), testing::HasSubstr("cannot name"));
    for (const char* line : {"state\t1", "state\toff\tmany", "state\t\t1", "a\tb\tc\t1"}) {
        const bench::ScratchFile file(fmt::format("rnicsim coverage 1\nstate\tdim\t1\n{}\n", line));
        EXPECT_THAT(bench::error_of([&] { coverage.merge(file.path); }), testing::StartsWith(file.path + ":3: "));
    }
    EXPECT_THAT(bench::error_of([&] { coverage.merge(bench::ScratchFile("rnicsim coverage 2\n").path); }),
                testing::HasSubstr("does not begin with"));
    EXPECT_EQ(coverage.percent(), 0);
}

TEST(Coverage, AMangledFileIsMergedOrRefused) {
    int refused = 0;
    for (std::uint64_t seed = 0; seed < 500; ++seed) {
        Random random{seed, "mangling"};
        std::string text = "rnicsim coverage 1\nstate\tdim\t18446744073709551615\nstate\tdim\t2\na\tb\t0\n";
        for (int i = 0; i < 2; ++i)
            text[random.below(text.size())] = random.chance(0.5) ? "\t\n\09-"[random.below(5)] : random.next();
        Coverage coverage = lamp_coverage();
        try {
            coverage.merge(bench::ScratchFile(text).path);
        } catch (const InputError&) {
            ++refused;
            EXPECT_EQ(coverage.report(), lamp_coverage().report());
        }
    }
    EXPECT_THAT(refused, testing::AllOf(testing::Gt(0), testing::Lt(500)));
}

} // namespace
} // namespace rnicsim::kit
