#pragma once

#include <rnicsim/platform/analysis/report.hpp>
#include <rnicsim/platform/run_options.hpp>
#include <rnicsim/platform/scenario.hpp>
#include <rnicsim/tlm/trace_file.hpp>

namespace rnicsim {

/// Serves a run's --explain, --report and --trace.
class Analysis {
public:
    static bool wanted(const RunOptions& options) {
        return options.explain || !options.report.empty() || !options.timeline.empty() ||
               options.waves.follow.has_value();
    }

    /// Makes the files at once, so that a bad path is refused before the run. Throws InputError.
    Analysis(const RunOptions& options, const Scenario& scenario);

    /// Writes the files and adds the explanation to `results`. Returns what went wrong, if anything.
    std::string finish(std::vector<Table>& results);

    Explainer explainer;

private:
    RunOptions options_;
    ParameterValues parameters_;
    std::optional<TraceFile> report_;
    std::optional<TraceFile> timeline_;
};

} // namespace rnicsim
