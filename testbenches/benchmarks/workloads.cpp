/// Does one piece of work for scripts/bench, and prints as JSON what it cost without setting up.
///
///     rnicsim_speed copy_and_crc PACKETS
///     rnicsim_speed activations COUNT
///     rnicsim_speed writes BYTES MESSAGES QPS [vcd=FILE] [PATH=VALUE...]
///     rnicsim_speed traffic [PATH=VALUE...]
#include <rnicsim/tlm/vcd_writer.hpp>
#include <rnicsim/workloads/perf_run.hpp>
#include <rnicsim/workloads/traffic.hpp>

#include <isa-l/crc.h>
#include <unistd.h>

#include <fstream>

namespace rnicsim {
namespace {

using Arguments = std::span<char* const>;

/// The resident memory of this process, apart from that of the simulated hosts.
std::uint64_t resident_bytes(System* system) {
    if (system == nullptr) return 0;
    std::uint64_t total = 0;
    std::uint64_t resident = 0;
    std::ifstream mappings("/proc/self/smaps");
    for (std::string line; std::getline(mappings, line);) {
        if (line.starts_with("Rss:")) resident = std::stoull(line.substr(4)) * KiB;
        // Only the hosts' memory is mapped without a reservation of swap.
        if (line.starts_with("VmFlags:") && line.find(" nr") == std::string::npos) total += resident;
    }
    return total;
}

class Meter {
public:
    explicit Meter(System* system = nullptr) : system_(system) {}

    void start() {
        bytes_before_ = resident_bytes(system_);
        start_ = std::clock();
    }
    /// Ends the process, because nobody is interested in the clearing up.
    [[noreturn]] void stop() const {
        const double seconds = static_cast<double>(std::clock() - start_) / CLOCKS_PER_SEC;
        fmt::print("{{\"seconds\": {}, \"bytes_before\": {}, \"bytes_after\": {}}}\n", seconds, bytes_before_,
                   resident_bytes(system_));
        std::fflush(stdout);
        _exit(0);
    }

private:
    System* system_;
    std::uint64_t bytes_before_ = 0;
    std::clock_t start_ = 0;
};

/// What the model cannot avoid: memory to frame, CRC, CRC, frame to memory, over a message of 64 KiB.
void copy_and_check(std::uint64_t packets) {
    std::vector<std::uint8_t> source(64 * KiB, 1);
    std::vector<std::uint8_t> sink(source.size());
    std::vector<std::uint8_t> frame(4096);
    Meter meter;
    meter.start();
    for (std::uint64_t packet = 0; packet < packets; ++packet) {
        const std::size_t offset = packet * frame.size() % source.size();
        std::memcpy(frame.data(), &source[offset], frame.size());
        const std::uint32_t sent = crc32_gzip_refl(0, frame.data(), frame.size());
        if (crc32_gzip_refl(0, frame.data(), frame.size()) != sent) return;
        std::memcpy(&sink[offset], frame.data(), frame.size());
    }
    if (packets < 16 || sink == source) meter.stop();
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
    Meter meter;
    meter.start();
    sc_core::sc_start();
    meter.stop();
}

Scenario scenario_with(Arguments settings) {
    Scenario scenario;
    scenario.bytes_unread = true;
    scenario.scrutiny = Scrutiny::results;
    for (const std::string setting : settings)
        scenario.set(setting.substr(0, setting.find('=')), setting.substr(setting.find('=') + 1));
    SimulationContext::outermost().settings.run_ahead = true;
    return scenario;
}

void send_writes(std::uint32_t bytes, std::uint64_t messages, std::uint32_t qps, Arguments settings) {
    const bool traced = !settings.empty() && std::string_view(settings[0]).starts_with("vcd=");
    Scenario scenario = scenario_with(settings.subspan(traced ? 1 : 0));
    if (traced) scenario.scrutiny = Scrutiny::transactions;
    System system(scenario);
    const auto waves = traced ? std::make_unique<VcdWriter>(settings[0] + 4, all_modules()) : nullptr;
    // Short queues for many QPs, so that the rings fit into this machine's memory.
    const std::uint32_t depth = qps > 1 ? 2 : 0;
    driver::PerfTest test({.sizes = {bytes},
                           .iterations = messages / qps,
                           .qps = qps,
                           .send_depth = depth,
                           .receive_depth = depth,
                           .verify = SimulationContext::outermost().settings.payload});
    Meter meter(&system);
    test.on_start = [&meter] { meter.start(); };
    test.on_end = [&](std::uint32_t) {
        if (waves) waves->close();
        meter.stop();
    };
    start_perf(system, test);
    sc_core::sc_start();
    throw std::runtime_error(system.program_error());
}

void send_traffic(Arguments settings) {
    const Scenario scenario = scenario_with(settings);
    System system(scenario);
    Traffic traffic(system, make_workload(scenario));
    Meter meter(&system);
    traffic.on_start = [&meter] { meter.start(); };
    traffic.on_end = [&meter] { meter.stop(); };
    sc_core::sc_start();
    throw std::runtime_error(system.program_error());
}

void work(std::string_view name, Arguments arguments) {
    const auto number = [&](std::size_t index) {
        return std::stoull(index < arguments.size() ? arguments[index] : "");
    };
    if (name == "copy_and_crc") copy_and_check(number(0));
    if (name == "activations") activate_bare_method(number(0));
    if (name == "traffic") send_traffic(arguments);
    if (name == "writes" && arguments.size() >= 3) send_writes(number(0), number(1), number(2), arguments.subspan(3));
}

} // namespace
} // namespace rnicsim

int sc_main(int argc, char* argv[]) {
    if (argc > 1) rnicsim::work(argv[1], {argv + 2, argv + argc});
    fmt::print(stderr, "rnicsim_speed: no work was done; scripts/bench shows how this program is used\n");
    return 2;
}
