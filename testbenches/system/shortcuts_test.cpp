/// The ways in which a run saves time must not show in its results.
#include <rnicsim/run/session.hpp>
#include <rnicsim/support/random.hpp>
#include <rnicsim/tlm/protocol_checker.hpp>
#include <rnicsim/workloads/perf_run.hpp>
#include <rnicsim/workloads/traffic.hpp>

#include <gmock/gmock.h>

#include <sys/wait.h>
#include <unistd.h>

namespace rnicsim {
namespace {

using testing::HasSubstr;

using Experiment = std::function<std::string(Scenario&)>;

struct Shortcuts {
    bool direct_calls = false; ///< else every phase of every transaction, between fused sockets too
    bool run_ahead = false;
    bool no_icrc = false;
    bool outlines = false; ///< which needs the last
    Scrutiny scrutiny = Scrutiny::transactions;
};
constexpr Shortcuts unseen_shortcuts{true, true, true, false, Scrutiny::counters};

void choose(const Shortcuts& shortcuts, Scenario& scenario) {
    SimulationContext::outermost().settings.run_ahead = shortcuts.run_ahead;
    scenario.bytes_unread = shortcuts.no_icrc;
    scenario.simulation.payload = !shortcuts.outlines;
    scenario.scrutiny = shortcuts.scrutiny;
    if (shortcuts.direct_calls) return;
    SimulationContext::outermost().set_monitor_factory(
        [](const char*, tlm::tlm_fw_transport_if<>& target, tlm::tlm_bw_transport_if<>& initiator) {
            return std::make_unique<ProtocolChecker>(target, initiator, [](const std::string&) { _exit(1); });
        });
}

/// In a child, because a process can elaborate only once.
std::string outcome_of(const Experiment& experiment, const char* timing, const Shortcuts& shortcuts) {
    std::array<int, 2> ends{};
    if (pipe(ends.data()) != 0) return {};
    const pid_t child = fork();
    if (child == 0) {
        Scenario scenario;
        scenario.simulation.timing = timing;
        choose(shortcuts, scenario);
        std::string text;
        try {
            text = experiment(scenario);
        } catch (const std::exception& error) {
            text = error.what();
        }
        _exit(write(ends[1], text.data(), text.size()) == static_cast<ssize_t>(text.size()) ? 0 : 1);
    }
    close(ends[1]);
    std::string text;
    std::array<char, 4096> piece{};
    for (ssize_t size = 0; (size = read(ends[0], piece.data(), piece.size())) > 0;) text.append(piece.data(), size);
    close(ends[0]);
    waitpid(child, nullptr, 0);
    return text;
}

/// Adds one shortcut after another.
void expect_no_difference(const Experiment& experiment) {
    for (const char* timing : {"at", "lt"}) {
        const std::string thorough = outcome_of(experiment, timing, {});
        EXPECT_THAT(thorough, HasSubstr("rx_frames")) << timing;
        int step = 0;
        for (const Shortcuts& shortcuts : {Shortcuts{true}, Shortcuts{true, true}, Shortcuts{true, true, true},
                                           unseen_shortcuts, Shortcuts{true, true, true, true, Scrutiny::counters}})
            EXPECT_EQ(outcome_of(experiment, timing, shortcuts), thorough) << timing << ", step " << ++step;
    }
}

void simulate(const System& system) {
    sc_core::sc_start();
    if (system.programs_running() != 0 || !system.program_error().empty())
        throw std::runtime_error("not finished: " + system.program_error());
}

/// The statistics hold each resource's share of the run's whole time.
std::string perf_outcome(Scenario& scenario, driver::PerfOptions options, bool with_statistics = true) {
    options.verify = scenario.moves_payload();
    System system(scenario);
    driver::PerfTest test(options);
    start_perf(system, test);
    simulate(system);
    return format_tables({with_statistics ? statistics_table() : perf_table(test)}, OutputFormat::csv);
}

std::string traffic_outcome(const Scenario& scenario) {
    System system(scenario);
    Traffic traffic(system, make_workload(scenario));
    simulate(system);
    traffic.report();
    traffic.conclude();
    return format_tables({traffic.summary(), traffic.per_flow(), statistics_table()}, OutputFormat::csv);
}

/// Whatever bounds a lookahead, or fills a buffer up to its threshold.
void draw_fabric(Scenario& scenario, std::uint64_t seed) {
    Random random(seed, "fabric");
    const auto pick = [&](const char* path, std::initializer_list<const char*> values) {
        const std::string value = values.begin()[random.below(values.size())];
        if (!value.empty()) scenario.set(path, value);
    };
    scenario.simulation.seed = seed;
    pick("fabric.topology", {"star", "leaf-spine", "fat-tree"});
    pick("fabric.hosts", {"5", "8", "12"});
    if (scenario.fabric.topology == "leaf-spine") {
        pick("fabric.hosts_per_leaf", {"2", "4"});
        pick("fabric.spines", {"1", "2"});
        pick("fabric.uplink_rate", {"40Gb/s", "100Gb/s"});
    }
    pick("traffic.pattern", {"incast", "incast", "permutation", "ring-all-reduce"});
    pick("traffic.size", {"3000", "100KiB", "400KiB"});
    pick("traffic.operation", {"write", "send", scenario.traffic.pattern == "ring-all-reduce" ? "" : "read"});
    pick("traffic.connections", {"", "", "", "pooled"});
    pick("link.delay", {"", "", "0ns", "1us", "3us"});
    pick("link.loss", {"", "", "", "0.5%"});
    pick("link.reordering", {"", "", "", "", "1%"});
    pick("link.duplication", {"", "", "", "", "2%"});
    pick("switch.latency", {"", "", "0ns", "2us"});
    pick("switch.pause_above", {"", "8KiB", "70KiB", "100KiB"});
    pick("switch.routing", {"", "", "spray", "adaptive"});
    pick("adapter.mac.receive_buffer", {"", "32KiB", "150KiB"});
    pick("adapter.mac.pause_response", {"", "", "0ns"});
    pick("adapter.mac.framing", {"", "", "infiniband"});
    pick("pcie.lanes", {"", "", "2"});
    pick("adapter.roce.congestion_control", {"", "", "", "dcqcn", "swift", "hpcc"});
    pick("adapter.roce.recovery", {"", "", "selective"});
    if (random.chance(0.15)) scenario.add_fault("down from=host1 start=1005us end=1030us", "the test");
}

TEST(Shortcuts, ChangeNothingInPerfTests) {
    for (const driver::PerfOptions& options :
         {driver::PerfOptions{.sizes = {64, 9000}, .iterations = 300, .bidirectional = true},
          driver::PerfOptions{.opcode = Opcode::send, .latency = true, .iterations = 20, .events = true}})
        expect_no_difference([&options](Scenario& scenario) { return perf_outcome(scenario, options); });
}

TEST(Shortcuts, ChangeNothingInALossyIncast) {
    expect_no_difference([](Scenario& scenario) {
        scenario.fabric.hosts = 12;
        scenario.every_host.link.loss = 0.002;
        scenario.switches.pause_above = 32 * KiB;
        scenario.traffic = {.pattern = "incast", .size = 128 * KiB};
        return traffic_outcome(scenario);
    });
}

TEST(Shortcuts, ChangeNothingWhenAFlowFails) {
    expect_no_difference([](Scenario& scenario) {
        scenario.fabric.hosts = 5;
        scenario.traffic = {.pattern = "incast", .size = 256 * KiB, .retry_count = 1};
        scenario.set("traffic.ack_timeout", "2");
        scenario.add_fault("drop write from=host3", "the test");
        const std::string outcome = traffic_outcome(scenario);
        return outcome.find("req_transport_retries_exceeded") != std::string::npos ? outcome : "no flow failed";
    });
}

TEST(Shortcuts, TurnsChangeNothingInRandomFabrics) {
    const char* asked = std::getenv("RNICSIM_SEEDS");
    int with_pauses = 0;
    for (std::uint64_t seed = 1; seed <= (asked != nullptr ? std::stoull(asked) : 60); ++seed) {
        const Experiment experiment = [seed](Scenario& scenario) {
            draw_fabric(scenario, seed);
            return traffic_outcome(scenario);
        };
        const std::string in_time_order = outcome_of(experiment, "at", {true, true});
        ASSERT_THAT(in_time_order, HasSubstr("rx_frames")) << "seed " << seed;
        ASSERT_EQ(outcome_of(experiment, "at", unseen_shortcuts), in_time_order) << "seed " << seed;
        with_pauses += in_time_order.find("rx_pause_frames") != std::string::npos ? 1 : 0;
    }
    EXPECT_GT(with_pauses, 5);
}

TEST(Shortcuts, HostsRunAheadOfEachOtherUnlessTheRunIsTraced) {
    const Experiment experiment = [](Scenario& scenario) {
        scenario.fabric.hosts = 6;
        scenario.traffic = {.pattern = "permutation", .size = 256 * KiB};
        System system(scenario);
        Traffic traffic(system, make_workload(scenario));
        Time latest{};
        Duration lead{};
        const Subscription deliveries = traffic.delivered.subscribe([&](std::uint32_t, std::size_t) {
            latest = std::max(latest, now());
            lead = std::max(lead, latest - now());
        });
        simulate(system);
        return lead == 0ns ? "in order" : lead <= longest_lead ? "ahead" : "too far ahead";
    };
    EXPECT_EQ(outcome_of(experiment, "at", unseen_shortcuts), "ahead");
    EXPECT_EQ(outcome_of(experiment, "at", {true, true, true}), "in order");
}

TEST(Shortcuts, TrainsKeepLooseTimesWithinAPerCent) {
    constexpr Shortcuts with_trains{true, true, true, false, Scrutiny::results};
    const auto figure_of = [](const std::string& table) {
        const std::size_t row = table.find('\n') + 1;
        return std::stod(table.substr(table.find(',', table.find(',', row) + 1) + 1));
    };
    for (const Opcode opcode : {Opcode::write, Opcode::send, Opcode::read}) {
        for (const auto& [size, latency] :
             {std::pair(64U, false), std::pair(200'000U, false), std::pair(200'000U, true)}) {
            if (latency && opcode == Opcode::write) continue; // its ends read the bytes, so it has no trains
            const driver::PerfOptions options{.opcode = opcode, .latency = latency, .sizes = {size}, .iterations = 300};
            const Experiment experiment = [&](Scenario& scenario) { return perf_outcome(scenario, options, false); };
            const double exact = figure_of(outcome_of(experiment, "lt", unseen_shortcuts));
            EXPECT_NEAR(figure_of(outcome_of(experiment, "lt", with_trains)), exact, exact / 100) << size;
        }
    }
}

TEST(Shortcuts, TrainsRunOnlyOnAFaultlessDirectLinkThatNobodyWatches) {
    const auto packets_sent = [](Scrutiny scrutiny, const char* timing, const char* path, const char* value) {
        const Experiment experiment = [=](Scenario& scenario) {
            scenario.set(path, value);
            return perf_outcome(scenario, {.sizes = {MiB}, .iterations = 5});
        };
        const std::string outcome = outcome_of(experiment, timing, {true, true, true, false, scrutiny});
        constexpr std::string_view row = "host0.adapter.roce,packets_sent,";
        return std::stoi(outcome.substr(outcome.find(row) + row.size()));
    };
    constexpr int all = 5 * 256;
    EXPECT_LT(packets_sent(Scrutiny::results, "lt", "link.delay", "10ns"), all / 8);
    EXPECT_GE(packets_sent(Scrutiny::results, "at", "link.delay", "10ns"), all);
    EXPECT_GE(packets_sent(Scrutiny::counters, "lt", "link.delay", "10ns"), all);
    EXPECT_GE(packets_sent(Scrutiny::results, "lt", "link.loss", "0.01%"), all);
    EXPECT_GE(packets_sent(Scrutiny::results, "lt", "fabric.topology", "star"), all);
    EXPECT_GE(packets_sent(Scrutiny::results, "lt", "pcie.lanes", "2"), all);
    EXPECT_GE(packets_sent(Scrutiny::results, "lt", "memory.bandwidth", "50 Gb/s"), all);
    EXPECT_GE(packets_sent(Scrutiny::results, "lt", "adapter.roce.prefetch_time", "100 ns"), all);
    EXPECT_GE(packets_sent(Scrutiny::results, "lt", "adapter.roce.congestion_control", "dcqcn"), all);
}

} // namespace
} // namespace rnicsim
