#pragma once

#include <rnicsim/observe/replay/boundary.hpp>
#include <rnicsim/tlm/trace_file.hpp>

namespace rnicsim::replay {

/// Writes a recording of a run.
class Recorder final : public Boundary {
public:
    /// Throws InputError.
    Recorder(System& system, const Scenario& scenario, const std::string& path);

    /// Bounds what is lost if the process is killed.
    void flush() { file_.flush(); }
    /// Marks the recording as complete.
    void close();
    /// Empty while all is well.
    const std::string& error() const { return file_.error(); }

private:
    bool note(const Header& header, std::string_view data) override;
    host::AccessResult access_memory(const Header& header, Bytes bytes, std::string_view data) override;

    TraceFile file_;
    std::uint64_t stages_at_last_turn_ = 0;
};

} // namespace rnicsim::replay
