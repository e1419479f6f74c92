#include <rnicsim/platform/cli/command.hpp>
#include <rnicsim/platform/progress.hpp>
#include <rnicsim/platform/session.hpp>
#include <rnicsim/platform/studies/comparison.hpp>
#include <rnicsim/platform/studies/files.hpp>
#include <rnicsim/platform/studies/prediction.hpp>
#include <rnicsim/tlm/text.hpp>

namespace rnicsim::cli {
namespace {

class Calibrate final : public Command {
public:
    void declare(Options& options) override {
        options.arguments("FILE", files_,
                          "Saved perftest output: terminal logs or JSON; or a CSV table of measurements");
        options.text("-o,--output", "FILE.toml", output_, "Write the fitted preset");
        options.text("--description", "TEXT", description_, "What the preset should say about the system");
        options.flag("--compare", compare_, "Fit nothing: only print the model beside the measurements");
        options.text("--plot", "FILE.svg", plot_, "Plot the model beside the measurements");
        options.flag("--quiet", run_.quiet, "Show no progress or notes");
        options.output_format(run_.format);
        options.parameter_options(run_);
    }

    int run() override {
        if (files_.empty()) throw InputError("name at least one file of perftest output");
        if (compare_ && !output_.empty()) throw InputError("--compare fits nothing, so there is no preset to write");
        const std::vector<Measurement> measurements = read_files();
        Scenario start;
        if (!compare_) start.set("adapter.interface", "mlx5"); // as most adapters have
        Scenario scenario = scenario_of(run_, start);

        std::vector<Table> tables;
        if (!compare_) tables.push_back(calibrate(scenario, measurements));
        const std::vector<double> predictions = predict(scenario, measurements);
        tables.insert(tables.begin(),
                      {comparison_table(measurements, predictions), error_table(measurements, predictions)});
        if (!plot_.empty()) write_file(plot_, comparison_svg(description_, measurements, predictions));
        fmt::print("{}", format_tables(tables, run_.format));
        return 0;
    }

private:
    std::vector<Measurement> read_files() const {
        std::vector<Measurement> all;
        for (const std::string& file : files_) {
            std::vector<std::string> notes;
            const std::vector<Measurement> rows = parse_measurements(read_text_file(file, 64 * MiB), file, notes);
            all.insert(all.end(), rows.begin(), rows.end());
            for (const std::string& note : notes) fmt::print(stderr, "{}\n", note);
        }
        if (all.size() > most_measurements)
            throw InputError(fmt::format("there can be {} measurements at most", most_measurements));
        return all;
    }

    Table calibrate(Scenario& scenario, const std::vector<Measurement>& measurements) const {
        const bool link_is_given = !run_.presets.empty() || std::ranges::count(run_.assignments, "adapter.mac.rate",
                                                                               &RunOptions::Assignment::path) != 0;
        const std::vector<std::string> adopted = adopt_setup(scenario, measurements, link_is_given);
        std::vector<FittedParameter> fitted;
        {
            ProgressLine line;
            fitted = fit(scenario, measurements, [&](unsigned step) {
                if (!run_.quiet && line.due()) line.show(fmt::format("step {} of the fit", step));
            });
        }
        if (!output_.empty()) write_file(output_, preset_text(description_, scenario, adopted, fitted));
        return parameter_verdicts(fitted);
    }

    RunOptions run_;
    std::vector<std::string> files_;
    std::string output_;
    std::string description_;
    std::string plot_;
    bool compare_ = false;
};

const bool has_calibrate = add_command<Calibrate>("calibrate", "Fit a preset to perftest output from real machines");

} // namespace
} // namespace rnicsim::cli
