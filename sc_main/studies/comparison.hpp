/// What a calibration shows and writes.
#pragma once

#include <rnicsim/studies/fit.hpp>
#include <rnicsim/support/table.hpp>

namespace rnicsim {

/// "results": the model beside each measurement.
Table comparison_table(const std::vector<Measurement>& measurements, const std::vector<double>& predictions);
/// "errors": the median and largest error, and the share within 10%, for latency and for bandwidth.
Table error_table(const std::vector<Measurement>& measurements, const std::vector<double>& predictions);
/// Why the model is too far from the measurements to stand for them. Empty if it is near enough.
std::string misfit(const std::vector<Measurement>& measurements, const std::vector<double>& predictions);
/// A chart for each test.
std::string comparison_svg(const std::string& title, const std::vector<Measurement>& measurements,
                           const std::vector<double>& predictions);

/// "parameters": where each fitted one started and ended, and whether the data settled it.
Table parameter_verdicts(const std::vector<FittedParameter>& fitted);
/// A preset of all that differs from the defaults, which says where each value came from.
std::string preset_text(const std::string& description, const Scenario& scenario,
                        const std::vector<std::string>& adopted, const std::vector<FittedParameter>& fitted);

} // namespace rnicsim
