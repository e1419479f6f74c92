#include "command.hpp"
#include <rnicsim/studies/sweep_report.hpp>
#include <rnicsim/studies/sweep_store.hpp>
#include <rnicsim/studies/workers.hpp>
#include <rnicsim/support/output_file.hpp>
#include <rnicsim/support/progress.hpp>
#include <rnicsim/support/quantities.hpp>
#include <rnicsim/support/temporary_folder.hpp>
#include <rnicsim/support/text.hpp>

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

namespace rnicsim::cli {
namespace {

/// Checks a `perf.NAME` setting against the perf command's own options.
std::vector<std::string> perf_words(const std::string& name, const std::string& value) {
    const DeclaredCommand perf("perf");
    std::vector<std::string_view> names;
    std::vector<const Options::Option*> found;
    for (const Options::Option& option : perf.options.all()) {
        if (option.group != "Options" || option.names.find("--") == std::string::npos || option.names == "--scenario")
            continue;
        names.push_back(std::string_view(option.names).substr(option.names.find("--") + 2));
        found.push_back(&option);
    }
    const std::size_t index = in_context("perf." + name, [&] { return parse_choice(name, names); });
    const std::string word = "--" + std::string(names[index]);
    if (found[index]->kind == Options::Kind::flag)
        return parse_boolean(value) ? std::vector{word} : std::vector<std::string>{};
    in_context("perf." + name, [&] { found[index]->take(value); });
    return {word + "=" + value};
}

std::string shell_quoted(const std::string& word) {
    std::string quoted = "'";
    for (const char letter : word) quoted += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
    return quoted + "'";
}

class Sweep final : public Command {
public:
    void declare(Options& options) override {
        options.argument("FILE", file_, "A sweep in TOML: each key with a list of values is an axis");
        options.text("-o,--output", "FILE", output_,
                     "Write CSV, or JSON if the name ends in .json; makes the sweep resumable");
        options.text("--report", "FILE.html", report_, "Write one page that lays the points side by side");
        options.number("-j,--jobs", jobs_, {1, 1000},
                       "Points at once (all cores); with a runner, how many jobs it gets");
        options.value(
            "--runner", "local|parallel|slurm",
            [this](const std::string& text) { runner_ = runners.at(parse_choice(text, runners)); },
            "Hand the points to GNU parallel or to a Slurm job array");
        options.value(
            "--runner-option", "WORD", [this](const std::string& word) { runner_options_.push_back(word); },
            "Pass a word on to parallel or sbatch");
        options.number("--shares", shares_, {1, 1000}, "For runners: cut the points into this many shares");
        options.number("--share", share_, {0, 999}, "For runners: run only this share, and merge nothing");
        options.flag("--quiet", overrides_.quiet, "Show no progress or notes");
        options.output_format(format_);
        options.parameter_options(overrides_);
    }

    int run() override {
        check_options();
        const SweepPlan plan(file_, overrides_, perf_words);
        std::optional<OutputFile> output;
        if (!output_.empty()) output.emplace(output_, "--output");
        std::optional<OutputFile> report;
        if (!report_.empty()) report.emplace(report_, "--report");
        const bool resumable = output && !output->is_stream();
        if (!resumable && (runner_ != "local" || shares_ != 0)) {
            throw InputError("a runner needs --output, in a folder that all of its machines share");
        }
        std::optional<TemporaryFolder> scratch;
        const SweepFolder folder(resumable ? output->target() + ".points"
                                           : scratch.emplace("rnicsim-sweep").path().string(),
                                 shares_ != 0 ? SweepFolder::User::share : SweepFolder::User::sweep);
        SweepStore store(plan, folder, RNICSIM_VERSION, progress_line());
        std::vector<std::size_t> points = store.unfinished();
        if (shares_ != 0) {
            std::erase_if(points, [this](std::size_t index) { return index % shares_ != share_; });
            store.run(points, std::max<std::uint64_t>(jobs_, 1));
            return 0;
        }
        if (points.size() < plan.size())
            note(fmt::format("{} of {} points are done already", plan.size() - points.size(), plan.size()));
        try {
            if (!points.empty() && runner_ == "local") store.run(points, jobs_ != 0 ? jobs_ : usable_cores());
            if (!points.empty() && runner_ != "local") hand_over(folder, plan.size());
            if (!points.empty() && store.unfinished().size() == plan.size())
                throw std::runtime_error("no point has run");
            const int status = write_results(store, output);
            if (report) {
                report->write(sweep_report("rnicsim sweep " + file_, store.merge(false).table, plan.axes()));
                note("Report written to " + report_);
            }
            if (store.unfinished().empty()) folder.remove_points();
            return status;
        } catch (const std::runtime_error& error) {
            throw std::runtime_error(error.what() +
                                     std::string(resumable ? "; the same command resumes the sweep" : ""));
        }
    }

private:
    static constexpr auto runners = std::to_array<std::string_view>({"local", "parallel", "slurm"});
    static constexpr std::uint64_t no_share = ~0ULL;
    static constexpr std::size_t many_rows = 10'000; ///< whose text takes a while to make

    void check_options() const {
        if (runner_ == "local" && !runner_options_.empty())
            throw InputError("--runner-option needs --runner parallel or --runner slurm");
        if (shares_ == 0 && share_ == no_share) return;
        if (share_ >= shares_) throw InputError("--shares N and --share go together, and the share is below N");
        if (runner_ != "local" || format_ || !report_.empty())
            throw InputError("a share takes neither --runner nor --format nor --report");
    }

    void note(const std::string& text) const {
        if (!overrides_.quiet) fmt::print(stderr, "{}\n", text);
    }

    /// The line is taken away at the end of each pass, so that notes and results start a line of their own.
    SweepStore::Progress progress_line() const {
        const auto line = std::make_shared<std::optional<ProgressLine>>();
        return [line, silent = overrides_.quiet || shares_ != 0](std::string_view verb, std::size_t count,
                                                                 std::size_t total) {
            if (count == total || silent) return line->reset();
            ProgressLine& shown = *line ? **line : line->emplace();
            if (shown.due()) shown.show(fmt::format("{} of {} points {}", count, total, verb));
        };
    }

    /// The runner starts a script for each share, which runs this command again on that share alone.
    void hand_over(const SweepFolder& folder, std::size_t points) const {
        const std::size_t shares = std::min<std::size_t>(points, jobs_ != 0 ? jobs_ : 1000);
        std::string command =
            "exec " + shell_quoted(program_) + " sweep " + shell_quoted(std::filesystem::absolute(file_));
        command += " " + shell_quoted("--output=" + output_);
        for (const std::string& preset : overrides_.presets) command += " " + shell_quoted("--preset=" + preset);
        for (const auto& item : overrides_.assignments)
            command += " " + shell_quoted("--set=" + item.path + "=" + item.value);
        const std::string script = folder.share_script();
        OutputFile(script).write(
            fmt::format("#!/bin/sh\ncd {} || exit\n{} --shares={} --share=\"${{1:-$SLURM_ARRAY_TASK_ID}}\"\n",
                        shell_quoted(std::filesystem::current_path()), command, shares));

        std::vector<std::string> words;
        if (runner_ == "slurm") {
            words = {"sbatch", "--wait", "--job-name=rnicsim-sweep", "--output=/dev/null",
                     fmt::format("--array=0-{}", shares - 1)};
            words.insert(words.end(), runner_options_.begin(), runner_options_.end());
            words.push_back(script);
        } else {
            setenv("RNICSIM_SHARE_SCRIPT", script.c_str(),
                   1); // so that parallel finds no replacement string in the path
            words = {"parallel", "--env", "RNICSIM_SHARE_SCRIPT"};
            if (!overrides_.quiet && isatty(STDERR_FILENO) != 0) words.emplace_back("--bar");
            words.insert(words.end(), runner_options_.begin(), runner_options_.end());
            words.insert(words.end(), {"sh \"$RNICSIM_SHARE_SCRIPT\" {}", ":::"});
            for (std::size_t share = 0; share < shares; ++share) words.push_back(std::to_string(share));
        }
        run_runner(words);
        std::filesystem::remove(script);
    }

    void run_runner(std::vector<std::string>& words) const {
        const auto work = [&words](std::size_t) {
            std::vector<char*> pointers(words.size() + 1);
            std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
            dup2(STDERR_FILENO, STDOUT_FILENO);
            execvp(pointers[0], pointers.data());
            fmt::print(stderr, "rnicsim: cannot run {}: {}\n", words[0], std::strerror(errno));
            return 127;
        };
        run_in_children(1, 1, work, [&](std::size_t, int status) {
            if (status != 0) note(words[0] + " reported a failure");
        });
    }

    int write_results(SweepStore& store, std::optional<OutputFile>& output) const {
        const OutputFormat by_name = output_.ends_with(".json") ? OutputFormat::json : OutputFormat::csv;
        const OutputFormat format = format_.value_or(output ? by_name : OutputFormat::table);
        auto [table, failures, warnings] = store.merge(format != OutputFormat::table);
        if (table.rows.size() >= many_rows) note(fmt::format("Writing {} rows", table.rows.size()));
        std::vector<Table> tables;
        tables.push_back(std::move(table)); // a braced list would copy it
        const std::string text = format_tables(tables, format);
        if (output) {
            output->write(text);
            note("Results written to " + output_);
        } else {
            fmt::print("{}", text);
        }
        if (!warnings.empty()) {
            fmt::print(stderr, "rnicsim: warning: {}{}\n", warnings[0],
                       warnings.size() > 1 ? fmt::format(". See the messages of {} more", warnings.size() - 1) : "");
        }
        if (failures != 0) fmt::print(stderr, "rnicsim: {} of the points failed or did not run\n", failures);
        return failures == 0 ? 0 : 1;
    }

    const std::string program_ = std::filesystem::read_symlink("/proc/self/exe");
    std::string file_;
    std::string output_;
    std::string report_;
    RunOptions overrides_;
    std::optional<OutputFormat> format_;
    std::string_view runner_ = "local";
    std::vector<std::string> runner_options_;
    std::uint64_t jobs_ = 0;
    std::uint64_t shares_ = 0;
    std::uint64_t share_ = no_share;
};

const bool has_sweep = add_command<Sweep>("sweep", "Run a grid of parameters, on all cores or on many machines");

} // namespace
} // namespace rnicsim::cli
