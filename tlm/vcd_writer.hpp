#pragma once

#include <rnicsim/tlm/module.hpp>
#include <rnicsim/tlm/trace_file.hpp>

namespace rnicsim {

/// Writes probes to a value change dump, under the module hierarchy. The file has no date, so equal runs give equal
/// files. A comment after a signal's declaration lists the names of its values.
class VcdWriter final : private WaveSink {
public:
    /// Attaches itself to the probes of `modules`, which come parents first. Throws InputError.
    VcdWriter(const std::string& path, std::vector<Module*> modules);
    ~VcdWriter() override { close(); }

    /// Writes the rest and detaches. Must come before the modules are destroyed.
    void close();
    const std::string& error() const { return file_.error(); }

private:
    struct Change {
        Time at;
        std::uint64_t value;
        std::uint32_t signal;
    };
    struct Signal {
        std::string ending; ///< what follows the value in a change: the identifier code and the line's end
        std::uint64_t mask;
        std::uint64_t shown = 0;
        std::uint64_t latest = 0;
    };

    void change(std::uint32_t probe_id, Time at, std::uint64_t value) override;
    void declare_scopes();
    void declare(Probe& probe);
    void write_changes(std::span<const Change> changes);
    void write_value(const Signal& signal);
    void write_time(Time time);

    TraceFile file_;
    std::vector<Module*> modules_;
    std::vector<Signal> signals_;
    TimeSorter<Change> changes_{8192, [this](std::span<const Change> changes) { write_changes(changes); }};
    Time written_time_{};
};

} // namespace rnicsim
