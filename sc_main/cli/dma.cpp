#include "command.hpp"
#include <rnicsim/run/session.hpp>
#include <rnicsim/support/input_error.hpp>
#include <rnicsim/support/quantities.hpp>
#include <rnicsim/support/text.hpp>
#include <rnicsim/workloads/dma_benchmark.hpp>

namespace rnicsim::cli {
namespace {

constexpr auto dma_tests = std::to_array<std::string_view>({"read_lat", "read_bw", "write_bw"});

class Dma final : public Command {
public:
    void declare(Options& options) override {
        options.argument("TEST", name_, "read_lat, read_bw or write_bw");
        options.offer([] { return dma_tests; });
        options.value(
            "-s,--size", "SIZE", [this](const std::string& text) { take_size(text); },
            "Bytes of a transfer, up to 4 KiB (64); may be repeated");
        options.size("--window", test_.window, {1, 4 * GiB}, "Host memory that the transfers go through (8 KiB)");
        options.flag("--random", test_.random, "Visit the window in seeded random order, not from start to end");
        options.number("-n,--iters", iterations_, {1, 10'000'000},
                       "Transfers of each size (1000 for latency, 16384 for bandwidth)");
        options.number("-t,--depth", depth_, {1, 65536}, "Transfers that a bandwidth test keeps under way (1024)");
        options.text("--scenario", "FILE", run_.scenario_file, "Run on host 0 of this scenario");
        options.flag("--stats", run_.statistics, "Also print each module's statistics");
        options.output_format(run_.format);
        options.parameter_options(run_);
        run_.needs_mailbox = false;
    }

    int run() override {
        choose_test();
        const Scenario scenario = scenario_of(run_);
        scenario.validate();
        run_.check(scenario);
        SimulationSettings& settings = SimulationContext::outermost().settings;
        scenario.simulation.apply(settings);
        if (settings.timing == Timing::lt)
            throw InputError("this test needs --timing at: loosely timed DMA has no serialisation, tags or credits");
        settings.payload = false; // nothing looks at the bytes

        const DmaBenchmark benchmark("host0", scenario.host(0).node, test_);
        sc_core::sc_start(to_sc_time(scenario.simulation.time_limit), sc_core::SC_EXIT_ON_STARVATION);
        std::vector<Table> tables{benchmark.results()};
        if (run_.statistics) tables.push_back(statistics_table());
        fmt::print("{}", format_tables(tables, run_.format));
        if (benchmark.finished()) return 0;
        throw std::runtime_error("not finished within simulation.time_limit, " +
                                 format_duration(scenario.simulation.time_limit));
    }

private:
    void take_size(const std::string& text) {
        const std::uint64_t size = parse_size(text);
        if (size == 0 || size > 4 * KiB) throw InputError(in_quotes(text) + " is outside the range 1 to 4096");
        test_.sizes.push_back(size);
    }

    void choose_test() {
        const std::string_view name = dma_tests.at(in_context("TEST", [&] { return parse_choice(name_, dma_tests); }));
        test_.latency = name == "read_lat";
        test_.writes = name == "write_bw";
        if (test_.latency && depth_ > 1) throw InputError("-t has no effect here: it is for bandwidth tests");
        if (test_.sizes.empty()) test_.sizes = {64};
        test_.iterations = iterations_ != 0 ? iterations_ : test_.latency ? 1000 : 16384;
        test_.depth = depth_ != 0 ? depth_ : test_.latency ? 1 : std::min<std::uint64_t>(1024, test_.iterations);
        if (test_.depth > test_.iterations)
            throw InputError(
                fmt::format("-t {} needs at least as many transfers, but -n is {}", depth_, test_.iterations));
    }

    RunOptions run_;
    std::string name_;
    DmaBenchmark::Options test_;
    std::uint64_t iterations_ = 0;
    std::uint64_t depth_ = 0;
};

const bool has_dma = add_command<Dma>("dma", "Measure the latency or bandwidth of bare DMA, as pcie-bench does");

} // namespace
} // namespace rnicsim::cli
