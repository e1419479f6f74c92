#include "command.hpp"
#include <rnicsim/observe/rules/catalogue.hpp>
#include <rnicsim/scenario/scenario.hpp>
#include <rnicsim/scenario/settings_file.hpp>
#include <rnicsim/support/quantities.hpp>
#include <rnicsim/support/text.hpp>

#include <fmt/format.h>

#include <array>
#include <sstream>
#include <utility>

namespace rnicsim::cli {
namespace {

std::uint64_t within(Range<std::uint64_t> range, std::uint64_t value, std::string_view text) {
    if (value >= range.least && value <= range.most) return value;
    throw InputError(fmt::format("{} is outside the range {} to {}", in_quotes(text), range.least, range.most));
}

Options::Handler append_to(std::vector<std::string>& values) {
    return [&values](const std::string& text) { values.push_back(text); };
}

Options::Handler append_modules_to(std::vector<std::string>& names) {
    return [&names](const std::string& text) {
        std::istringstream list(text.empty() ? "all" : text);
        for (std::string name; std::getline(list, name, ',');) names.emplace_back(trim(name));
    };
}

Options::Choices assignment_starts() {
    Options::Choices starts;
    for (const auto& [path, value] : Scenario().values()) starts.push_back(path + "=");
    return starts;
}

std::vector<std::string_view> rule_names() { return rules_matching("*"); }

} // namespace

std::vector<CommandEntry>& commands() {
    static std::vector<CommandEntry> entries;
    return entries;
}

std::vector<std::string_view> command_names() {
    std::vector<std::string_view> names;
    for (const CommandEntry& entry : commands()) names.push_back(entry.name);
    return names;
}

DeclaredCommand::DeclaredCommand(std::string_view name)
    : command(commands()[in_context("command", [&] { return parse_choice(name, command_names()); })].make()) {
    command->declare(options);
}

void Options::flag(const std::string& names, bool& value, const std::string& help) {
    flag(
        names, [&value](const std::string& text) { value = parse_boolean(text); }, help);
}

void Options::flag(const std::string& names, Handler take, const std::string& help) {
    options_.push_back({Kind::flag, names, "", help, std::move(take)});
}

void Options::value(const std::string& names, const std::string& value_name, Handler take, const std::string& help) {
    options_.push_back({Kind::value, names, value_name, help, std::move(take)});
}

void Options::text(const std::string& names, const std::string& value_name, std::string& value,
                   const std::string& help) {
    const auto take = [&value, is_name = value_name != "TEXT", given = false](const std::string& text) mutable {
        if (is_name && text.empty()) throw InputError("the name is empty");
        if (std::exchange(given, true) && text != value)
            throw InputError(fmt::format("it takes one value, not both {} and {}", in_quotes(value), in_quotes(text)));
        value = text;
    };
    this->value(names, value_name, take, help);
}

void Options::number(const std::string& names, std::uint64_t& value, Range<std::uint64_t> range,
                     const std::string& help) {
    const auto take = [&value, range](const std::string& text) { value = within(range, parse_integer(text), text); };
    this->value(names, "N", take, help);
}

void Options::size(const std::string& names, std::uint64_t& bytes, Range<std::uint64_t> range,
                   const std::string& help) {
    const auto take = [&bytes, range](const std::string& text) { bytes = within(range, parse_size(text), text); };
    value(names, "SIZE", take, help);
}

void Options::argument(const std::string& name, std::string& value, const std::string& help, bool required) {
    const auto take = [&value, is_name = name != "TEXT"](const std::string& text) {
        if (is_name && text.empty()) throw InputError("the name is empty");
        value = text;
    };
    argument(name, take, help, required);
}

void Options::argument(const std::string& name, Handler take, const std::string& help, bool required) {
    options_.push_back({required ? Kind::required_argument : Kind::argument, name, "", help, std::move(take)});
}

void Options::arguments(const std::string& name, std::vector<std::string>& values, const std::string& help) {
    options_.push_back({Kind::arguments, name, "", help, append_to(values)});
}

void Options::output_format(OutputFormat& format) {
    format_option([&format](OutputFormat chosen) { format = chosen; });
}

void Options::output_format(std::optional<OutputFormat>& format) {
    format_option([&format](OutputFormat chosen) { format = chosen; });
}

void Options::format_option(std::function<void(OutputFormat)> keep) {
    const auto take = [keep = std::move(keep)](const std::string& text) {
        keep(static_cast<OutputFormat>(parse_choice(text, std::to_array<std::string_view>({"table", "json", "csv"}))));
    };
    value("--format", "table|json|csv", take, "How to print the results");
}

void Options::parameter_options(RunOptions& options) {
    options.needs_mailbox = true;
    const std::size_t first = options_.size();
    const auto assign = [&options](const std::string& text) {
        const std::size_t equals = text.find('=');
        if (equals == std::string::npos) throw InputError("expected PATH=VALUE, not " + in_quotes(text));
        options.assignments.push_back({"--set", std::string(trim(text.substr(0, equals))), text.substr(equals + 1)});
    };
    const auto shorthand = [&](const char* name, const char* value_name, const char* path, const char* help) {
        const auto take = [=, &options](const std::string& text) { options.assignments.push_back({name, path, text}); };
        value(name, value_name, take, help);
    };
    value("--preset", "NAME|FILE", append_to(options.presets),
          "Start from a preset that 'rnicsim presets' lists, or from a TOML file");
    offer(preset_names);
    value("--set", "PATH=VALUE", assign, "Set a parameter, which 'rnicsim params' lists; the last value wins");
    offer(assignment_starts);
    shorthand("--timing", "lt|at", "simulation.timing", "Loosely or approximately timed (default: at)");
    shorthand("--interface", "NAME", "adapter.interface", "The adapter's host interface");
    offer(interfaces::interface_names);
    shorthand("--seed", "N", "simulation.seed", "Seed of every random stream (default: 1)");
    group_since(first, "Model");
}

void Options::shared_options(RunOptions& options) {
    parameter_options(options);
    value("--fault", "RULE", append_to(options.faults), "Inject faults on links, as in 'drop ack qp=5 nth=3'");
    options_.back().group = "Model";

    const std::size_t first = options_.size();
    const Handler log = append_modules_to(options.logged_modules);
    output_format(options.format);

    text("--pcap", "FILE", options.pcap, "Capture each frame as its host sends it");
    text("--pcap-at", "HOST", options.pcap_host, "Make --pcap capture what this host sends and receives");
    options_.push_back({Kind::optional_value, "--log", "[MODULE,...]",
                        "Print what the listed modules do; without a list, what all do", log});
    value("--silence", "RULE", append_to(options.silenced_rules), "Do not report this rule; '*' stands for any text");
    offer(rule_names);
    value("--fatal", "RULE", append_to(options.fatal_rules),
          "Stop with status 1 when this rule is broken; 'all' for any");
    offer(rule_names);
    flag("--explain", options.explain,
         "Also print where the time went, how busy each resource was, and the bottleneck");
    text("--report", "FILE.html", options.report,
         "Write one page with curves, the fabric's hot links, latency distribution, breakdown and utilisation");
    text("--series", "FILE.csv", options.series,
         "Write each link's rate, queue and pauses, and each flow's rate, over time");
    const auto take_interval = [&options](const std::string& text) {
        options.series_interval = parse_duration(text);
        if (options.series_interval < 1ns || options.series_interval > 1000s) throw InputError("give 1 ns to 1000 s");
    };
    value("--series-interval", "TIME", take_interval,
          "Time step of --series (default: 1 us, doubled until there are at most 400 steps)");
    text("--trace", "FILE.json", options.timeline, "Write a timeline of the work requests for Perfetto");
    flag("--stats", options.statistics, "Also print each module's statistics");
    flag("--quiet", options.quiet, "Show no progress or notes");
    group_since(first, "Output");
    wave_options(options.waves);
}

void Options::wave_options(WaveOptions& options) {
    const std::size_t first = options_.size();
    const auto time = [this](const char* name, auto& field, const char* help) {
        value(
            name, "TIME", [&field](const std::string& text) { field = parse_duration(text); }, help);
    };
    const auto follow = [&options](const std::string& text) {
        if (options.follow) throw InputError("only one request can be followed");
        const std::size_t colon = text.find(':');
        options.follow_host = colon == std::string::npos ? "" : text.substr(0, colon);
        options.follow = parse_integer(text.substr(colon + 1));
    };
    text("--vcd", "FILE", options.vcd, "Write waves as VCD");
    text("--fst", "FILE", options.fst, "Write waves in GTKWave's compact format");
    text("--gtkw", "FILE", options.layout, "Also write a GTKWave layout for the waves, which names the states");
    value("--wave-modules", "MODULE,...", append_modules_to(options.modules), "Trace only these modules");
    value("--wave-queues", "QUEUE,...", append_modules_to(options.queues),
          "Give these queues their own signals, in place of the first few: qp18, srq1, cq2");
    time("--wave-from", options.from, "Trace from this simulated time on");
    time("--wave-to", options.to, "Trace until this simulated time");
    time("--wave-before-error", options.before_error, "Trace only this long before the first error, or before the end");
    value("--follow", "[HOST:]ID", follow,
          "Print the stages of the send request with this id, and trace only its life");
    group_since(first, "Waves");
}

void Options::record_option(RunOptions& options) {
    text("--record", "FILE", options.record, "Keep all that the adapters are fed, for 'rnicsim run --replay'");
    options_.back().group = "Output";
}

void Options::peer_option(RunOptions& options) {
    text("--peer", "tap:NAME|unix:PATH", options.external.peer, "Join a real peer to the fabric, as the last host");
    offer([] { return Choices{"tap:", "unix:"}; });
    options_.back().group = "Real world";
}

void Options::backend_options(RunOptions& options, bool for_guests) {
    const std::size_t first = options_.size();
    const auto take = [&options](const std::string& text) {
        options.external.verbs_backend = parse_choice(text, std::to_array<std::string_view>({"roce", "verbs"})) == 1;
    };
    value("--backend", "roce|verbs", take, "What carries the work out: the RoCE engine (default) or a real device");
    text("--ibdev", "NAME", options.external.ibdev, "The real device for --backend verbs (default: the first)");
    number("--ibport", options.external.ibport, {1, 255}, "The real device's port (default: 1)");
    if (for_guests) {
        text("--netdev", "NAME", options.external.netdev,
             "Add the guests' addresses to this network interface of the real port");
        flag("--trust-peers", options.external.trusts_peers,
             "Offer fast registration on Soft-RoCE, which a faulty peer can then crash");
    }
    group_since(first, "Real world");
}

void Options::group_since(std::size_t first, const std::string& group) {
    for (std::size_t i = first; i < options_.size(); ++i) options_[i].group = group;
}

} // namespace rnicsim::cli
