#include "command.hpp"
#include <rnicsim/observe/rules/catalogue.hpp>

#include <fmt/core.h>

namespace rnicsim::cli {
namespace {

class Rules final : public Command {
public:
    void declare(Options& options) override { options.output_format(format_); }

    int run() override {
        Table table{{{"rule"}, {"area"}, {"ways_in"}, {"summary"}}};
        for (const Rule& rule : rule_catalogue()) {
            table.rows.push_back(
                {std::string(rule.name), std::string(rule.area), std::string(rule.ways_in), std::string(rule.summary)});
        }
        fmt::print("{}", format_tables({table}, format_));
        return 0;
    }

private:
    OutputFormat format_ = OutputFormat::table;
};

const bool has_rules = add_command<Rules>("rules", "List the rules that a driver can break");

} // namespace
} // namespace rnicsim::cli
