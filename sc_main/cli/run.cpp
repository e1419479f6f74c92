#include <rnicsim/platform/cli/command.hpp>
#include <rnicsim/platform/demonstration.hpp>
#include <rnicsim/platform/session.hpp>
#include <rnicsim/platform/traffic.hpp>

namespace rnicsim::cli {
namespace {

class Run final : public Command {
public:
    void declare(Options& options) override {
        options.argument("FILE", run_.scenario_file, "A scenario in TOML", false);
        options.flag("--per-flow", per_flow_, "Also print a row for each flow");
        options.backend_options(run_);
        options.shared_options(run_);
    }

    int run() override {
        const Scenario scenario = scenario_of(run_);
        simulation_settings().run_ahead = true;
        return scenario.traffic.pattern == "demonstration" ? demonstrate(scenario) : run_flows(scenario);
    }

private:
    int demonstrate(const Scenario& scenario) const {
        Session session(run_, scenario);
        Demonstration demonstration(session.platform());
        session.simulate();
        return session.finish({demonstration.results()});
    }

    int run_flows(const Scenario& scenario) const {
        std::vector<Flow> flows = make_flows(scenario.traffic, scenario.fabric.hosts, scenario.simulation.seed);
        Session session(run_, scenario);
        Traffic traffic(session.platform(), scenario.traffic, std::move(flows));
        session.progress = [&traffic] { return traffic.progress(); };
        session.simulate();
        std::vector<Table> tables{traffic.summary()};
        if (per_flow_) tables.push_back(traffic.per_flow());
        return session.finish(std::move(tables));
    }

    RunOptions run_;
    bool per_flow_ = false;
};

const bool has_run = add_command<Run>("run", "Run a scenario, or without one the two-host demonstration");

} // namespace
} // namespace rnicsim::cli
