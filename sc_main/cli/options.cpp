#include "command.hpp"
#include <rnicsim/support/text.hpp>

#include <fmt/core.h>

namespace rnicsim::cli {
namespace {

class ListOptions final : public Command {
public:
    void declare(Options& options) override {
        options.argument("COMMAND", name_, "List this command's options, in place of the commands", false);
        options.offer(command_names);
        options.output_format(format_);
    }

    int run() override {
        fmt::print("{}", format_tables({name_.empty() ? list_commands() : list_options()}, format_));
        return 0;
    }

private:
    static Table list_commands() {
        Table table{{{"command"}, {"summary"}}};
        for (const CommandEntry& entry : commands())
            table.rows.push_back({std::string(entry.name), std::string(entry.summary)});
        return table;
    }

    Table list_options() const {
        const DeclaredCommand declared(name_);
        Table table{{{"option"}, {"value"}, {"group"}, {"help"}}};
        for (const Options::Option& option : declared.options.all()) {
            if (option.group.empty()) continue;
            std::string names = option.names;
            if (option.kind == Options::Kind::arguments) names += "...";
            if (option.is_positional() && option.kind != Options::Kind::required_argument)
                names = fmt::format("[{}]", names);
            table.rows.push_back({names, option.value_name, option.group, option.help});
        }
        return table;
    }

    std::string name_;
    OutputFormat format_ = OutputFormat::table;
};

const bool has_options = add_command<ListOptions>("options", "List the commands, or the options of one, as a table");

} // namespace
} // namespace rnicsim::cli
