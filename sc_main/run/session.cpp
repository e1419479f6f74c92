#include <rnicsim/observe/module_names.hpp>
#include <rnicsim/observe/rules/evidence.hpp>
#include <rnicsim/run/session.hpp>
#include <rnicsim/support/blocked_signals.hpp>
#include <rnicsim/support/progress.hpp>
#include <rnicsim/support/quantities.hpp>
#include <rnicsim/support/text.hpp>

#include <csignal>

namespace rnicsim {
namespace {

volatile std::sig_atomic_t stop_signal = 0;

/// The first Ctrl-C ends the run in good order; a second ends the process.
void catch_stop_signals() {
    struct sigaction action {};
    action.sa_handler = [](int number) { stop_signal = number; };
    action.sa_flags = SA_RESETHAND | SA_RESTART;
    sigaction(SIGINT, &action, nullptr);
    sigaction(SIGTERM, &action, nullptr);
    if (std::signal(SIGHUP, SIG_IGN) == SIG_IGN) return; // as under nohup
    sigaction(SIGHUP, &action, nullptr);
}

std::map<std::uint32_t, Node*> nodes_of(System& system) {
    std::map<std::uint32_t, Node*> nodes;
    for (std::uint32_t host = 0; host < system.size(); ++host) {
        if (system.simulates(host)) nodes[host] = &system.node(host);
    }
    return nodes;
}

const Scenario& fit_for_backend(const RunOptions& options, const Scenario& scenario) {
    options.check_backend(scenario);
    return scenario;
}

} // namespace

Scenario scenario_of(const RunOptions& options, Scenario defaults) {
    Scenario scenario = std::move(defaults);
    for (const std::string& preset : options.presets) scenario.apply_preset(preset);
    if (!options.scenario_file.empty()) scenario.load(options.scenario_file, options.presets.empty());
    for (const RunOptions::Assignment& item : options.assignments) {
        in_context(item.option, [&] { scenario.set(item.path, item.value); });
    }
    for (const std::string& fault : options.faults)
        in_context("--fault", [&] { scenario.add_fault(fault, "--fault"); });
    scenario.external = options.external;
    return scenario;
}

std::vector<NamedStatistic> statistics_of(const Module& module) {
    std::vector<NamedStatistic> result;
    for (const Statistic& item : module.statistics()) result.push_back({std::string(item.name), item.unit, item.value});
    for (const Resource* resource : module.resources()) {
        const Duration span = std::max({now(), resource->free_at(), Duration{1}});
        result.push_back({fmt::format("{}_utilisation", resource->name()), "%",
                          100 * to_seconds(resource->busy_time()) / to_seconds(span)});
    }
    return result;
}

Table statistics_table() {
    Table table{{{"module"}, {"statistic"}, {"value"}, {"unit"}}, {}, "statistics"};
    for (const Module* module : all_modules()) {
        for (const auto& [name, unit, value] : statistics_of(*module)) {
            if (value == 0) continue;
            const bool whole = value > 0 && value < 0x1p63 && value == std::floor(value) && unit != "%";
            table.rows.push_back({module->name(), name, whole ? Table::Cell(static_cast<std::uint64_t>(value)) : value,
                                  std::string(unit)});
        }
    }
    return table;
}

Session::Session(RunOptions options, const Scenario& scenario, const Extension& extend)
    : options_(std::move(options)), rules_(options_.silenced_rules, options_.fatal_rules),
      time_limit_(scenario.simulation.time_limit), system_(fit_for_backend(options_, scenario)), fault_audit_(scenario),
      hang_watch_(nodes_of(system_)) {
    std::signal(SIGXFSZ, SIG_IGN); // a write beyond the file size limit then fails like one to a full disk
    if (!scenario.simulation.payload && SimulationContext::outermost().settings.payload && !options_.quiet)
        fmt::print(stderr,
                   "rnicsim: this run needs the messages' bytes, and moves them in spite of simulation.payload\n");
    options_.check(scenario);
    if (const TopologyFile* file = scenario.fabric.from_file();
        file != nullptr && !file->note.empty() && !options_.quiet)
        fmt::print(stderr, "rnicsim: {}: {}\n", scenario.fabric.file, file->note);
    system_.fabric().pfc_watch().on_deadlock = [this](const std::string& text) { halt(text); };
    if (extend) extension_ = extend(system_);
    for (Module* module : in_context("--log", [&] { return modules_called(options_.logged_modules); }))
        module->enable_log(true);
    start_capture();

    if (options_.needs_analysis()) {
        analysis_ = std::make_unique<Analysis>(
            Analysis::Options{options_.report, options_.timeline, options_.title, options_.explain, options_.quiet},
            scenario);
    }
    if (!options_.series.empty()) series_file_.emplace(options_.series, "--series");
    const bool shows_fabric =
        options_.runs_traffic || options_.series_interval || !scenario.fabric.is_direct(system_.ports());
    if (series_file_ || (!options_.report.empty() && shows_fabric))
        series_ = std::make_unique<TimeSeries>(system_, options_.series_interval);
    waves_ = std::make_unique<Waves>(options_.waves, analysis_ ? &analysis_->explainer.recorder() : nullptr);
    SimulationContext::outermost().set_observer(this);
}

Session::~Session() {
    extension_.reset();
    SimulationContext::outermost().set_observer(nullptr);
}

void Session::start_capture() {
    if (options_.pcap.empty()) {
        if (!options_.pcap_host.empty()) throw InputError("--pcap-at needs --pcap");
        return;
    }
    const net::Lane::Tap tap = [this](ConstBytes frame, Time at) { capture_->capture(frame, at); };
    bool found = false;
    for (std::size_t i = 0; i < system_.ports(); ++i) {
        const bool chosen = options_.pcap_host == fmt::format("host{}", i);
        if (chosen || options_.pcap_host.empty()) system_.fabric().lane_from(i).on_entry = tap;
        if (chosen) system_.fabric().lane_to(i).on_exit = tap;
        found = found || chosen;
    }
    if (!found && !options_.pcap_host.empty()) {
        throw InputError(fmt::format("--pcap-at: {} is not one of host0 to host{}", in_quotes(options_.pcap_host),
                                     system_.ports() - 1));
    }
    capture_ = std::make_unique<net::PcapWriter>(options_.pcap);
}

void Session::diagnose(const Module& module, Time at, const Diagnosis& diagnosis) {
    if (boundary_ && !boundary_->admit(module, at, diagnosis)) return;
    const RulePolicy::Action action = rules_.action_for(diagnosis.rule);
    if (halted()) return;
    const std::string text = format_diagnosis(module.name(), at, diagnosis);
    if ((excuses && excuses(diagnosis)) || action == RulePolicy::Action::silence)
        return report_diagnosis(diagnosis.rule, text, true);
    failed_ = failed_ || diagnoses_fail;
    waves_->note_error(at);
    report_diagnosis(diagnosis.rule, text + last_accesses(module));
    if (action != RulePolicy::Action::stop) return;
    halt(fmt::format("stopped, because {} is fatal", diagnosis.rule));
}

void Session::halt(std::string_view reason) {
    halted_ = true;
    fail(reason);
    SimulationContext::outermost().scheduler.yield();
    sc_core::sc_pause();
}

std::string Session::reason_to_stop() const {
    if (!system_.program_error().empty()) return system_.program_error();
    if (system_.programs_running() == 0 || stopped_elsewhere()) return {};
    const auto at = [](std::string_view what) { return fmt::format("{} at {:.3f} us", what, to_microseconds(now())); };
    if (stop_signal != 0) return at("interrupted");
    if (waves_->failed() || (capture_ && !capture_->error().empty()) || (series_ && series_->overflowed()))
        return at("stopped");
    if (!sc_core::sc_pending_activity())
        return at("the software is waiting for something that will never happen") + who_waits();
    if (kernel_time() + from_sc_time(sc_core::sc_time_to_pending_activity()) > time_limit_) {
        return fmt::format("not finished within simulation.time_limit, {}", format_duration(time_limit_)) + who_waits();
    }
    return {};
}

void Session::look_for_hangs() {
    // A replay has neither the software nor its memory.
    if (boundary_ || system_.programs_running() == 0 || !system_.program_error().empty()) return;
    hang_watch_.look_ahead(
        sc_core::sc_pending_activity() ? kernel_time() + from_sc_time(sc_core::sc_time_to_pending_activity()) : never);
}

bool Session::simulate() {
    if (!awaits_first_work) commit_outputs();
    catch_stop_signals();
    std::string reason;
    // A wait for the outside world must end now and then, for the checks below.
    Timer heartbeat([&heartbeat] { heartbeat.wake_at(now() + 50ms); });
    if (system_.has_external_links()) heartbeat.wake_now();
    {
        ProgressLine line;
        // The kernel runs in slices of about 20 ms of real time. Their length changes no result.
        for (Duration slice = 1us;
             reason.empty() && !halted() && system_.programs_running() > 0 && !stopped_elsewhere();
             reason = reason_to_stop()) {
            const auto start = std::chrono::steady_clock::now();
            const Duration to_next =
                sc_core::sc_is_running() ? from_sc_time(sc_core::sc_time_to_pending_activity()) : 0ns;
            const Duration length = std::max(std::min(slice, time_limit_ - kernel_time()), to_next + Duration{1});
            sc_core::sc_start(to_sc_time(length), sc_core::SC_EXIT_ON_STARVATION);
            look_for_hangs();

            slice =
                std::chrono::steady_clock::now() - start < 20ms ? std::min<Duration>(slice * 2, 1ms) : slice / 2 + 1ns;
            if (options_.quiet || !options_.logged_modules.empty() || !line.due()) continue;
            line.show(
                fmt::format("{:.3f} ms simulated{}", to_microseconds(now()) / 1000, progress ? ", " + progress() : ""));
        }
    }
    if (halted()) return false;
    if (!reason.empty()) fail(reason);
    return reason.empty();
}

void Session::fail(std::string_view reason) {
    failed_ = true;
    if (analysis_) analysis_->extras.failures.emplace_back(reason);
    fmt::print(stderr, "rnicsim: {}\n", reason);
}

void Session::discard_outputs() {
    if (options_.has_outputs() && !options_.quiet)
        fmt::print(stderr, "rnicsim: the software did no work with an adapter, so no file has been written\n");
    if (analysis_) analysis_->discard();
    waves_->discard();
    capture_.reset();
    series_file_.reset();
}

void Session::write_series() {
    series_->close();
    if (series_->overflowed()) {
        series_.reset();
        return fail(
            fmt::format("the series need more than {} samples; raise --series-interval", TimeSeries::most_samples));
    }
    if (!series_file_) return;
    try {
        series_->write_csv(*series_file_);
        if (!options_.quiet) fmt::print(stderr, "Series written to {}\n", options_.series);
    } catch (const std::runtime_error& error) {
        fail(error.what());
    }
}

void Session::close_traces() {
    if (capture_) capture_->close();
    const Waves::Outcome waves = waves_->close();
    for (const std::string& error : waves.errors) fail(error);
    if (!options_.quiet) fmt::print(stderr, "{}", waves.notes);
    if (!capture_) return;
    if (!capture_->error().empty()) return fail(capture_->error());
    if (!options_.quiet) fmt::print(stderr, "Frames written to {}\n", options_.pcap);
}

int Session::finish(std::vector<Table> results) {
    // A reader of the results that has gone, as `head` does, must not cost the traces their ends.
    const BlockedSignals until_closed{SIGPIPE};
    if (!outputs_committed()) discard_outputs();
    if (series_) write_series();
    if (analysis_) {
        analysis_->extras.series = series_.get();
        for (const std::string& error : analysis_->finish(results)) fail(error);
    }
    if (options_.waves.follow) results.push_back(waves_->followed_request());
    if (options_.statistics) results.push_back(statistics_table());
    const std::string text = results.empty() ? "" : format_tables(results, options_.format);
    std::fwrite(text.data(), 1, text.size(), stdout);
    std::fflush(stdout);
    close_traces();
    for (const std::string& miss : fault_audit_.misses(system_)) fmt::print(stderr, "rnicsim: warning: {}\n", miss);
    return failed_ ? 1 : 0;
}

} // namespace rnicsim
