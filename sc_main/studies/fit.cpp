#include <rnicsim/studies/fit.hpp>

#include <rnicsim/studies/least_squares.hpp>
#include <rnicsim/studies/prediction.hpp>
#include <rnicsim/support/quantities.hpp>
#include <rnicsim/tlm/parameter_table.hpp>

#include <cmath>

namespace rnicsim {
namespace {

/// The relative error that counts as one standard deviation of a measurement.
constexpr double measurement_noise = 0.02;

/// A parameter that the fit may move, in nanoseconds or Gb/s.
struct Knob {
    std::vector<std::string> paths; ///< all get the same value
    bool is_rate;
    double least;
    double most;
    double spread; ///< the prior's standard deviation, of the logarithm

    // The offset lets a delay start from zero.
    double offset() const { return is_rate ? 0 : 20; }
    double position(double value) const { return std::log(value + offset()); }
    double value_in(Scenario& scenario) const {
        const std::string text = ParameterTable(scenario).at(paths[0]).get();
        return is_rate ? parse_bit_rate(text).bits_per_second / 1e9 : to_nanoseconds(parse_duration(text));
    }
    std::string text(double position) const {
        const double value = std::max(0.0, std::exp(position) - offset());
        return is_rate ? fmt::format("{:.2f} Gb/s", value) : fmt::format("{:.1f} ns", value);
    }
};

std::vector<Knob> knobs_for(const Scenario& scenario) {
    const net::Mac::Parameters& port = scenario.every_host.node.adapter.mac;
    const double rate = port.rate.bits_per_second / 1e9;
    std::vector<Knob> knobs{
        {{"cpu.mmio_write"}, false, 10, 2000, 1.2},
        {{"cpu.combined_line"}, false, 5, 200, 0.8},
        {{"root_complex.mmio_latency"}, false, 30, 1500, 0.8},
        {{"pcie.latency"}, false, 30, 600, 0.5},
        {{"adapter.roce.transmit_latency", "adapter.roce.receive_latency"}, false, 40, 1500, 0.6},
        {{"adapter.roce.gather_latency"}, false, 0, 800, 1.2},
        {{"adapter.roce.response_latency"}, false, 0, 1000, 1.2},
        {{"adapter.roce.atomic_latency"}, false, 0, 1000, 1.2},
        {{"adapter.roce.message_gap"}, false, 0, 1000, 1.0},
        {{"adapter.roce.buffer_rate"}, true, 1.25 * rate, 6400, 1.5},
    };
    // Ethernet's framing is modelled exactly; InfiniBand's flow-control packets and error correction are not.
    if (port.wire_framing() == net::Framing::infiniband)
        knobs.push_back({{"adapter.mac.rate"}, true, 0.9 * rate, rate, 0.03});
    return knobs;
}

/// Very large messages take long to simulate and say nothing that those of 256 KiB do not.
std::vector<Measurement> informative(const std::vector<Measurement>& all) {
    std::vector<Measurement> kept;
    std::copy_if(all.begin(), all.end(), std::back_inserter(kept), [&all](const Measurement& row) {
        return row.bytes() <= 256 * KiB || std::ranges::none_of(all, [&row](const Measurement& other) {
                   return other.test == row.test && other.bytes() >= 64 * KiB && other.bytes() < row.bytes();
               });
    });
    return kept;
}

/// The bounds widen to take in the start, which the user may know better.
Unknown unknown_of(const Knob& knob, Scenario& scenario) {
    Scenario defaults;
    const double start = knob.value_in(scenario);
    return {.start = knob.position(start),
            .usual = knob.position(std::clamp(knob.value_in(defaults), knob.least, std::max(knob.least, knob.most))),
            .least = knob.position(std::min(knob.least, start)),
            .most = knob.position(std::max(knob.most, start)),
            .spread = knob.spread};
}

FittedParameter::Verdict verdict_on(const Unknown& unknown, const Estimate& estimate) {
    using enum FittedParameter::Verdict;
    const bool is_bound = estimate.value == unknown.least || estimate.value == unknown.most;
    if (is_bound && estimate.value != unknown.start) return at_bound;
    return estimate.deviation < unknown.spread / 3 ? settled : unsettled;
}

} // namespace

std::vector<FittedParameter> fit(Scenario& scenario, const std::vector<Measurement>& measurements,
                                 const std::function<void(unsigned)>& progress) {
    const std::vector<Measurement> rows = informative(measurements);
    const std::vector<Knob> knobs = knobs_for(scenario);
    std::vector<Unknown> unknowns;
    unknowns.reserve(knobs.size());
    for (const Knob& knob : knobs) unknowns.push_back(unknown_of(knob, scenario));

    const auto set = [&](const Knob& knob, double position) {
        for (const std::string& path : knob.paths) scenario.set(path, knob.text(position));
    };
    const auto errors_at = [&](const std::vector<double>& positions) {
        for (std::size_t k = 0; k < knobs.size(); ++k) set(knobs[k], positions[k]);
        std::vector<double> errors = predict(scenario, rows);
        for (std::size_t i = 0; i < errors.size(); ++i)
            errors[i] = std::log(errors[i] / rows[i].value) / measurement_noise;
        return errors;
    };
    unsigned step = 0;
    const std::vector<Estimate> estimates = least_squares(unknowns, errors_at, [&] { progress(++step); });

    std::vector<FittedParameter> fitted;
    for (std::size_t k = 0; k < knobs.size(); ++k) {
        const Knob& knob = knobs[k];
        set(knob, estimates[k].value);
        for (const std::string& path : knob.paths) {
            fitted.push_back({path, knob.text(unknowns[k].start), knob.text(estimates[k].value),
                              verdict_on(unknowns[k], estimates[k])});
        }
    }
    return fitted;
}

} // namespace rnicsim
