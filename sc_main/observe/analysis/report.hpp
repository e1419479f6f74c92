#pragma once

#include <rnicsim/observe/analysis/chart.hpp>
#include <rnicsim/observe/analysis/explainer.hpp>
#include <rnicsim/observe/analysis/time_series.hpp>

namespace rnicsim {

using ParameterValues = std::vector<std::pair<std::string, std::string>>;

/// What a run adds to its report.
struct ReportExtras {
    std::vector<std::string> failures;
    std::vector<Chart> charts;
    const TimeSeries* series = nullptr;
};

/// A chart has four colours, and of the latencies those go to the median, the mean and the two percentiles.
inline bool is_charted(std::string_view column) {
    return column != "lat_min_us" && column != "lat_max_us" && column != "lat_stdev_us";
}

/// One page: results, curves, the extras, and for each explanation its latency distribution, stages and utilisation.
std::string html_report(const std::string& title, const std::vector<Table>& results, const ReportExtras& extras,
                        const std::vector<Explanation>& explanations, const ParameterValues& parameters);

} // namespace rnicsim
