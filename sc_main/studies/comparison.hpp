/// What a calibration shows.
#pragma once

#include <rnicsim/studies/cross_validation.hpp>
#include <rnicsim/studies/link_setup.hpp>
#include <rnicsim/studies/prediction.hpp>
#include <rnicsim/support/table.hpp>

namespace rnicsim {

/// "results": the model beside each measurement.
Table comparison_table(const std::vector<Measurement>& measurements, const std::vector<double>& predictions);
/// Adds each measurement's error in the fits that it was left out of.
void add_prediction_errors(Table& results, std::span<const Fold> folds);
/// "expected_error": how well each part was predicted that was left out, and all operations and all sizes.
Table expected_error_table(std::span<const Fold> folds);
/// "tails": the model's percentiles with noise beside the measured ones.
Table tail_table(const std::vector<Measurement>& tails, const std::vector<NoisyLatency>& model);
/// "limit": what holds back large messages.
Table limit_table(const Plateau& plateau, const Scenario& scenario);
/// "errors": the median and largest error, and the share within 10%, for latency and for bandwidth.
Table error_table(const std::vector<Measurement>& measurements, const std::vector<double>& predictions);
/// Why the model is too far from the measurements to stand for them. Empty if it is near enough.
std::string misfit(const std::vector<Measurement>& measurements, const std::vector<double>& predictions);
/// A chart for each test.
std::string comparison_svg(const std::string& title, const std::vector<Measurement>& measurements,
                           const std::vector<double>& predictions);

/// "parameters": where each fitted one started and ended, and whether the data settled it.
Table parameter_verdicts(const std::vector<FittedParameter>& fitted);

} // namespace rnicsim
