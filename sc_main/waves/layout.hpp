#pragma once

#include <rnicsim/tlm/vcd_writer.hpp>

namespace rnicsim {

/// A GTKWave save file that shows a trace's active signals, module by module. The names of their values go into filter
/// files, in a folder beside it.
class WaveLayout {
public:
    /// Makes the file at once, so that a bad path is refused before the run. Throws InputError.
    WaveLayout(const std::string& path, const std::string& trace_path);

    /// Returns what went wrong, if anything. The marker is left out if it is `never`.
    std::string write(const VcdWriter& trace, const std::vector<Module*>& modules, const std::string& trace_path,
                      Time marker);

private:
    void add_signal(const Module& module, const Probe& probe);
    std::string filter_line(const Probe& probe);

    std::string path_;
    TraceFile file_;
    std::vector<std::pair<const std::string_view*, std::string>> filters_; ///< value names, and their line
    std::string error_;
};

} // namespace rnicsim
