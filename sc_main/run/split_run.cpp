#include <rnicsim/run/session.hpp>
#include <rnicsim/run/split_run.hpp>
#include <rnicsim/support/input_error.hpp>

#include <charconv>

namespace rnicsim::split {
namespace {

/// What each rank says, by rank.
std::vector<std::string> poll(Ranks& ranks, const std::string& own) {
    const std::vector out(ranks.count(), Ranks::Message(own.begin(), own.end()));
    std::vector<Ranks::Message> in = out;
    ranks.exchange(out, in);
    std::vector<std::string> texts;
    texts.reserve(in.size());
    for (const Ranks::Message& message : in) texts.emplace_back(message.begin(), message.end());
    return texts;
}

/// Takes a step on every rank and says whether all succeeded, so that none waits for one that has given up.
bool all_succeed(Ranks& ranks, const std::function<void()>& step) {
    std::string error;
    try {
        step();
    } catch (const std::exception& failure) {
        error = failure.what();
    }
    const std::vector<std::string> errors = poll(ranks, error);
    const auto first = std::ranges::find_if(errors, [](const std::string& text) { return !text.empty(); });
    if (first == errors.end() || ranks.own() != 0) return first == errors.end();
    throw InputError(first == errors.begin() ? *first : fmt::format("rank {}: {}", first - errors.begin(), *first));
}

/// Empty if the run can be split.
std::string_view obstacle_to_splitting(const RunOptions& options, const Scenario& scenario) {
    if (scenario.traffic.pattern == "demonstration") return "the demonstration";
    if (scenario.simulation.timing == "lt") return "loose timing";
    if (options.external.verbs_backend || !options.external.peer.empty()) return "a run with a real device or peer";
    if (!options.logged_modules.empty()) return "a run with a log";
    return options.is_traced() ? "a run that is traced or explained" : "";
}

/// Differs between ranks that have read different files.
std::string fingerprint_of(const Scenario& scenario, const Workload& workload) {
    std::size_t hash = 0;
    const auto mix = [&hash](const std::string& text) { hash = hash * 1'000'003 ^ std::hash<std::string>{}(text); };
    for (const auto& [path, value] : scenario.values()) mix(value);
    if (const TopologyFile* file = scenario.fabric.from_file()) mix(file->text);
    for (const Fault& fault : scenario.faults) mix(fault.place);
    for (const Flow& flow : workload.flows()) {
        mix(fmt::format("{} {} {} {} {} {} {}", flow.source, flow.destination, flow.bytes, flow.start.count(),
                        raw(flow.operation), flow.priority, flow.connection));
    }
    for (const Step& step : workload.steps()) {
        mix(fmt::format("{} {} {} {} {} {} {}", raw(step.kind), step.host, step.quorum, step.peer, step.tag,
                        step.processor, step.duration.count()));
    }
    for (const auto& [task, prerequisite, event] : workload.dependencies())
        mix(fmt::format("{} {} {}", task, prerequisite, raw(event)));
    return std::to_string(hash);
}

/// Collects the ranks' statistics, in the order that one process would list them.
class StatisticsPool {
public:
    explicit StatisticsPool(Lockstep& lockstep)
        : lockstep_(lockstep), channel_(lockstep.listen([this](ConstBytes row) { take(row); })) {}

    /// A module that another rank simulates is absent or idle here, and has no rows.
    void contribute(const Table& own) {
        table_ = own;
        if (lockstep_.own_rank() == 0) return;
        for (const std::vector<Table::Cell>& row : own.rows) {
            const auto* whole = std::get_if<std::uint64_t>(&row[2]);
            const Value value{whole != nullptr ? static_cast<double>(*whole) : std::get<double>(row[2]),
                              whole != nullptr};
            std::string text(bytes_of(value).begin(), bytes_of(value).end());
            for (const std::size_t column : {0, 1, 3}) (text += std::get<std::string>(row[column])) += '\0';
            lockstep_.tell(0, channel_, {reinterpret_cast<const std::uint8_t*>(text.data()), text.size()});
        }
    }

    Table merged() {
        // Every rank has the whole fabric. It follows the hosts, and a rank lists a host's modules in order.
        std::map<std::string, std::size_t> positions;
        for (const Module* module : all_modules()) positions.emplace(module->name(), positions.size());
        const auto order_of = [&positions](const std::vector<Table::Cell>& row) {
            const auto& module = std::get<std::string>(row[0]);
            constexpr std::string_view host = "host";
            std::size_t number = SIZE_MAX;
            if (module.starts_with(host)) std::from_chars(&module[host.size()], module.data() + module.size(), number);
            return std::pair(number, number == SIZE_MAX ? positions.at(module) : 0);
        };
        std::ranges::stable_sort(table_.rows, {}, order_of);
        return std::move(table_);
    }

private:
    struct Value {
        double number;
        bool whole;
    };

    void take(ConstBytes row) {
        const auto value = load<Value>(row.data());
        const char* next = reinterpret_cast<const char*>(row.data()) + sizeof(Value);
        const auto next_text = [&next] { return std::string(std::exchange(next, next + std::strlen(next) + 1)); };
        std::vector<Table::Cell>& cells = table_.rows.emplace_back();
        cells.emplace_back(next_text());
        cells.emplace_back(next_text());
        cells.push_back(value.whole ? Table::Cell(static_cast<std::uint64_t>(value.number)) : value.number);
        cells.emplace_back(next_text());
    }

    Lockstep& lockstep_;
    std::uint32_t channel_;
    Table table_;
};

int simulate_share(Ranks& ranks, const RunOptions& options, Scenario scenario, Workload workload,
                   const TrafficOutput& output) {
    Partition partition(scenario.fabric, ranks.count());
    scenario.external.first_host = partition.first_host_of(ranks.own());
    scenario.external.end_host = partition.first_host_of(ranks.own() + 1);
    scenario.bytes_unread = true;
    RunOptions own_options = options;
    own_options.statistics = false;
    own_options.quiet = options.quiet || ranks.own() != 0;

    Lockstep lockstep(ranks, std::move(partition));
    std::unique_ptr<Session> session;
    std::unique_ptr<Traffic> traffic;
    const auto build = [&] {
        session = std::make_unique<Session>(own_options, scenario);
        traffic = std::make_unique<Traffic>(session->system(), std::move(workload), &lockstep);
    };
    if (!all_succeed(ranks, build)) return 0;
    if (ranks.own() == 0) TrafficOutput::print_notes(*traffic);
    StatisticsPool statistics(lockstep);
    bool failed = false;
    const Broadcast<bool> failures(&lockstep, [&failed](bool there) { failed = failed || there; });

    session->progress = [&] { return traffic->progress() + " on rank 0"; };
    session->stopped_elsewhere = [&lockstep] { return lockstep.ended(); };
    session->simulate();
    traffic->report();
    if (options.statistics) statistics.contribute(statistics_table());
    failures.tell(session->failed());
    lockstep.flush();
    FaultAudit& audit = session->fault_audit();
    for (const std::string& strikes : poll(ranks, audit.strikes(session->system()))) audit.merge(strikes);
    int status = 0;
    if (ranks.own() == 0) {
        std::vector<Table> tables = output.conclude(*traffic, *session, options);
        if (options.statistics) tables.push_back(statistics.merged());
        status = std::max(session->finish(std::move(tables)), failed ? 1 : 0);
    }
    session->system().leave_modules_to_exit();
    return status;
}

} // namespace

int run_split(Ranks& ranks, const RunOptions& options, const TrafficOutput& output,
              const std::function<int()>& run_alone) {
    Scenario scenario;
    Workload workload;
    std::string_view obstacle;
    const auto read = [&] {
        scenario = scenario_of(options);
        obstacle = obstacle_to_splitting(options, scenario);
        if (!obstacle.empty()) return;
        workload = make_workload(scenario);
        scenario.fabric.hosts = workload.hosts;
        if (workload.hosts < ranks.count()) obstacle = "a fabric with fewer hosts than ranks";
    };
    if (!all_succeed(ranks, read)) return 0;
    const std::vector<std::string> fingerprints = poll(ranks, fingerprint_of(scenario, workload).append(obstacle));
    const auto compare = [&] {
        if (fingerprints[ranks.own()] != fingerprints[0]) throw InputError("its scenario differs from that of rank 0");
    };
    if (!all_succeed(ranks, compare)) return 0;
    if (obstacle.empty()) return simulate_share(ranks, options, scenario, std::move(workload), output);
    if (ranks.own() != 0) return 0;
    if (!options.quiet) fmt::print(stderr, "rnicsim: {} cannot be split, so rank 0 runs it alone\n", obstacle);
    return run_alone();
}

} // namespace rnicsim::split
