#include <rnicsim/studies/prediction.hpp>

#include <rnicsim/studies/workers.hpp>
#include <rnicsim/support/input_error.hpp>
#include <rnicsim/workloads/perf_run.hpp>

#include <sys/mman.h>

namespace rnicsim {
namespace {

struct Trial {
    const Measurement* measurement;
    std::uint64_t iterations;
};

bool same_settings(const driver::PerfOptions& one, const driver::PerfOptions& other) {
    const auto settings = [](const driver::PerfOptions& test) {
        return std::tie(test.opcode, test.latency, test.transport, test.sizes, test.qps, test.send_depth,
                        test.receive_depth, test.mtu, test.outstanding_reads, test.inline_bytes, test.post_list,
                        test.signal_interval, test.bidirectional, test.events);
    };
    return settings(one) == settings(other);
}

/// Enough messages to reach a steady state, and a whole number of completion intervals if they are small.
std::uint64_t short_length(const driver::PerfOptions& options) {
    const std::uint64_t bytes = std::uint64_t{options.sizes.at(0)} * options.qps;
    if (options.latency) return bytes > 64 * KiB ? 6 : 12;
    const std::uint64_t small = round_up(std::uint64_t{3} * options.send_depth, options.signal_interval);
    return round_up(bytes <= 8 * KiB ? small
                                     : std::clamp<std::uint64_t>(2 * MiB / bytes, 2, std::max<std::uint64_t>(small, 2)),
                    options.post_list);
}

/// Microseconds of latency, or seconds for the whole bandwidth test.
double run_trial(const Scenario& scenario, const Trial& trial) {
    driver::PerfOptions options = trial.measurement->options;
    options.iterations = trial.iterations;
    // A few large messages would be dominated by cold translations, so they are sent twice.
    if (!options.latency && options.sizes[0] >= 128 * KiB) options.sizes.push_back(options.sizes[0]);
    SimulationContext::outermost().settings.run_ahead = true;
    System system(scenario);
    driver::PerfTest test(options);
    start_perf(system, test);
    sc_core::sc_start(to_sc_time(scenario.simulation.time_limit), sc_core::SC_EXIT_ON_STARVATION);
    if (test.results().size() != options.sizes.size())
        throw std::runtime_error(system.program_error().empty() ? "the test stalled" : system.program_error());
    const driver::PerfResult& result = test.results().back();
    return options.latency ? to_microseconds(result.typical_latency())
                           : static_cast<double>(trial.iterations) / result.messages_per_second;
}

std::vector<double> run_trials(const Scenario& scenario, const std::vector<Trial>& trials) {
    const std::size_t size = trials.size() * sizeof(double);
    void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) throw std::bad_alloc();
    const std::shared_ptr<double[]> results(static_cast<double*>(memory),
                                            [size](double* start) { munmap(start, size); });
    const auto work = [&](std::size_t index) {
        results.get()[index] = run_trial(scenario, trials[index]);
        return 0;
    };
    run_in_children(trials.size(), usable_cores(), work, [&](std::size_t index, int status) {
        const Measurement& row = *trials[index].measurement;
        if (status != 0) throw InputError(fmt::format("the model cannot run {} with {} bytes", row.test, row.bytes()));
    });
    return {results.get(), results.get() + trials.size()};
}

} // namespace

std::vector<double> predict(const Scenario& scenario, const std::vector<Measurement>& measurements) {
    std::vector<Trial> trials;
    const auto index_of = [&trials](const Measurement& row, std::uint64_t iterations) -> std::size_t {
        // Repeated runs of a test, and the rows of --run_infinitely, share their trials.
        const auto found = std::ranges::find_if(trials, [&](const Trial& trial) {
            return trial.iterations == iterations && same_settings(trial.measurement->options, row.options);
        });
        if (found != trials.end()) return found - trials.begin();
        trials.push_back({&row, iterations});
        return trials.size() - 1;
    };
    std::vector<std::pair<std::size_t, std::size_t>> shorter_and_longer;
    for (const Measurement& row : measurements) {
        const std::uint64_t length = short_length(row.options);
        const bool extrapolated = !row.options.latency && row.options.iterations > 3 * length;
        const std::size_t shorter =
            index_of(row, extrapolated || row.options.latency ? length : row.options.iterations);
        shorter_and_longer.emplace_back(shorter, extrapolated ? index_of(row, 2 * length) : shorter);
    }
    const std::vector<double> results = run_trials(scenario, trials);

    std::vector<double> predictions;
    for (std::size_t i = 0; i < measurements.size(); ++i) {
        const Measurement& row = measurements[i];
        const auto [shorter, longer] = shorter_and_longer[i];
        const auto length = static_cast<double>(trials[shorter].iterations);
        const auto iterations = static_cast<double>(row.options.iterations);
        const double value = results[shorter] + (results[longer] - results[shorter]) * (iterations - length) / length;
        predictions.push_back(row.options.latency ? value : iterations * row.bytes() * 8e-9 / value);
    }
    return predictions;
}

} // namespace rnicsim
