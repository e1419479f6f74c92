#include <rnicsim/studies/prediction.hpp>

#include <rnicsim/studies/workers.hpp>
#include <rnicsim/support/input_error.hpp>
#include <rnicsim/workloads/perf_run.hpp>

#include <sys/mman.h>

namespace rnicsim {
namespace {

/// Short runs of tests. Those that differ only in their size share a process, as with perftest's -a.
class Trials {
public:
    /// Latencies are in microseconds.
    struct Outcome {
        NoisyLatency latency;
        double seconds = 0; ///< of a whole bandwidth test
    };

    /// Returns the trial's number. Repeated runs of a test, and the rows of --run_infinitely, share one.
    std::size_t add(const Measurement& row, std::uint64_t iterations) {
        driver::PerfOptions options = row.options;
        options.no_peak = !options.latency && options.iterations > 20000; // as in the whole test
        options.iterations = iterations;
        auto batch =
            std::ranges::find_if(batches_, [&](const Batch& other) { return can_share(other.options, options); });
        if (batch == batches_.end()) batch = batches_.insert(batch, {row.test, options, {}});
        const auto [entry, is_new] = batch->trials.try_emplace(row.bytes(), count_);
        if (is_new) ++count_;
        return entry->second;
    }

    /// By the trials' numbers.
    std::vector<Outcome> run(const Scenario& scenario) const {
        if (count_ == 0) return {};
        const std::size_t size = count_ * sizeof(Outcome);
        void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        if (memory == MAP_FAILED) throw std::bad_alloc();
        const std::shared_ptr<Outcome> outcomes(static_cast<Outcome*>(memory),
                                                [size](Outcome* start) { munmap(start, size); });
        const auto work = [&](std::size_t index) {
            run_batch(scenario, batches_[index], outcomes.get());
            return 0;
        };
        run_in_children(batches_.size(), usable_cores(), work, [this](std::size_t index, int status) {
            const Batch& batch = batches_[index];
            if (status == 0) return;
            throw InputError(
                fmt::format("the model cannot run {} with {} bytes", batch.test, batch.trials.rbegin()->first));
        });
        return {outcomes.get(), outcomes.get() + count_};
    }

private:
    struct Batch {
        std::string test;
        driver::PerfOptions options;
        std::map<std::uint32_t, std::size_t> trials; ///< by size
    };

    static bool can_share(const driver::PerfOptions& one, const driver::PerfOptions& other) {
        const auto settings = [](const driver::PerfOptions& test) {
            return std::tie(test.opcode, test.latency, test.transport, test.iterations, test.qps, test.send_depth,
                            test.receive_depth, test.mtu, test.outstanding_reads, test.inline_bytes, test.post_list,
                            test.signal_interval, test.bidirectional, test.events, test.no_peak);
        };
        return settings(one) == settings(other);
    }

    static void run_batch(Scenario scenario, const Batch& batch, Outcome* outcomes) {
        driver::PerfOptions options = batch.options;
        options.sizes.clear();
        // A few large messages would be dominated by cold translations, so the largest are sent beforehand too.
        const std::uint32_t largest = batch.trials.rbegin()->first;
        if (!options.latency && std::uint64_t{largest} * options.qps > 8 * KiB) options.sizes.push_back(largest);
        for (const auto& [size, trial] : batch.trials) options.sizes.push_back(size);
        // write_lat's ends watch for each other's last byte.
        scenario.bytes_unread = !(options.latency && options.opcode == Opcode::write);
        scenario.simulation.payload = false;
        SimulationContext::outermost().settings.run_ahead = true;
        System system(scenario);
        driver::PerfTest test(options);
        start_perf(system, test);
        sc_core::sc_start(to_sc_time(scenario.simulation.time_limit), sc_core::SC_EXIT_ON_STARVATION);
        if (test.results().size() != options.sizes.size())
            throw std::runtime_error(system.program_error().empty() ? "the test stalled" : system.program_error());
        for (const driver::PerfResult& result : test.results()) {
            const Tail tail{to_microseconds(result.latency_percentile(0.99)),
                            to_microseconds(result.tail_latency(0.999))};
            outcomes[batch.trials.at(result.bytes)] = {
                {to_microseconds(result.typical_latency()), tail},
                options.latency ? 0 : static_cast<double>(options.iterations) / result.messages_per_second};
        }
    }

    std::vector<Batch> batches_;
    std::size_t count_ = 0;
};

/// Enough messages to reach a steady state, and a whole number of completion intervals if they are small.
std::uint64_t short_length(const driver::PerfOptions& options) {
    const std::uint64_t bytes = std::uint64_t{options.sizes.at(0)} * options.qps;
    // A SEND's typical latency depends on whether most receives are replaced, and on the queue's running low at the
    // end.
    if (options.latency && options.opcode == Opcode::send && bytes <= 64 * KiB)
        return std::min<std::uint64_t>(options.iterations, bytes <= KiB ? 1100 : 80);
    if (options.latency) return bytes > 64 * KiB ? 6 : 12;
    const std::uint64_t refilled =
        std::uint64_t{options.send_depth} + divide_rounding_up(options.send_depth, options.qps);
    const std::uint64_t small = std::max<std::uint64_t>(round_up(refilled, options.signal_interval), 4);
    return round_up(bytes <= 8 * KiB ? small : std::clamp<std::uint64_t>(2 * MiB / bytes, 2, small), options.post_list);
}

void set_noise(Scenario& scenario, bool enabled) {
    for (const char* host : {"host0", "host1"})
        scenario.set(fmt::format("{}.noise.enabled", host), enabled ? "true" : "false");
}

} // namespace

std::vector<double> predict(Scenario scenario, const std::vector<Measurement>& measurements) {
    struct Plan {
        double length;
        std::size_t shorter;
        std::size_t longer;
    };
    Trials trials;
    std::vector<Plan> plans;
    for (const Measurement& row : measurements) {
        const std::uint64_t short_run = short_length(row.options);
        const bool extrapolated = !row.options.latency && row.options.iterations > 3 * short_run;
        const std::uint64_t length = extrapolated || row.options.latency ? short_run : row.options.iterations;
        const std::size_t shorter = trials.add(row, length);
        plans.push_back({static_cast<double>(length), shorter, extrapolated ? trials.add(row, 2 * length) : shorter});
    }
    set_noise(scenario, false);
    const std::vector<Trials::Outcome> outcomes = trials.run(scenario);

    std::vector<double> predictions;
    for (std::size_t i = 0; i < measurements.size(); ++i) {
        const Measurement& row = measurements[i];
        const auto [length, shorter, longer] = plans[i];
        const auto iterations = static_cast<double>(row.options.iterations);
        const double first = outcomes[shorter].seconds;
        const double seconds = first + (outcomes[longer].seconds - first) * (iterations - length) / length;
        predictions.push_back(row.options.latency ? outcomes[shorter].latency.typical
                                                  : iterations * row.bytes() * 8e-9 / seconds);
    }
    return predictions;
}

std::vector<NoisyLatency> predict_tails(Scenario scenario, const std::vector<Measurement>& measurements) {
    constexpr std::uint64_t most_iterations = 2000;
    Trials trials;
    std::vector<std::size_t> numbers;
    numbers.reserve(measurements.size());
    for (const Measurement& row : measurements)
        numbers.push_back(trials.add(row, std::min(row.options.iterations, most_iterations)));
    set_noise(scenario, true);
    const std::vector<Trials::Outcome> outcomes = trials.run(scenario);
    std::vector<NoisyLatency> latencies;
    latencies.reserve(numbers.size());
    for (const std::size_t number : numbers) latencies.push_back(outcomes[number].latency);
    return latencies;
}

} // namespace rnicsim
