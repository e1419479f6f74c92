#pragma once

#include <rnicsim/platform/studies/sweep_plan.hpp>

#include <filesystem>

namespace rnicsim {

/// A folder with a file for each finished point of a sweep. A file's name stands for all that the point's result
/// depends on, and it appears whole or not at all, so any number of processes and machines can fill the folder.
class SweepStore {
public:
    /// Throws InputError if the folder cannot be made.
    SweepStore(const SweepPlan& plan, std::filesystem::path folder, std::string version);

    const std::filesystem::path& folder() const { return folder_; }
    std::vector<std::size_t> unfinished() const;
    /// Runs the points, each as a process of `program`, and records how each ended. `progress` hears of each.
    void run(const std::vector<std::size_t>& points, const std::string& program, unsigned at_once,
             const std::function<void(std::size_t done)>& progress) const;

    /// A row for each result of each point, or one for a point that has none. Without `every_parameter`, only the
    /// axes are shown. `failures` counts the points that failed or have not run.
    Table merge(bool every_parameter, std::size_t& failures) const;
    /// Removes the points' files, and the folder if that empties it.
    void remove() const;

private:
    std::filesystem::path file_of(const SweepPlan::Point& point) const;
    void record(const std::filesystem::path& file, int status) const;

    const SweepPlan& plan_;
    std::filesystem::path folder_;
    std::string version_;
};

} // namespace rnicsim
