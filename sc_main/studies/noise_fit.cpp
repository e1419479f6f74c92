namespace rnicsim {
namespace {

using Percentile = std::optional<double> Tail::*;

/// Whether most of the model's percentiles lie further above its typical latency than the measured ones do.
bool is_too_noisy(const Scenario& scenario, const std::vector<Measurement>& rows, Percentile percentile) {
    const std::vector<NoisyLatency> model = predict_tails(scenario, rows);
    std::size_t above = 0;
    for (std::size_t i = 0; i < rows.size(); ++i) {
        const double excess = (model[i].tail.*percentile).value_or(0) - model[i].typical;
        if (excess > (rows[i].tail.*percentile).value_or(0) - rows[i].value) ++above;
    }
    return 2 * above > rows.size();
}

/// By halving: a percentile of a random sample has no slope that can be trusted, but it does rise with the length.
FittedParameter fit_stall(Scenario& scenario, const std::string& path, host::Stalls::Parameters start,
                          const std::vector<Measurement>& rows, Percentile percentile,
                          const std::function<void()>& progress) {
    constexpr int halvings = 7;
    constexpr double shortest = 10;
    const double longest = to_nanoseconds(start.interval) / 4;
    double shorter = shortest;
    double longer = longest;
    const auto middle = [&] { return std::sqrt(shorter * longer); };
    const auto text = [&] { return fmt::format("{:.0f} ns", std::floor(middle())); };
    for (int step = 0; step < halvings; ++step) {
        progress();
        scenario.set(path, text());
        const double tried = middle();
        (is_too_noisy(scenario, rows, percentile) ? longer : shorter) = tried;
    }
    scenario.set(path, text());
    using enum FittedParameter::Verdict;
    return {path, format_duration(start.mean), text(), shorter == shortest || longer == longest ? at_bound : settled};
}

} // namespace

std::vector<Measurement> with_tails(const std::vector<Measurement>& measurements) {
    std::vector<Measurement> kept;
    std::copy_if(measurements.begin(), measurements.end(), std::back_inserter(kept),
                 [](const Measurement& row) { return row.bytes() <= 64 * KiB && (row.tail.p99 || row.tail.p999); });
    return kept;
}

std::vector<FittedParameter> fit_noise(Scenario scenario, const std::vector<Measurement>& tails,
                                       const std::set<std::string>& fixed, const std::function<void()>& progress) {
    const host::NoiseParameters start = scenario.every_host.node.host.noise;
    std::vector<FittedParameter> fitted;
    const auto fit = [&](const std::string& path, const host::Stalls::Parameters& stalls, Percentile percentile) {
        std::vector<Measurement> rows;
        std::copy_if(tails.begin(), tails.end(), std::back_inserter(rows),
                     [&](const Measurement& row) { return (row.tail.*percentile).has_value(); });
        if (!rows.empty() && !fixed.contains(path))
            fitted.push_back(fit_stall(scenario, path, stalls, rows, percentile, progress));
    };
    // The rare long stalls come first, because the frequent short ones do little to the highest percentile.
    fit("noise.cpu_stall", start.cpu, &Tail::p999);
    if (scenario.simulation.timing == "at") fit("noise.memory_stall", start.memory, &Tail::p99);
    return fitted;
}

} // namespace rnicsim
