#pragma once

#include <rnicsim/observe/wave_options.hpp>
#include <rnicsim/scenario/external_links.hpp>
#include <rnicsim/scenario/scrutiny.hpp>
#include <rnicsim/support/table.hpp>

namespace rnicsim {

class Scenario;

/// What the options shared by the simulating commands say.
struct RunOptions {
    struct Assignment {
        std::string option; ///< for errors
        std::string path;
        std::string value;
    };

    std::string scenario_file; ///< may be empty
    std::vector<std::string> presets;
    std::vector<Assignment> assignments;
    std::vector<std::string> faults;
    ExternalLinks external;

    WaveOptions waves;
    std::string pcap;
    std::string pcap_host;
    std::vector<std::string> logged_modules;
    std::vector<std::string> silenced_rules; ///< names or patterns, like the next
    std::vector<std::string> fatal_rules;
    std::string record; ///< only for real software
    std::string report;
    std::string timeline;
    std::string series;
    std::optional<Duration> series_interval;
    std::string title = "rnicsim"; ///< of the report
    bool runs_traffic = false;     ///< whether the command takes its work from the scenario
    bool needs_mailbox = false;    ///< whether the reference driver brings the adapters up
    bool explain = false;
    bool statistics = false;
    bool quiet = false;
    OutputFormat format = OutputFormat::table;

    bool has_outputs() const;
    bool needs_analysis() const { return explain || !report.empty() || !timeline.empty() || waves.follow.has_value(); }
    /// Whether anything follows the run as it goes, in the order of time.
    bool is_traced() const;
    Scrutiny scrutiny() const;
    /// Throws InputError for an option that would have no effect, and for an output that cannot be written or that
    /// clashes with another or with a file that has been read.
    void check(const Scenario& scenario) const;
    /// The part of that which should come before a real device is opened.
    void check_backend(const Scenario& scenario) const;
};

} // namespace rnicsim
