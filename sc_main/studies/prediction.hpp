#pragma once

#include <rnicsim/scenario/scenario.hpp>
#include <rnicsim/studies/measurements.hpp>

namespace rnicsim {

/// What the model gives for each measurement without noise, in its unit. A long bandwidth test is not run whole: its
/// time is linear in its length, so two short ones give it. Throws InputError if the model cannot run one.
std::vector<double> predict(Scenario scenario, const std::vector<Measurement>& measurements);

/// In microseconds.
struct NoisyLatency {
    double typical = 0;
    Tail tail;
};

/// What the model gives for each latency with noise, in up to 2,000 iterations.
std::vector<NoisyLatency> predict_tails(Scenario scenario, const std::vector<Measurement>& measurements);

} // namespace rnicsim
