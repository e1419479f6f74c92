#pragma once

#include <rnicsim/studies/sweep_folder.hpp>
#include <rnicsim/studies/sweep_plan.hpp>

#include <map>

namespace rnicsim {

/// A file for each finished point of a sweep. A file's name stands for all that the point's result depends on, and it
/// appears whole or not at all, so any number of processes and machines can fill the folder.
class SweepStore {
public:
    struct Merged {
        Table table;
        std::size_t failures = 0; ///< points that failed or have not run
        std::vector<std::string> warnings;
    };

    /// Hears of each point that a pass over them has dealt with. `verb` is what became of it, such as "checked".
    using Progress = std::function<void(std::string_view verb, std::size_t count, std::size_t total)>;

    /// Checks every point, and reads every file that one depends on. Throws InputError.
    SweepStore(const SweepPlan& plan, const SweepFolder& folder, std::string version, Progress progress);

    std::vector<std::size_t> unfinished() const;
    /// Runs the points, each as a process of this program, and records how each ended.
    /// Like merge(), it throws std::runtime_error if an input has been changed meanwhile.
    void run(const std::vector<std::size_t>& points, unsigned at_once);

    /// A row for each result of each point, or one for a point that has none. Without `every_parameter`, only the
    /// axes are shown.
    Merged merge(bool every_parameter);

private:
    /// Still the running program after a new build has taken its path.
    static constexpr const char* this_program = "/proc/self/exe";

    struct Digest {
        std::filesystem::file_time_type written;
        std::size_t value = 0;
    };

    std::size_t digest_of(const std::string& file);
    std::uint64_t key_of(const SweepPlan::Point& point);
    SweepPlan::Point unchanged_point(std::size_t index, SweepPlan::Bases& bases);
    void record(std::size_t index, const std::string& printed, int status) const;

    const SweepPlan& plan_;
    const SweepFolder& folder_;
    std::string version_;
    Progress progress_;
    std::map<std::string, Digest> digests_;
    std::size_t program_digest_ = digest_of(this_program);
    std::vector<std::uint64_t> keys_;
};

} // namespace rnicsim
