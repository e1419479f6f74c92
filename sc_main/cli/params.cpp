#include "command.hpp"
#include <rnicsim/run/session.hpp>
#include <rnicsim/tlm/parameter_table.hpp>

#include <set>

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
        scenario.validate();
        const ParameterTable parameters(scenario);
        Table table{{{"path"}, {"value"}, {"range"}, {"help"}}};
        const auto add = [&](const std::string& prefix, const ParameterTable::Entry& entry) {
            const std::string path = prefix + entry.path;
            if (path.find(filter_) != std::string::npos)
                table.rows.push_back({path, entry.get(), entry.range, entry.help});
        };
        for (const ParameterTable::Entry& entry : parameters.entries()) add("", entry);
        for (const auto& [index, path] : own_paths(scenario, parameters.entries().size())) {
            Scenario::Host host = scenario.host(index);
            add(fmt::format("host{}.", index), ParameterTable(host).at(path));
        }
        if (table.rows.empty()) parameters.at(filter_); // refuses it, with the nearest path
        fmt::print("{}", format_tables({table}, run_.format));
        return 0;
    }

private:
    /// What single hosts have of their own, which follows the `shared` values as "hostN.PATH".
    static std::set<std::pair<std::size_t, std::string>> own_paths(const Scenario& scenario, std::size_t shared) {
        std::set<std::pair<std::size_t, std::string>> paths;
        const auto values = scenario.values();
        for (const auto& [path, value] : std::span(values).subspan(shared))
            paths.emplace(std::stoul(path.substr(std::strlen("host"))), path.substr(path.find('.') + 1));
        return paths;
    }

    RunOptions run_;
    std::string filter_;
};

const bool has_params = add_command<Params>("params", "List the parameters with their values and ranges");

} // namespace
} // namespace rnicsim::cli
