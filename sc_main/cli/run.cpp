#include "command.hpp"
#include <rnicsim/observe/replay/replayer.hpp>
#include <rnicsim/run/session.hpp>
#include <rnicsim/run/split_run.hpp>
#include <rnicsim/support/input_error.hpp>
#include <rnicsim/workloads/demonstration.hpp>

namespace rnicsim::cli {
namespace {

class Run final : public Command {
public:
    void declare(Options& options) override {
        options.argument("FILE", run_.scenario_file, "A scenario in TOML", false);
        options.flag("--per-flow", output_.per_flow, "Also print a row for each flow");
        options.flag("--by-size", output_.by_size, "Also print the flows' slowdown by their size");
        options.text("--replay", "FILE", recording_, "Repeat a run of exec or vm from what --record kept");
        options.backend_options(run_);
        options.shared_options(run_);
    }

    int run() override {
        SimulationContext::outermost().settings.run_ahead = true;
        run_.runs_traffic = run_.needs_mailbox = recording_.empty();
        const std::unique_ptr<split::Ranks> ranks = split::join_ranks();
        if (!recording_.empty()) return !ranks || ranks->own() == 0 ? repeat() : 0;
        return ranks ? split::run_split(*ranks, run_, output_, [this] { return run_alone(); }) : run_alone();
    }

private:
    int run_alone() const {
        const Scenario scenario = scenario_of(run_);
        return scenario.traffic.pattern == "demonstration" ? demonstrate(scenario) : run_flows(scenario);
    }

    void refuse_flow_tables(std::string_view why) const {
        if (output_.per_flow || output_.by_size)
            throw InputError(fmt::format("{}: {}", output_.per_flow ? "--per-flow" : "--by-size", why));
    }

    int repeat() const {
        if (!run_.scenario_file.empty()) throw InputError("a recording has its own scenario: leave out the FILE");
        refuse_flow_tables("a recording has no flows");
        if (run_.external.verbs_backend) throw InputError("--replay cannot use --backend verbs");
        replay::Reader reader = replay::Reader::open(recording_);
        Scenario scenario = scenario_of(run_, reader.scenario());
        scenario.external.open_ports = reader.scenario().external.open_ports;
        scenario.external.all_frames_cross = reader.scenario().external.all_frames_cross;
        Session session(run_, scenario);
        auto& replayer = session.attach<replay::Replayer>(std::move(reader), recording_);
        session.progress = [&replayer] { return fmt::format("{} frames", replayer.frames()); };
        session.simulate();
        if (const std::string failure = replayer.failure(); !failure.empty()) session.fail(failure);
        return session.finish({replayer.conclude()});
    }

    int demonstrate(const Scenario& scenario) const {
        refuse_flow_tables("the demonstration has no flows; choose a traffic.pattern");
        Session session(run_, scenario);
        Demonstration demonstration(session.system());
        session.simulate();
        return session.finish({demonstration.results()});
    }

    int run_flows(Scenario scenario) const {
        scenario.bytes_unread = run_.pcap.empty();
        scenario.scrutiny = run_.scrutiny();
        Workload workload = make_workload(scenario);
        scenario.fabric.hosts = workload.hosts;
        Session session(run_, scenario);
        if (Explainer* explainer = session.explainer())
            explainer->software_names() = {"traffic.depth", "traffic.depth", "adapter.limits.reads",
                                           "traffic.ack_timeout"};
        Traffic traffic(session.system(), std::move(workload));
        TrafficOutput::print_notes(traffic);
        Subscription deliveries;
        if (TimeSeries* series = session.series()) {
            deliveries =
                traffic.delivered.subscribe([series, &flows = traffic.flows()](std::uint32_t flow, std::size_t bytes) {
                    series->note_delivery(flow, flows[flow].source, flows[flow].destination, bytes);
                });
        }
        session.progress = [&traffic] { return traffic.progress(); };
        session.simulate();
        traffic.report();
        const int status = session.finish(output_.conclude(traffic, session, run_));
        session.system().leave_modules_to_exit();
        return status;
    }

    RunOptions run_;
    std::string recording_;
    TrafficOutput output_;
};

const bool has_run = add_command<Run>("run", "Run a scenario, or without one the two-host demonstration");

} // namespace
} // namespace rnicsim::cli
