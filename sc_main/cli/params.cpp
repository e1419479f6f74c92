#include <rnicsim/platform/cli/command.hpp>
#include <rnicsim/platform/session.hpp>
#include <rnicsim/tlm/parameter_table.hpp>

namespace rnicsim::cli {
namespace {

class Params final : public Command {
public:
    void declare(Options& options) override {
        options.argument("TEXT", filter_, "List only the paths that contain this", false);
        options.text("--scenario", "FILE", run_.scenario_file, "Show the values that this scenario gives");
        options.output_format(run_.format);
        options.parameter_options(run_);
    }

    int run() override {
        Scenario scenario = scenario_of(run_);
        const ParameterTable parameters(scenario);
        Table table{{{"path"}, {"value"}, {"range"}, {"help"}}};
        for (const ParameterTable::Entry& entry : parameters.entries()) {
            if (entry.path.find(filter_) == std::string::npos) continue;
            table.rows.push_back({entry.path, entry.get(), entry.range, entry.help});
        }
        if (table.rows.empty()) parameters.at(filter_); // refuses it, with the nearest path
        fmt::print("{}", format_tables({table}, run_.format));
        return 0;
    }

private:
    RunOptions run_;
    std::string filter_;
};

const bool has_params = add_command<Params>("params", "List the parameters with their values and ranges");

} // namespace
} // namespace rnicsim::cli
