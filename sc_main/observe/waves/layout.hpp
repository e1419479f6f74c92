#pragma once

#include <rnicsim/tlm/vcd_writer.hpp>

#include <list>

namespace rnicsim {

/// A GTKWave save file that shows a trace's active signals, module by module. The names of their values go into filter
/// files, in a folder beside it.
class WaveLayout {
public:
    /// Checks the paths of all its files. Throws InputError.
    WaveLayout(const std::string& path, const std::string& trace_path, std::vector<Module*> modules);

    /// Throws std::runtime_error. The marker is left out if it is `never`.
    void write(const VcdWriter& trace, const std::string& trace_path, Time marker);

private:
    /// The probes that have the same names share one.
    struct Filter {
        std::span<const std::string_view> names;
        std::string path;
        std::size_t number = 0;
        std::optional<OutputFile> file;
    };

    void plan_filters();
    Filter* filter_of(const Probe& probe);
    std::string signal_lines(const Module& module, const Probe& probe);
    void write_filter(Filter& filter);

    std::string path_;
    OutputFile file_;
    std::vector<Module*> modules_;
    std::string folder_;
    std::optional<OutputFile> new_folder_; ///< keeps the name of a folder that does not exist yet
    std::list<Filter> filters_;
};

} // namespace rnicsim
