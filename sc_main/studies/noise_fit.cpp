#include <rnicsim/studies/noise_fit.hpp>

#include <rnicsim/studies/prediction.hpp>
#include <rnicsim/support/quantities.hpp>

#include <cmath>

namespace rnicsim {
namespace {

/// The search for the length of one kind of stall, in nanoseconds. A percentile of a random sample has no slope that
/// can be trusted, but it does rise with the length.
struct StallSearch {
    std::string path;
    host::Stalls::Parameters start;
    std::optional<double> Tail::*percentile;
    double shorter = 10;
    double longer = to_nanoseconds(start.interval) / 4;
    bool was_short = false;
    bool was_long = false;

    double middle() const { return std::sqrt(shorter * longer); }
    std::string text() const { return fmt::format("{:.0f} ns", std::floor(middle())); }

    void narrow(const std::vector<Measurement>& rows, const std::vector<NoisyLatency>& model) {
        int votes = 0;
        for (std::size_t i = 0; i < rows.size(); ++i) {
            if (const std::optional<double> measured = rows[i].tail.*percentile)
                votes +=
                    (model[i].tail.*percentile).value_or(0) - model[i].typical > *measured - rows[i].value ? 1 : -1;
        }
        (votes > 0 ? longer : shorter) = middle();
        (votes > 0 ? was_long : was_short) = true;
    }
};

} // namespace

std::vector<Measurement> with_tails(const std::vector<Measurement>& measurements) {
    std::vector<Measurement> kept;
    std::copy_if(measurements.begin(), measurements.end(), std::back_inserter(kept),
                 [](const Measurement& row) { return row.bytes() <= 64 * KiB && (row.tail.p99 || row.tail.p999); });
    return kept;
}

std::vector<FittedParameter> fit_noise(Scenario scenario, const std::vector<Measurement>& tails,
                                       const std::set<std::string>& fixed, const std::function<void()>& progress) {
    constexpr int halvings = 7;
    const host::NoiseParameters& noise = scenario.every_host.node.host.noise;
    std::vector<StallSearch> searches{{"noise.memory_stall", noise.memory, &Tail::p99},
                                      {"noise.cpu_stall", noise.cpu, &Tail::p999}};
    std::erase_if(searches, [&](const StallSearch& search) {
        const auto shows = [&search](const Measurement& row) { return (row.tail.*search.percentile).has_value(); };
        return fixed.contains(search.path) || std::ranges::none_of(tails, shows);
    });
    for (int step = 0; step < halvings && !searches.empty(); ++step) {
        progress();
        for (const StallSearch& search : searches) scenario.set(search.path, search.text());
        const std::vector<NoisyLatency> model = predict_tails(scenario, tails);
        for (StallSearch& search : searches) search.narrow(tails, model);
    }
    std::vector<FittedParameter> fitted;
    for (const StallSearch& search : searches) {
        using enum FittedParameter::Verdict;
        fitted.push_back({search.path, format_duration(search.start.mean), search.text(),
                          search.was_short && search.was_long ? settled : at_bound});
    }
    return fitted;
}

} // namespace rnicsim
