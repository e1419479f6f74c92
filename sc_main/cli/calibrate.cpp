#include "command.hpp"
#include <rnicsim/run/session.hpp>
#include <rnicsim/studies/comparison.hpp>
#include <rnicsim/studies/noise_fit.hpp>
#include <rnicsim/studies/preset_text.hpp>
#include <rnicsim/support/output_file.hpp>
#include <rnicsim/support/progress.hpp>
#include <rnicsim/support/text.hpp>

#include <numeric>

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
        if (!description_.empty() && output_.empty() && plot_.empty())
            throw InputError("--description goes into the preset or the plot, so it needs -o or --plot");
        const std::vector<Measurement> measurements = read_files();
        Scenario start;
        start.set("adapter.interface", "mlx5"); // as most adapters have
        // Gaps that one QP shows must not cap the rate of many.
        if (!compare_) start.set("adapter.roce.gap_per_qp", "true");
        Scenario scenario = scenario_of(run_, start);
        const std::vector<std::string> adopted = adopt_link(scenario, measurements, given_parameters());
        std::optional<OutputFile> preset;
        std::optional<OutputFile> plot;
        if (!output_.empty()) preset.emplace(output_, "-o");
        if (!plot_.empty()) plot.emplace(plot_, "--plot");
        note_link(scenario, adopted);

        const std::optional<Plateau> plateau = plateau_of(scenario, measurements);
        const Scenario unfitted = scenario;
        const std::vector<Measurement> tails = with_tails(measurements);
        std::vector<FittedParameter> fitted;
        std::vector<Fold> folds;
        if (!compare_) std::tie(fitted, folds) = fit(scenario, measurements, tails);
        const std::vector<double> predictions = predict(scenario, measurements);

        std::vector<Table> tables{comparison_table(measurements, predictions), error_table(measurements, predictions)};
        if (!compare_) tables.push_back(parameter_verdicts(fitted));
        if (!tails.empty()) tables.push_back(tail_table(tails, predict_tails(scenario, tails)));
        if (plateau && !compare_) tables.push_back(limit_table(*plateau, unfitted));
        if (!compare_) {
            add_prediction_errors(tables.front(), folds);
            tables.push_back(expected_error_table(folds));
        }
        const std::string fault = compare_ ? "" : misfit(measurements, predictions);
        if (preset && fault.empty())
            preset->write(preset_text(description_, scenario, adopted, fitted, record_of(measurements, folds)));
        if (plot) plot->write(comparison_svg(description_, measurements, predictions));
        fmt::print("{}", format_tables(tables, run_.format));
        if (fault.empty()) return 0;
        throw std::runtime_error(fmt::format("the fit failed{}: {}; check that all are from one system, and give what "
                                             "you know of its link, PCI Express and switch with --set",
                                             preset ? ", so " + output_ + " was not written" : "", fault));
    }

private:
    std::vector<Measurement> read_files() const {
        std::vector<Measurement> all;
        for (const std::string& file : files_) {
            std::vector<std::string> notes;
            const std::vector<Measurement> rows = parse_measurements(read_text_file(file, 64 * MiB), file, notes);
            all.insert(all.end(), rows.begin(), rows.end());
            for (const std::string& text : notes) note(text);
        }
        if (all.size() > most_measurements)
            throw InputError(fmt::format("there can be {} measurements at most", most_measurements));
        return all;
    }

    void note(const std::string& text) const {
        if (!run_.quiet) fmt::print(stderr, "{}\n", text);
    }

    /// A preset is where a fit starts, but what a comparison is about.
    GivenParameters given_parameters() const {
        GivenParameters given;
        for (const RunOptions::Assignment& item : run_.assignments)
            (compare_ ? given.compared : given.fixed).insert(item.path);
        // A host that is slower than the model's is a finding of a comparison, not a fact about the link.
        if (compare_) given.compared.insert("memory.bandwidth");
        if (given.compared.contains("adapter.roce.mtu")) given.fixed.insert("adapter.roce.mtu");
        for (const std::string& preset : run_.presets) {
            for (const Setting& setting : read_preset(preset))
                (compare_ ? given.compared : given.suggested).insert(setting.path);
        }
        return given;
    }

    void note_link(const Scenario& scenario, const std::vector<std::string>& adopted) const {
        std::string list;
        for (const auto& [path, value] : scenario.values()) {
            if (std::ranges::count(adopted, path) != 0)
                list += fmt::format("{}{} = {}", list.empty() ? "" : ", ", path, value);
        }
        if (!list.empty()) note("Taken from the results: " + list);
    }

    /// Sets the fitted parameters in `scenario`.
    std::pair<std::vector<FittedParameter>, std::vector<Fold>>
    fit(Scenario& scenario, const std::vector<Measurement>& measurements, const std::vector<Measurement>& tails) const {
        ProgressLine line;
        unsigned step = 0;
        std::string_view task = "the fit";
        const auto progress = [&] {
            ++step;
            if (!run_.quiet && line.due()) line.show(fmt::format("step {}: {}", step, task));
        };
        const std::set<std::string> fixed = given_parameters().fixed;
        Fitter fitter(scenario, measurements, fixed, progress);
        Fitter::Rows all(measurements.size());
        std::iota(all.begin(), all.end(), 0);
        std::vector<FittedParameter> fitted = fitter.fit(all);
        for (const FittedParameter& item : fitted) scenario.set(item.path, item.value);

        task = "the fit of the noise";
        for (const FittedParameter& item : fit_noise(scenario, tails, fixed, progress)) {
            scenario.set(item.path, item.value);
            fitted.push_back(item);
        }
        task = "fits with results left out";
        return {fitted, cross_validate(fitter, measurements)};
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
