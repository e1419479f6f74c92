#pragma once

#include <rnicsim/scenario/scenario.hpp>
#include <rnicsim/studies/measurements.hpp>

namespace rnicsim {

/// What the model gives for each measurement, in its unit. A long bandwidth test is not run whole: its time is
/// linear in its length, so two short ones give it. Throws InputError if the model cannot run one.
std::vector<double> predict(const Scenario& scenario, const std::vector<Measurement>& measurements);

} // namespace rnicsim
