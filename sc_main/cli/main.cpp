#include "command.hpp"
#include "source_commit.hpp"
#include <rnicsim/support/text.hpp>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <sysc/kernel/sc_externs.h>

#include <cstring>

namespace rnicsim::cli {
namespace {

constexpr int bad_usage = 2;

class Subcommand {
public:
    Subcommand(CLI::App& program, const CommandEntry& entry)
        : own_(entry.name), parser_(program.add_subcommand(std::string(entry.name), std::string(entry.summary))) {
        for (const Options::Option& option : own_.options.all()) add(option);
        parser_->allow_extras();
    }

    bool chosen() const { return parser_->parsed(); }

    int run(const std::vector<std::string>& after_dashes) {
        for (const std::string& extra : parser_->remaining()) refuse(extra);
        std::map<const CLI::Option*, std::size_t> taken;
        for (const CLI::Option* parsed : parser_->parse_order()) {
            const std::size_t index = taken[parsed]++;
            const std::string text = index < parsed->results().size() ? parsed->results()[index] : "";
            const Options::Option& option = *declared_.at(parsed);
            // The parser gives no name for an option that the help leaves out.
            in_context(option.group.empty() ? option.names : parsed->get_name(), [&] { option.take(text); });
        }
        for (const std::string& argument : after_dashes) rest_ != nullptr ? rest_->take(argument) : refuse(argument);
        return own_.command->run();
    }

private:
    void add(const Options::Option& option) {
        using Kind = Options::Kind;
        std::string help = option.help;
        CLI::Option* added =
            option.kind == Kind::flag
                ? parser_->add_flag(option.names, std::as_const(help))
                : parser_->add_option(option.names, CLI::callback_t{}, help)->type_name(option.value_name);
        added->group(option.group)->required(option.kind == Kind::required_argument);
        if (option.kind == Kind::value) added->take_all();
        if (option.kind == Kind::optional_value) added->type_size(0, 1)->take_all();
        if (option.kind == Kind::arguments) {
            added->expected(0, -1)->allow_extra_args();
            rest_ = &option;
        }
        declared_[added] = &option;
    }

    [[noreturn]] void refuse(const std::string& extra) const {
        if (!extra.starts_with('-')) throw InputError("unexpected argument " + in_quotes(extra));
        std::vector<std::string_view> names{"help"};
        for (const CLI::Option* option : parser_->get_options()) {
            names.insert(names.end(), option->get_lnames().begin(), option->get_lnames().end());
        }
        const std::string typed = extra.substr(0, extra.find('='));
        const std::string_view nearest = nearest_name(typed.substr(typed.starts_with("--") ? 2 : 1), names);
        throw InputError("unknown option " + in_quotes(typed) + "; did you mean '--" + std::string(nearest) + "'?");
    }

    DeclaredCommand own_;
    CLI::App* parser_;
    std::map<const CLI::Option*, const Options::Option*> declared_;
    const Options::Option* rest_ = nullptr;
};

int run_program(int argc, char** argv) {
    CLI::App program("A timed SystemC/TLM-2.0 model of an RDMA adapter.", "rnicsim");
    program.set_version_flag("--version", "rnicsim " RNICSIM_VERSION " (commit " + std::string(source_commit()) + ")");
    program.require_subcommand(0, 1);
    std::vector<std::unique_ptr<Subcommand>> subcommands;
    const bool names_command = argc > 1 && argv[1][0] != '-';
    for (const CommandEntry& entry : commands()) {
        // Declaring every command's options would take longer than a short run.
        if (!names_command || entry.name == argv[1])
            subcommands.push_back(std::make_unique<Subcommand>(program, entry));
    }
    if (names_command) in_context("command", [&] { parse_choice(argv[1], command_names()); });

    // What follows "--" is kept from the parser, which would split an argument such as "[a,b]".
    char** const dashes = std::find(argv, argv + argc, std::string_view("--"));
    try {
        program.parse(static_cast<int>(dashes - argv), argv);
    } catch (const CLI::Success& request) {
        return program.exit(request);
    } catch (const CLI::ParseError& error) {
        throw InputError(error.what());
    }
    for (const auto& subcommand : subcommands) {
        if (subcommand->chosen()) return subcommand->run({std::min(dashes + 1, argv + argc), argv + argc});
    }
    std::cerr << program.help();
    return bad_usage;
}

} // namespace
} // namespace rnicsim::cli

int sc_main(int argc, char** argv) {
    try {
        const int status = rnicsim::cli::run_program(argc, argv);
        if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return status;
        throw std::runtime_error(std::string("cannot write the results: ") + std::strerror(errno));
    } catch (const std::exception& error) {
        std::cerr << "rnicsim: " << error.what() << '\n';
        return dynamic_cast<const rnicsim::InputError*>(&error) != nullptr ? rnicsim::cli::bad_usage : 1;
    }
}

int main(int argc, char** argv) {
    setenv("SYSTEMC_DISABLE_COPYRIGHT_MESSAGE", "1", 1);
    return sc_core::sc_elab_and_sim(argc, argv);
}
