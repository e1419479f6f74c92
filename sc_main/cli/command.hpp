/// How a subcommand joins the program. Each is one file in this folder; params.cpp is a short example.
#pragma once

#include <rnicsim/run/run_options.hpp>
#include <rnicsim/tlm/parameters.hpp>

#include <algorithm>
#include <functional>
#include <memory>

namespace rnicsim::cli {

/// A command's options. `names` is like "-s,--size". A handler throws InputError for a value that it refuses.
class Options {
public:
    using Handler = std::function<void(const std::string&)>;
    using Choices = std::vector<std::string>;
    enum class Kind : std::uint8_t { flag, value, optional_value, argument, required_argument, arguments };
    struct Option {
        Kind kind;
        std::string names;
        std::string value_name;
        std::string help;
        Handler take; ///< called for each occurrence, in the order typed
        std::string group = "Options";
        std::function<Choices()> choices; ///< for a shell's completion, where `value_name` does not list them

        bool is_positional() const { return !names.starts_with('-'); }
    };

    void flag(const std::string& names, bool& value, const std::string& help);
    void flag(const std::string& names, Handler take, const std::string& help);
    void value(const std::string& names, const std::string& value_name, Handler take, const std::string& help);
    /// Refuses a second value, and an empty one unless `value_name` is "TEXT".
    void text(const std::string& names, const std::string& value_name, std::string& value, const std::string& help);
    void number(const std::string& names, std::uint64_t& value, Range<std::uint64_t> range, const std::string& help);
    void size(const std::string& names, std::uint64_t& bytes, Range<std::uint64_t> range, const std::string& help);

    void argument(const std::string& name, std::string& value, const std::string& help, bool required = true);
    void argument(const std::string& name, Handler take, const std::string& help, bool required = true);
    /// Takes any number of arguments, and whatever follows "--" as it stands.
    void arguments(const std::string& name, std::vector<std::string>& values, const std::string& help);

    /// Gives the last option or argument the values that a shell completes.
    template <typename Names>
    void offer(Names names) {
        options_.back().choices = [names] {
            const auto all = names();
            return Choices(all.begin(), all.end());
        };
    }

    /// --format
    void output_format(OutputFormat& format);
    void output_format(std::optional<OutputFormat>& format);
    /// --preset, --set, --timing, --interface and --seed
    void parameter_options(RunOptions& options);
    /// Those two, and --fault, --vcd, --pcap, --pcap-at, --log, --stats and --quiet: all that a Session serves.
    void shared_options(RunOptions& options);

    /// --record
    void record_option(RunOptions& options);
    /// --peer
    void peer_option(RunOptions& options);
    /// --backend, --ibdev and --ibport; for guests also --netdev and --trust-peers
    void backend_options(RunOptions& options, bool for_guests = false);

    const std::vector<Option>& all() const { return options_; }
    /// Puts the options from all()[first] on under a heading of the help. An empty one hides them.
    void group_since(std::size_t first, const std::string& group);

private:
    void format_option(std::function<void(OutputFormat)> keep);
    void wave_options(WaveOptions& options);

    std::vector<Option> options_;
};

class Command {
public:
    virtual ~Command() = default;
    virtual void declare(Options& options) = 0;
    /// Returns the exit status. An InputError gives 2, and any other exception 1.
    virtual int run() = 0;
};

struct CommandEntry {
    std::string_view name;
    std::string_view summary;
    std::unique_ptr<Command> (*make)();
};

/// In the order of their names.
std::vector<CommandEntry>& commands();
std::vector<std::string_view> command_names();

/// A command with its options, which refer to its members.
struct DeclaredCommand {
    /// Throws InputError if there is no such command.
    explicit DeclaredCommand(std::string_view name);

    std::unique_ptr<Command> command;
    Options options;
};

/// At namespace scope: `const bool has_run = add_command<Run>("run", "Run a scenario");`
template <typename T>
bool add_command(std::string_view name, std::string_view summary) {
    commands().insert(std::ranges::lower_bound(commands(), name, {}, &CommandEntry::name),
                      {name, summary, []() -> std::unique_ptr<Command> { return std::make_unique<T>(); }});
    return true;
}

} // namespace rnicsim::cli
