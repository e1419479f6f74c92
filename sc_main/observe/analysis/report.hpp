#pragma once

#include <rnicsim/observe/analysis/explainer.hpp>

namespace rnicsim {

using ParameterValues = std::vector<std::pair<std::string, std::string>>;

/// One page that needs no other file and no script: results, curves, and for each explanation its latency
/// distribution, stages and utilisation.
std::string html_report(const std::string& title, const std::vector<Table>& results,
                        const std::vector<Explanation>& explanations, const ParameterValues& parameters);

} // namespace rnicsim
