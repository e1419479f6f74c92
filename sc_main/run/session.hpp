#pragma once

#include <rnicsim/net/pcap_writer.hpp>
#include <rnicsim/observe/analysis/analysis.hpp>
#include <rnicsim/observe/fault_audit.hpp>
#include <rnicsim/observe/replay/boundary.hpp>
#include <rnicsim/observe/rules/hang_watch.hpp>
#include <rnicsim/observe/rules/policy.hpp>
#include <rnicsim/observe/waves/waves.hpp>
#include <rnicsim/run/run_options.hpp>
#include <rnicsim/system/system.hpp>

namespace rnicsim {

/// Applies presets, then the scenario file, then single settings and faults. Throws InputError.
Scenario scenario_of(const RunOptions& options, Scenario defaults = {});

struct NamedStatistic {
    std::string name;
    std::string_view unit;
    double value = 0;
};

/// A module's counters, and the utilisation of its resources.
std::vector<NamedStatistic> statistics_of(const Module& module);
/// Those of every module that are not 0.
Table statistics_table();

/// One run of a command: the system, its waves, capture and log, and the exit status.
class Session : private Observer {
public:
    /// Builds further modules, which are then logged and traced like the system's. The session keeps what it returns,
    /// and destroys that first, even if a later option is refused.
    using Extension = std::function<std::shared_ptr<void>(System&)>;

    /// Throws InputError.
    explicit Session(const RunOptions& options) : Session(options, scenario_of(options)) {}
    Session(RunOptions options, const Scenario& scenario, const Extension& extend = {});
    ~Session() override;

    System& system() { return system_; }
    /// Null unless an explanation, a report or a timeline was asked for.
    Explainer* explainer() { return analysis_ ? &analysis_->explainer : nullptr; }
    /// Only with --report, which has it among the curves.
    void add_chart(Chart chart) { analysis_->extras.charts.push_back(std::move(chart)); }
    /// Null unless --series or a report needs them.
    TimeSeries* series() { return series_.get(); }

    /// Simulates until the system's programs have returned. Shows progress, and fails the run if it stalls, passes
    /// its time limit or is interrupted. Says whether the programs finished.
    bool simulate();
    /// Lets the outputs take the place of any files of their names, as simulate() does. Without it they never will.
    void commit_outputs() { hold_.release(); }
    bool outputs_committed() const { return !hold_.holding(); }
    /// What to add to the progress line: "12 of 32 flows done".
    std::function<std::string()> progress;

    FaultAudit& fault_audit() { return fault_audit_; }
    HangWatch& hang_watch() { return hang_watch_; }
    Waves& waves() { return *waves_; }
    /// Says whether another process has ended the run.
    std::function<bool()> stopped_elsewhere = [] { return false; };

    /// Makes a Recorder or a Replayer, which then sees each diagnosis first, silenced or not.
    template <typename Kind, typename... Arguments>
    Kind& attach(Arguments&&... arguments) {
        boundary_ = std::make_unique<Kind>(system_, std::forward<Arguments>(arguments)...);
        return static_cast<Kind&>(*boundary_);
    }
    /// A diagnosis for which this returns true was expected: it is not shown, and fails nothing.
    std::function<bool(const Diagnosis&)> excuses;
    /// Set by a command that calls commit_outputs() itself, once its set-up has succeeded.
    bool awaits_first_work = false;
    bool diagnoses_fail = true;
    /// Whether a rule named by --fatal has been broken or the fabric has deadlocked, which pauses the simulation.
    bool halted() const { return halted_; }

    bool failed() const { return failed_; }
    /// Prints the reason, and makes the exit status 1.
    void fail(std::string_view reason);
    /// Closes the traces, prints the results and any statistics asked for, and returns the exit status: 1 after a
    /// failure or a diagnosis.
    int finish(std::vector<Table> results = {});

private:
    void diagnose(const Module& module, Time at, const Diagnosis& diagnosis) override;

    void halt(std::string_view reason);
    void start_capture();
    void look_for_hangs();
    void discard_outputs();
    void close_traces();
    void write_series();
    std::string reason_to_stop() const;

    RunOptions options_;
    RulePolicy rules_;
    Duration time_limit_;
    System system_;
    FaultAudit fault_audit_;
    HangWatch hang_watch_;

    TraceHold hold_;
    std::unique_ptr<net::PcapWriter> capture_;
    std::unique_ptr<Analysis> analysis_;
    std::unique_ptr<TimeSeries> series_;
    std::optional<OutputFile> series_file_;
    std::unique_ptr<Waves> waves_;
    std::unique_ptr<replay::Boundary> boundary_;
    bool halted_ = false;
    bool failed_ = false;
    std::shared_ptr<void> extension_;
};

} // namespace rnicsim
