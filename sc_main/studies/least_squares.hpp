/// Finds where a model's errors are least, with a loss that stray points pull little, and a weak prior at the start.
#pragma once

#include <functional>
#include <vector>

namespace rnicsim {

struct Unknown {
    double start;
    double usual; ///< a second place to set out from
    double least;
    double most;
    double spread; ///< the prior's standard deviation
};

struct Estimate {
    double value;
    double deviation; ///< what the measurements leave of the spread
};

/// The model's error at each measurement, in standard deviations, for these values of the unknowns.
using ErrorFunction = std::function<std::vector<double>(const std::vector<double>&)>;

/// What is minimised.
double cost_of(const std::vector<Unknown>& unknowns, const std::vector<double>& values,
               const std::vector<double>& errors);

std::vector<Estimate> least_squares(const std::vector<Unknown>& unknowns, const ErrorFunction& errors);

} // namespace rnicsim
