#pragma once

#include <rnicsim/tlm/module.hpp>
#include <rnicsim/tlm/trace_file.hpp>

#include <deque>
#include <optional>

namespace rnicsim {

/// Writes probes to a value change dump, under the module hierarchy. The file has no date, so equal runs give equal
/// files. A comment after a signal's declaration lists the names of its values.
class VcdWriter final : private WaveSink {
public:
    struct Window {
        Time from{};
        Time to = never;
    };
    static constexpr std::size_t most_held_changes = 2'000'000;

    /// Attaches itself to the probes of `modules`, which come parents first. Throws InputError. With `held`, nothing
    /// is written until release() or close(), and only that much of the latest time is kept until then.
    VcdWriter(const std::string& path, const std::vector<Module*>& modules, Window window = {{}, never},
              std::optional<Duration> held = {});
    ~VcdWriter() override { close(); }

    bool holding() const { return held_length_.has_value(); }
    /// While holding: a change whose time may have passed.
    void set_in_hindsight(const Probe& probe, Time at, std::uint64_t value);
    /// Stops holding, and writes what lies in `window`, which may end in the future.
    void release(Window window);

    /// Writes the rest and detaches. Must come before the modules are destroyed.
    void close();
    /// Makes close() write nothing.
    void discard() { file_.discard(); }
    const std::string& error() const { return file_.error(); }
    const OutputFile& file() const { return file_.file(); }

    // After close().
    Window written() const { return {window_.from, written_time_}; }
    /// Whether the trace starts late because of most_held_changes.
    bool overflowed() const { return overflowed_; }
    /// The probes that are not 0 throughout the trace.
    std::vector<const Probe*> active_probes() const;

private:
    struct Change {
        Time at;
        std::uint64_t value;
        std::uint32_t signal;
    };
    struct Signal {
        std::array<char, 8> ending{}; ///< what follows the value in a change: the identifier code and the line's end
        std::size_t ending_length = 0;
        std::uint64_t mask;
        Probe* probe;
        std::uint64_t shown = 0;
        std::uint64_t latest = 0;
        std::uint64_t bits_seen = 0;
    };

    void change(std::uint32_t probe_id, Time at, std::uint64_t value) override;
    void declare_scopes(const std::vector<Module*>& modules);
    void declare(Probe& probe, std::string_view name);
    void detach();
    void hold(std::span<const Change> changes);
    void skip(const Change& change) { signals_[change.signal].shown = change.value & signals_[change.signal].mask; }
    void write_window(std::span<const Change> changes);
    void write_first_values();
    void write_changes(std::span<const Change> changes);
    /// Both return the end of what they wrote.
    static char* put_value(char* out, Signal& signal);
    char* put_time(char* out, Time time);

    TraceFile file_;
    std::vector<Signal> signals_;
    TimeSorter<Change> changes_{
        8192, [this](std::span<const Change> changes) { holding() ? hold(changes) : write_window(changes); }};
    Window window_;
    std::optional<Duration> held_length_;
    std::deque<Change> held_;
    Time forgotten_until_{};
    Time written_time_{};
    Time microsecond_{}; ///< the whole microseconds of that
    std::array<char, 16> microsecond_text_{};
    std::ptrdiff_t microsecond_digits_ = 0;
    bool started_ = false;
    bool overflowed_ = false;
    bool closed_ = false;
};

} // namespace rnicsim
