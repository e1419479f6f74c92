#pragma once

#include <rnicsim/run/run_options.hpp>
#include <rnicsim/scenario/scenario.hpp>
#include <rnicsim/scenario/settings_file.hpp>

#include <functional>
#include <map>

namespace rnicsim {

/// The grid of a sweep file. Each key that has a list is an axis; the last one varies fastest.
class SweepPlan {
public:
    static constexpr std::size_t most_points = 100'000;
    using Values = std::vector<std::pair<std::string, std::string>>;
    /// Gives the words that pass a `perf.NAME` setting to `rnicsim perf`. Throws InputError.
    using PerfWords = std::function<std::vector<std::string>(const std::string& name, const std::string& value)>;

    struct Point {
        std::vector<std::string> arguments; ///< of the rnicsim program
        Values typed;                       ///< the axes, then the file's other keys
        Values inherited_by_hosts;          ///< the hostN. settings of its presets and scenario file
        Scenario scenario;
        std::vector<std::string> files; ///< that its parameters name, and that it reads
        bool reads_flows = false;

        /// Those of `typed` as the model took them, then every other parameter.
        Values values() const;
    };

    /// What a point's presets and scenario file give, before any setting.
    struct Base {
        Scenario scenario;
        Values of_hosts;
    };
    /// Kept for one pass over the points, so that it reads those files once. The key is the presets and the file.
    using Bases = std::map<std::pair<std::vector<std::string>, std::string>, Base>;

    /// `overrides` are the command line's presets and settings. Checks every value; throws InputError.
    SweepPlan(const std::string& file, RunOptions overrides, PerfWords perf_words);

    std::size_t size() const { return size_; }
    std::size_t axes() const { return axes_; }
    /// Throws InputError for a combination of values that cannot run.
    Point point(std::size_t index, Bases& bases) const;

private:
    void refuse_overridden_axes() const;
    /// What a `perf.NAME` setting adds to a point's command: nothing if only other points' tests use it.
    std::vector<std::string> words_for(const Setting& setting, const std::vector<const Setting*>& point) const;
    /// One setting for each key.
    Point point_of(const std::vector<const Setting*>& settings, Bases& bases) const;

    std::string file_;
    RunOptions overrides_;
    PerfWords perf_words_;
    mutable std::map<std::pair<std::string, std::string>, std::vector<std::string>> known_words_; ///< by path and value
    std::vector<std::vector<Setting>> keys_;                                                      ///< the axes first
    std::size_t axes_ = 0;
    std::size_t size_ = 1;
};

} // namespace rnicsim
