/// Measures the model's speed beside this machine's limits, and prints their ratios.
#include <rnicsim/platform/perf_run.hpp>

#include <benchmark/benchmark.h>
#include <isa-l/crc.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

namespace rnicsim {
namespace {

constexpr std::size_t packet_bytes = 4096;

/// Does `count` units of work.
using Workload = std::function<void(std::uint64_t count)>;

/// In a child, because a process can elaborate only once. Processor time, so that other load matters little.
double seconds_for(const Workload& workload, std::uint64_t count) {
    const pid_t child = fork();
    if (child == 0) {
        workload(count);
        _exit(0);
    }
    int status = 0;
    rusage usage{};
    if (child < 0 || wait4(child, &status, 0, &usage) != child || status != 0)
        throw std::runtime_error("a workload failed");
    const auto seconds = [](const timeval& time) { return static_cast<double>(time.tv_sec) + 1e-6 * time.tv_usec; };
    return seconds(usage.ru_utime) + seconds(usage.ru_stime);
}

/// What the model cannot avoid: memory to frame, CRC, CRC, frame to memory, over a message of 64 KiB.
void copy_and_check(std::uint64_t packets) {
    std::vector<std::uint8_t> source(64 * KiB, 1);
    std::vector<std::uint8_t> sink(source.size());
    std::vector<std::uint8_t> frame(packet_bytes);
    for (std::uint64_t packet = 0; packet < packets; ++packet) {
        const std::size_t offset = packet * packet_bytes % source.size();
        std::memcpy(frame.data(), &source[offset], frame.size());
        benchmark::DoNotOptimize(crc32_gzip_refl(0, frame.data(), frame.size()));
        benchmark::DoNotOptimize(crc32_gzip_refl(0, frame.data(), frame.size()));
        std::memcpy(&sink[offset], frame.data(), frame.size());
        benchmark::ClobberMemory();
    }
}

void activate_bare_method(std::uint64_t activations) {
    sc_core::sc_event tick;
    const sc_core::sc_time period(1, sc_core::SC_NS);
    sc_core::sc_spawn_options options;
    options.spawn_method();
    options.set_sensitivity(&tick);
    const auto method = [&] {
        if (--activations > 0) tick.notify(period);
    };
    sc_core::sc_spawn(method, "method", &options);
    sc_core::sc_start();
}

/// The unit is a packet.
Workload writes(const std::string& timing, std::uint32_t size) {
    return [=](std::uint64_t packets) {
        Scenario scenario;
        scenario.simulation.timing = timing;
        simulation_settings().run_ahead = true;
        Platform platform(scenario);
        const std::uint64_t messages = divide_rounding_up(packets, divide_rounding_up(size, packet_bytes));
        driver::PerfTest test({.sizes = {size}, .iterations = messages});
        start_perf(platform, test);
        sc_core::sc_start();
        if (test.results().empty()) _exit(1);
    };
}

class Measurements {
public:
    /// The cost of a unit is the least of three runs, less that of a run with next to no work.
    void add(const std::string& name, std::uint64_t count, const Workload& workload) {
        const auto measure = [=, this](benchmark::State& state) {
            while (state.KeepRunning()) {
                const double cost =
                    (seconds_for(workload, count + 1) - seconds_for(workload, 1)) / static_cast<double>(count);
                state.SetIterationTime(cost);
                double& least = costs_.try_emplace(name, cost).first->second;
                least = std::min(least, cost);
            }
        };
        benchmark::RegisterBenchmark(name.c_str(), measure)->UseManualTime()->Iterations(3);
    }

    void print_ratio(const std::string& text, const std::string& measured, const std::string& baseline) const {
        if (!costs_.contains(measured) || !costs_.contains(baseline)) return;
        fmt::print("{:8.2f}  {}\n", costs_.at(measured) / costs_.at(baseline), text);
    }

private:
    std::map<std::string, double> costs_;
};

} // namespace
} // namespace rnicsim

int sc_main(int argc, char* argv[]) {
    using namespace rnicsim;
    benchmark::Initialize(&argc, argv);
    if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
    Measurements measurements;
    measurements.add("copy_and_crc", 500'000, copy_and_check);
    measurements.add("activation", 5'000'000, activate_bare_method);
    measurements.add("at_64KiB", 200'000, writes("at", 64 * KiB));
    measurements.add("at_4KiB", 100'000, writes("at", 4 * KiB));
    measurements.add("at_64B", 100'000, writes("at", 64));
    measurements.add("lt_64B", 100'000, writes("lt", 64));
    measurements.add("lt_1MiB", 256 * 800, writes("lt", MiB));
    benchmark::RunSpecifiedBenchmarks();

    fmt::print("\n   ratio  of costs\n");
    measurements.print_ratio("at, a packet of a 64 KiB WRITE / copy and CRC", "at_64KiB", "copy_and_crc");
    measurements.print_ratio("at, a whole 4 KiB WRITE / copy and CRC", "at_4KiB", "copy_and_crc");
    measurements.print_ratio("lt, a packet of a 1 MiB WRITE / copy and CRC", "lt_1MiB", "copy_and_crc");
    measurements.print_ratio("at, a 64-byte WRITE / a bare activation", "at_64B", "activation");
    measurements.print_ratio("a 64-byte WRITE, at / lt", "at_64B", "lt_64B");
    return 0;
}
