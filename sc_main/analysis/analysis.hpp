#pragma once

#include <rnicsim/platform/analysis/report.hpp>
#include <rnicsim/platform/run_options.hpp>
#include <rnicsim/platform/scenario.hpp>
#include <rnicsim/tlm/output_file.hpp>

namespace rnicsim {

/// Serves a run's --explain, --report and --trace.
class Analysis {
public:
    static bool wanted(const RunOptions& options) {
        return options.explain || !options.report.empty() || !options.timeline.empty() ||
               options.waves.follow.has_value();
    }

    /// Throws InputError.
    Analysis(const RunOptions& options, const Scenario& scenario);

    /// Leaves the old files as they are.
    void discard() {
        report_.reset();
        timeline_.reset();
    }
    /// Writes the files and adds the explanation to `results`. Returns what went wrong.
    std::vector<std::string> finish(std::vector<Table>& results);

    Explainer explainer;

private:
    RunOptions options_;
    ParameterValues parameters_;
    std::optional<OutputFile> report_;
    std::optional<OutputFile> timeline_;
};

} // namespace rnicsim
