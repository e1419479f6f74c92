#include <rnicsim/studies/fit.hpp>

namespace rnicsim {
namespace {

/// The relative error that counts as one standard deviation of each measurement. A full link repeats better than
/// anything that a processor has a part in.
std::vector<double> deviations_of(const Scenario& scenario, const std::vector<Measurement>& measurements) {
    const double full_link = 0.85 * scenario.every_host.node.adapter.mac.rate.bits_per_second / 1e9;
    std::vector<double> deviations;
    deviations.reserve(measurements.size());
    for (const Measurement& row : measurements) {
        const bool streams = !row.options.latency && !row.options.bidirectional && row.options.send_depth > 2;
        deviations.push_back(streams && row.bytes() > 64 * KiB && row.value > full_link ? 0.005 : 0.02);
    }
    return deviations;
}

constexpr std::string_view pushed_path = "adapter.work_queues.pushed";

/// A stream of larger messages than these takes longer to simulate, and is no faster.
std::vector<Measurement> with_streams_shortened(std::vector<Measurement> measurements) {
    for (Measurement& row : measurements) {
        if (!row.options.latency) row.options.sizes = {std::min<std::uint32_t>(row.bytes(), MiB)};
    }
    return measurements;
}

/// The bounds widen to take in the start, which the user may know better.
Unknown unknown_of(const Knob& knob, double start) {
    const double usual = std::clamp(knob.value_in(Scenario()), knob.least, std::max(knob.least, knob.most));
    return {.start = knob.position_of(start),
            .usual = knob.position_of(usual),
            .least = knob.position_of(std::min(knob.least, start)),
            .most = knob.position_of(std::max(knob.most, start)),
            .spread = knob.spread};
}

FittedParameter::Verdict verdict_on(const Unknown& unknown, const Estimate& estimate) {
    using enum FittedParameter::Verdict;
    const bool is_bound = estimate.value == unknown.least || estimate.value == unknown.most;
    if (is_bound && estimate.value != unknown.start) return at_bound;
    return estimate.deviation < unknown.spread / 3 ? settled : unsettled;
}

} // namespace

Fitter::Fitter(const Scenario& start, std::vector<Measurement> measurements, const std::set<std::string>& fixed,
               std::function<void()> progress)
    : measurements_(with_streams_shortened(std::move(measurements))), deviations_(deviations_of(start, measurements_)),
      progress_(std::move(progress)), knobs_(knobs_for(start, measurements_)) {
    const std::string& first = start.every_host.node.adapter.work_queues.pushed;
    for (const std::string& pushed : {first, std::string(first == "all" ? "inline" : "all")}) {
        Scenario scenario = start;
        scenario.set(std::string(pushed_path), pushed);
        designs_.push_back({pushed, {scenario, knobs_, measurements_}, std::vector<bool>(measurements_.size())});
        if (fixed.contains(std::string(pushed_path))) break;
    }
    for (const Knob& knob : knobs_) {
        start_.push_back(knob.rounded(knob.value_in(start)));
        unknowns_.push_back(unknown_of(knob, start_.back()));
    }
}

std::vector<FittedParameter> Fitter::fit(const Rows& rows) {
    const Solution solution = solve(informative(rows));
    std::vector<FittedParameter> fitted;
    for (std::size_t k = 0; k < knobs_.size(); ++k) {
        for (const std::string& path : knobs_[k].paths) {
            fitted.push_back({path, knobs_[k].text(start_[k]), knobs_[k].text(solution.values[k]),
                              verdict_on(unknowns_[k], solution.estimates[k])});
        }
    }
    if (tells_designs_apart(rows)) {
        using enum FittedParameter::Verdict;
        fitted.push_back({std::string(pushed_path), designs_[0].pushed, designs_[solution.design].pushed,
                          solution.design_settled ? settled : unsettled});
    }
    return fitted;
}

std::vector<double> Fitter::predict_from(const Rows& known, const Rows& others) {
    const Solution solution = solve(informative(known));
    std::vector<double> figures = designs_[solution.design].surface.simulate(solution.values, others);
    for (std::size_t i = 0; i < others.size(); ++i) figures[i] = measurements_[others[i]].as_time(figures[i]);
    return figures;
}

/// The latencies of very large messages take long to simulate and say nothing that those of 256 KiB do not.
Fitter::Rows Fitter::informative(const Rows& rows) const {
    Rows kept;
    std::copy_if(rows.begin(), rows.end(), std::back_inserter(kept), [&](std::size_t index) {
        const Measurement& row = measurements_[index];
        return !row.options.latency || row.bytes() <= 256 * KiB ||
               std::ranges::none_of(rows, [&](std::size_t other_index) {
                   const Measurement& other = measurements_[other_index];
                   return other.test == row.test && other.bytes() >= 64 * KiB && other.bytes() < row.bytes();
               });
    });
    return kept;
}

/// A READ is pushed either way, so it shows what a fetch would add to the others.
bool Fitter::tells_designs_apart(const Rows& rows) const {
    const auto has_latency = [&](bool of_read) {
        return std::ranges::any_of(rows, [&](std::size_t row) {
            const driver::PerfOptions& test = measurements_[row].options;
            return test.latency && (test.opcode == Opcode::read) == of_read;
        });
    };
    return designs_.size() > 1 && has_latency(true) && has_latency(false);
}

Fitter::Solution Fitter::solve(const Rows& rows) {
    // As much as moving a knob by three standard deviations.
    constexpr double cost_of_change = 9;
    Solution first = solve_for(designs_[0], rows);
    if (first.cost < cost_of_change || !tells_designs_apart(rows)) return first;
    Solution other = solve_for(designs_[1], rows);
    other.design = 1;
    first.design_settled = first.cost + cost_of_change < other.cost;
    other.design_settled = other.cost + cost_of_change < first.cost;
    return other.design_settled ? other : first;
}

/// A rate has no slope towards a limit that does not bind yet, so each is also tried where it does.
void Fitter::explore(Design& design, const Rows& rows) {
    Rows fresh;
    for (const std::size_t row : rows) {
        if (!design.explored[row]) fresh.push_back(row);
        design.explored[row] = true;
    }
    if (fresh.empty()) return;
    progress_();
    design.surface.learn(start_, fresh);
    for (std::size_t k = 0; k < knobs_.size(); ++k) {
        if (knobs_[k].kind != Knob::Kind::occupancy) continue;
        Rows streams;
        std::copy_if(fresh.begin(), fresh.end(), std::back_inserter(streams), [&](std::size_t row) {
            return !measurements_[row].options.latency && knobs_[k].bears_on(measurements_[row].options);
        });
        Values slowest = start_;
        slowest[k] = knobs_[k].most;
        progress_();
        design.surface.learn(slowest, streams);
    }
}

Fitter::Solution Fitter::solve_for(Design& design, const Rows& rows) {
    constexpr int most_rounds = 8;
    constexpr double agreement = 0.004;
    explore(design, rows);
    Solution best;
    std::vector<double> corrections(rows.size(), 1);
    for (int round = 0; round < most_rounds; ++round) {
        progress_();
        Solution next = search(design.surface, rows, corrections);
        const std::vector<double> expected = design.surface.estimate(next.values, rows);
        const std::vector<double> times = design.surface.learn(next.values, rows);
        next.cost = cost_of(unknowns_, positions_of(next.values), errors_of(rows, times));
        if (next.cost < best.cost || round == 0) best = next;
        const std::vector<double> mended = design.surface.estimate(next.values, rows);
        bool agrees = true;
        for (std::size_t i = 0; i < rows.size(); ++i) {
            agrees = agrees && std::abs(expected[i] * corrections[i] / times[i] - 1) < agreement;
            corrections[i] = times[i] / mended[i];
        }
        if (agrees) break;
    }
    return best;
}

Fitter::Solution Fitter::search(const ResponseSurface& surface, const Rows& rows,
                                const std::vector<double>& corrections) const {
    const auto values_at = [this](Values positions) {
        for (std::size_t k = 0; k < knobs_.size(); ++k) positions[k] = knobs_[k].value_at(positions[k]);
        return positions;
    };
    const auto errors_at = [&](const Values& positions) {
        std::vector<double> times = surface.estimate(values_at(positions), rows);
        for (std::size_t i = 0; i < rows.size(); ++i) times[i] *= corrections[i];
        return errors_of(rows, std::move(times));
    };
    Solution solution{{}, least_squares(unknowns_, errors_at)};

    // The rest must suit the whole numbers that counts are.
    std::vector<Unknown> whole = unknowns_;
    for (std::size_t k = 0; k < knobs_.size(); ++k) {
        const Knob& knob = knobs_[k];
        whole[k].usual = solution.estimates[k].value;
        if (knob.kind != Knob::Kind::count) continue;
        const double position = knob.position_of(knob.rounded(knob.value_at(whole[k].usual)));
        whole[k] = {position, position, position, position, knob.spread};
    }
    const std::vector<Estimate> estimates = least_squares(whole, errors_at);
    for (std::size_t k = 0; k < knobs_.size(); ++k) {
        if (knobs_[k].kind != Knob::Kind::count) solution.estimates[k] = estimates[k];
        solution.values.push_back(knobs_[k].rounded(knobs_[k].value_at(estimates[k].value)));
    }
    return solution;
}

std::vector<double> Fitter::errors_of(const Rows& rows, std::vector<double> times) const {
    for (std::size_t i = 0; i < rows.size(); ++i)
        times[i] =
            std::log(times[i] / measurements_[rows[i]].as_time(measurements_[rows[i]].value)) / deviations_[rows[i]];
    return times;
}

Fitter::Values Fitter::positions_of(const Values& values) const {
    Values positions(values.size());
    for (std::size_t k = 0; k < knobs_.size(); ++k) positions[k] = knobs_[k].position_of(values[k]);
    return positions;
}

} // namespace rnicsim
