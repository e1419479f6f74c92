#include <rnicsim/studies/sweep_plan.hpp>

#include <rnicsim/run/session.hpp>
#include <rnicsim/support/run_files.hpp>
#include <rnicsim/support/text.hpp>
#include <rnicsim/workloads/patterns.hpp>
#include <rnicsim/workloads/perf_run.hpp>

#include <fmt/format.h>

#include <filesystem>

namespace rnicsim {
namespace {

/// Whether a word of perf's command line means anything to the test.
bool is_for_test(const std::string& word, const Setting& test) {
    const driver::PerfOptions options = in_context(test.place, [&test] { return perf_test_named(test.value); });
    if (word.starts_with("--outs=")) return options.is_read_or_atomic();
    return !word.starts_with("--rx-depth=") || word == "--rx-depth=1" || options.opcode == Opcode::send;
}

/// Leaves out of a point the fabric's settings that its place on an axis overrules. Says whether there were any.
bool drop_what_an_axis_overrules(RunOptions& run, const Scenario& scenario, const std::vector<const Setting*>& point) {
    return std::erase_if(run.assignments, [&](const RunOptions::Assignment& item) {
               return std::ranges::any_of(point,
                                          [overruler = scenario.overruler_of(item.path)](const Setting* setting) {
                                              return setting->in_array && setting->path == overruler;
                                          });
           }) != 0;
}

/// Leaves out of a point the settings that are there for another value of the axis traffic.pattern.
void drop_what_other_patterns_take(RunOptions& run, const TrafficParameters& own,
                                   const std::vector<std::vector<Setting>>& keys) {
    const auto axis = std::ranges::find(keys, "traffic.pattern", [](const auto& values) { return values[0].path; });
    if (axis == keys.end()) return;
    for (const Setting& setting : *axis) {
        TrafficParameters other = own;
        other.pattern = lower_case(setting.value);
        std::erase_if(run.assignments, [&](const RunOptions::Assignment& item) {
            return !why_unused(item.path, own).empty() && why_unused(item.path, other).empty();
        });
    }
}

/// So that a point shows the number of hosts that its run will have.
void fit_hosts_to_flow_file(Scenario& scenario) {
    if (scenario.traffic.pattern != "flows" || scenario.hosts_chosen) return;
    try {
        if (std::filesystem::is_regular_file(scenario.traffic.flows))
            scenario.fabric.hosts = make_workload(scenario).hosts;
    } catch (const InputError&) {
        return; // the point's run will say why
    }
}

const SweepPlan::Base& base_of(const RunOptions& run, SweepPlan::Bases& bases) {
    static const std::size_t common_values = Scenario().values().size();
    const SweepPlan::Bases::key_type key{run.presets, run.scenario_file};
    if (const auto known = bases.find(key); known != bases.end()) return known->second;
    RunOptions files;
    std::tie(files.presets, files.scenario_file) = key;
    const Scenario scenario = scenario_of(files);
    const SweepPlan::Values values = scenario.values();
    return bases[key] = {scenario, {values.begin() + common_values, values.end()}};
}

} // namespace

SweepPlan::Values SweepPlan::Point::values() const {
    Values all = typed;
    for (auto& [path, value] : scenario.values()) {
        const auto known = std::ranges::find(typed, path, &Values::value_type::first);
        if (known == typed.end()) {
            all.emplace_back(std::move(path), std::move(value));
        } else if (!Scenario::names_file(path)) {
            all[known - typed.begin()].second = std::move(value);
        }
    }
    return all;
}

SweepPlan::SweepPlan(const std::string& file, RunOptions overrides, PerfWords perf_words)
    : file_(file), overrides_(std::move(overrides)), perf_words_(std::move(perf_words)) {
    for (Setting& setting : read_settings_file(file, EmptyLists::refused)) {
        auto key =
            std::ranges::find(keys_, setting.path, [](const std::vector<Setting>& values) { return values[0].path; });
        if (key == keys_.end()) key = keys_.emplace(keys_.end());
        key->push_back(std::move(setting));
    }
    const auto others = std::stable_partition(keys_.begin(), keys_.end(),
                                              [](const std::vector<Setting>& values) { return values[0].in_array; });
    axes_ = others - keys_.begin();
    if (axes_ == 0) throw InputError(file + ": no key has a list of values, so there is nothing to sweep");
    refuse_overridden_axes();

    std::vector<const Setting*> first;
    for (const std::vector<Setting>& values : keys_) {
        size_ *= values.size();
        if (size_ > most_points)
            throw InputError(fmt::format("{}: a sweep can have {} points at most", values[0].place, most_points));
        first.push_back(values.data());
    }
    bool reads_flows = false;
    Bases bases;
    for (std::size_t key = 0; key < axes_; ++key) {
        std::vector<const Setting*> settings = first;
        for (const Setting& value : keys_[key]) {
            settings[key] = &value;
            reads_flows = point_of(settings, bases).reads_flows || reads_flows;
        }
    }
    for (const Setting* setting : first) {
        if (setting->path == "traffic.flows" && setting->in_array && !reads_flows)
            throw InputError(setting->place + ": traffic.flows is an axis, but traffic.pattern is never \"flows\"");
    }
}

void SweepPlan::refuse_overridden_axes() const {
    // Naming a flow file chooses the pattern too.
    const auto chooses_pattern = [](const std::string& path) {
        return path == "traffic.pattern" || path == "traffic.flows";
    };
    for (const std::vector<Setting>& values : std::span(keys_).first(axes_)) {
        const Setting& axis = values[0];
        const auto refuse = [&axis](const std::string& option) {
            throw InputError(fmt::format("{}: {} is an axis, and {} would override all of its values; leave one out",
                                         axis.place, axis.path, option));
        };
        if (axis.path == "preset" && !overrides_.presets.empty()) refuse("--preset");
        for (const auto& [option, path, value] : overrides_.assignments) {
            if (path == axis.path || (chooses_pattern(path) && chooses_pattern(axis.path) && value != "flows"))
                refuse(option == "--set" ? "--set " + path : option);
        }
    }
}

std::vector<std::string> SweepPlan::words_for(const Setting& setting, const std::vector<const Setting*>& point) const {
    const auto test = std::ranges::find(point, "perf.test", &Setting::path);
    if (test == point.end()) throw InputError(setting.place + ": perf.test must name the test");
    const std::vector<Setting>& all_tests = keys_[test - point.begin()];
    auto known = known_words_.find({setting.path, setting.value});
    if (known == known_words_.end()) {
        auto checked = in_context(setting.place, [&] { return perf_words_(setting.path.substr(5), setting.value); });
        known = known_words_.emplace(std::pair(setting.path, setting.value), std::move(checked)).first;
    }
    std::vector<std::string> words;
    for (const std::string& word : known->second) {
        if (std::ranges::none_of(all_tests, [&word](const Setting& other) { return is_for_test(word, other); }))
            throw InputError(
                fmt::format("{}: {} has no effect on any test of this sweep", setting.place, setting.path));
        if (is_for_test(word, **test)) words.push_back(word);
    }
    return words;
}

SweepPlan::Point SweepPlan::point(std::size_t index, Bases& bases) const {
    std::vector<const Setting*> settings(keys_.size());
    for (std::size_t key = keys_.size(); key-- > 0; index /= keys_[key].size())
        settings[key] = &keys_[key][index % keys_[key].size()];
    return point_of(settings, bases);
}

SweepPlan::Point SweepPlan::point_of(const std::vector<const Setting*>& settings, Bases& bases) const {
    const auto beside_file = [this](const std::string& path) -> std::string {
        return std::filesystem::absolute(std::filesystem::path(file_).parent_path() / path);
    };
    Point point;
    RunOptions run;
    std::string test;
    std::vector<std::string> words;
    for (const Setting* setting : settings) {
        const auto& [path, value, place, in_array] = *setting;
        point.typed.emplace_back(path, value);
        if (path == "perf.test") {
            in_context(place, [&, &name = value] { perf_test_named(test = name); });
        } else if (path.starts_with("perf.")) {
            std::ranges::move(words_for(*setting, settings), std::back_inserter(words));
        } else if (path == "preset") {
            if (!overrides_.presets.empty()) {
                point.typed.back().second = fmt::to_string(fmt::join(overrides_.presets, " "));
                note_input(beside_file(value));
                continue;
            }
            run.presets.push_back(is_preset_file(value) ? beside_file(value) : value);
            in_context(place, [&] { base_of({.presets = run.presets}, bases); });
        } else if (path == "scenario") {
            run.scenario_file = beside_file(value);
        } else if (path == "faults") {
            in_context(place, [&] { Scenario().add_fault(setting->value, setting->place); });
            run.faults.push_back(value);
        } else if (Scenario::names_file(path)) {
            // First, so that the pattern which it implies gives way to one that is named.
            run.assignments.insert(run.assignments.begin(), {place, path, beside_file(value)});
        } else {
            run.assignments.push_back({place, path, value});
        }
    }
    run.presets.insert(run.presets.end(), overrides_.presets.begin(), overrides_.presets.end());
    run.assignments.insert(run.assignments.end(), overrides_.assignments.begin(), overrides_.assignments.end());

    const Base& base = base_of(run, bases);
    const auto settled = [&] {
        return scenario_of({.assignments = run.assignments, .faults = run.faults}, base.scenario);
    };
    point.inherited_by_hosts = base.of_hosts;
    Scenario& scenario = point.scenario = settled();
    if (drop_what_an_axis_overrules(run, scenario, settings)) scenario = settled();
    run.runs_traffic = test.empty();
    drop_what_other_patterns_take(run, scenario.traffic, keys_);
    if (run.runs_traffic) fit_hosts_to_flow_file(scenario);
    run.check(scenario);
    point.reads_flows = test.empty() && scenario.traffic.pattern == "flows";
    for (const std::string* named : {&scenario.fabric.file, &scenario.traffic.flows, &scenario.traffic.sizes}) {
        if (named->empty()) continue;
        note_input(*named);
        if (named != &scenario.traffic.flows || point.reads_flows) point.files.push_back(*named);
    }

    point.arguments = test.empty() ? std::vector<std::string>{"run"} : std::vector<std::string>{"perf", test};
    if (!run.scenario_file.empty()) words.push_back((test.empty() ? "" : "--scenario=") + run.scenario_file);
    for (const std::string& preset : run.presets) words.push_back("--preset=" + preset);
    for (const RunOptions::Assignment& item : run.assignments) words.push_back("--set=" + item.path + "=" + item.value);
    for (const std::string& fault : run.faults) words.push_back("--fault=" + fault);
    words.insert(words.end(), {"--format=json", "--quiet"});
    point.arguments.insert(point.arguments.end(), words.begin(), words.end());
    return point;
}

} // namespace rnicsim
