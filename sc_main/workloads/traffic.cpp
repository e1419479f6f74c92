#include <rnicsim/support/quantities.hpp>
#include <rnicsim/system/split/turns.hpp>
#include <rnicsim/workloads/host_program.hpp>
#include <rnicsim/workloads/ideal_time.hpp>
#include <rnicsim/workloads/pooled_ends.hpp>
#include <rnicsim/workloads/traffic.hpp>

namespace rnicsim {
namespace {

/// A column of the results, and the statistics that it sums over all modules.
struct EventColumn {
    std::string_view name;
    std::array<std::string_view, 3> statistics;
};
constexpr auto event_columns =
    std::to_array<EventColumn>({{"drops", {"buffer_drops", "rx_buffer_drops"}},
                                {"pause_frames", {"tx_pause_frames"}},
                                {"ecn_marks", {"ecn_marks"}},
                                {"timeouts", {"local_ack_timeout_err"}},
                                {"retransmissions", {"retransmitted_packets"}},
                                {"rnr_naks", {"rnr_nak_retry_err"}},
                                {"link_losses", {"dropped", "lost_while_down", "no_route_drops"}}});

} // namespace

Traffic::Traffic(System& system, Workload workload, split::Lockstep* lockstep)
    : workload_(std::move(workload)), run_(system, workload_, delivered, lockstep), hosts_(system.size()),
      reported_results_(lockstep, [this](const ResultNews& news) { run_.results[news.flow].merge(news.result); }),
      reported_totals_(lockstep, [this](const Totals& more) {
          for (std::size_t i = 0; i < more.events.size(); ++i) totals_.events[i] += more.events[i];
          totals_.last_step_end = std::max(totals_.last_step_end, more.last_step_end);
          totals_.waiting_receives += more.waiting_receives;
          totals_.first_waiting_receive = std::min(totals_.first_waiting_receive, more.first_waiting_receive);
      }) {
    for (std::size_t index = 0; index < workload_.tasks(); ++index) {
        const TaskId task = workload_.task_at(index);
        const std::uint32_t host = workload_.host_of(task);
        if (!system.simulates(host)) continue;
        if (workload_.needs(task) == 0) hosts_[host].roots.push_back(task);
        if (!is_flow(task)) continue;
        if (workload_.needs(task) == 0) run_.results[task].start = flows()[task].start;
        ++own_flows_;
        own_bytes_ += static_cast<double>(flows()[task].bytes);
    }
    // Turns of a stage or two cost more than they save.
    constexpr Duration least_useful_lead = 250ns;
    if (lockstep != nullptr || (system.scenario().allows_turns() && run_.channel.delay() >= least_useful_lead))
        turns_ = &system.take_turns(run_.channel.delay(), run_.meeting, lockstep);
    if (run_.plan.pooled()) forecast_.emplace(workload_, [this](const Flow& flow) { want_connection(flow); });
    run_.on_flow_done = [this] {
        if (run_.flows_done == flows().size() && on_end) on_end();
    };
    run_.channel.on_notice = [this](const Notice& notice) { route(notice); };
    run_.channel.on_all_done = [this] {
        ran_out_ = true;
        for (const Host& host : hosts_) {
            if (host.program != nullptr) host.program->stop();
        }
    };
    for (std::uint32_t host = 0; host < system.size(); ++host) {
        if (!system.simulates(host)) continue;
        system.spawn(host, [this, host] {
            run_host(host);
            run_.meeting.attend(host, run_.system.node(host).host.cpu); // so that every rank ends at one instant
        });
    }
}

void Traffic::run_host(std::uint32_t host) {
    Node& node = run_.system.node(host);
    const auto meet = [&] { return run_.meeting.attend(host, node.host.cpu); };
    driver::Device device(node.machine(), node.driver_options());
    std::unique_ptr<HostEnds> ends;
    PooledEnds* pool = nullptr;
    if (run_.plan.pooled()) {
        auto made = std::make_unique<PooledEnds>(run_, host, device, std::move(hosts_[host].first_wanted));
        pool = made.get();
        ends = std::move(made);
    } else {
        ends = std::make_unique<DedicatedEnds>(run_, host, device);
    }
    meet();
    const Duration lead = ends->prepare();
    const Time origin = std::chrono::ceil<std::chrono::milliseconds>(meet() + lead);
    if (!std::exchange(origin_, origin) && on_start) on_start();
    if (std::optional<ConcurrentShares>& shares = run_.deliveries.shares; shares && !flows().empty())
        shares->begin(origin + flows()[0].start);

    HostProgram program(run_, host, *ends, origin);
    if (pool != nullptr) pool->on_connected = [&program](std::uint32_t number) { program.note_connected(number); };
    const std::vector<TaskId> roots = std::move(hosts_[host].roots);
    hosts_[host] = {.pool = pool, .program = &program};
    ends->begin(origin);
    const auto leave = [&] {
        hosts_[host] = {};
        ends->stop();
    };
    try {
        program.run(roots);
    } catch (const driver::DriverError&) {
        leave();
        throw;
    }
    leave();
    meet();
}

void Traffic::want_connection(const Flow& flow) {
    for (const std::uint32_t number : {flow.source, flow.destination}) {
        Host& host = hosts_[number];
        if (host.pool != nullptr) {
            host.pool->want(flow.connection);
        } else if (!origin_ && run_.system.simulates(number)) {
            host.first_wanted.push_back(flow.connection);
        }
    }
}

void Traffic::route(const Notice& notice) {
    const Host& host = hosts_[notice.host];
    switch (notice.kind) {
    case Notice::Kind::prerequisite:
    case Notice::Kind::failure:
        if (host.program != nullptr) host.program->hear(notice);
        break;
    case Notice::Kind::offer:
    case Notice::Kind::close:
        if (host.pool != nullptr) host.pool->hear(notice);
        break;
    case Notice::Kind::began:
        if (forecast_) forecast_->note_begin(notice.number);
        break;
    case Notice::Kind::open:
        if (forecast_) forecast_->note_need(notice.number);
        break;
    }
}

std::vector<std::string> Traffic::notes() const {
    constexpr std::size_t costly_connections = 20'000;
    std::vector<std::string> notes = workload_.notes;
    if (!run_.plan.pooled() && run_.plan.size() > costly_connections && !workload_.starts_together()) {
        notes.push_back(fmt::format(
            "all {} connections are made beforehand; traffic.connections=pooled needs less memory", run_.plan.size()));
    }
    if (run_.system.scenario().traffic.ack_timeout) {
        if (const Duration raised = run_.plan.effective_ack_timeout();
            raised > roce::ack_timeout(run_.plan.ack_timeout()))
            notes.push_back("adapter.roce.min_ack_timeout raises traffic.ack_timeout to " + format_duration(raised));
    }
    return notes;
}

std::string Traffic::progress() const {
    if (!origin_) return "connecting";
    return fmt::format("{} of {} flows done, {:.0f}% of the bytes", run_.flows_done, own_flows_,
                       100 * static_cast<double>(run_.bytes_done) / std::max(own_bytes_, 1.0));
}

void Traffic::report() {
    if (turns_ != nullptr) turns_->finish();
    const System& system = run_.system;
    for (std::uint32_t i = 0; i < flows().size(); ++i) {
        if (!system.simulates(flows()[i].source) && !system.simulates(flows()[i].destination)) continue;
        if (run_.deliveries.shares) run_.results[i].concurrent_bytes = run_.deliveries.shares->bytes_of(i);
        reported_results_.tell({i, run_.results[i]});
    }
    const std::vector<TaskId> receives = run_.walk.waiting_receives();
    Totals totals{.last_step_end = run_.last_step_end, .waiting_receives = receives.size()};
    if (!receives.empty()) totals.first_waiting_receive = std::ranges::min(receives);
    static_assert(event_columns.size() == totals.events.size());
    for (const Module* module : all_modules()) {
        for (const Statistic& statistic : module->statistics()) {
            for (std::size_t i = 0; i < event_columns.size(); ++i) {
                if (std::ranges::count(event_columns[i].statistics, statistic.name) != 0)
                    totals.events[i] += static_cast<std::uint64_t>(statistic.value);
            }
        }
    }
    reported_totals_.tell(totals);
}

std::vector<std::string> Traffic::conclude() {
    // A real device keeps none of the model's times.
    if (!run_.system.scenario().external.verbs_backend)
        find_ideal_times(run_.system, workload_, run_.plan, run_.results);
    std::vector<std::string> lines = tables_.failures(ran_out_);
    if (ran_out_ && totals_.waiting_receives != 0 && std::ranges::none_of(run_.results, &FlowResult::failed)) {
        const TaskId first = totals_.first_waiting_receive;
        lines.insert(lines.begin(), fmt::format("{}the schedule cannot finish: no message has come for {}{}",
                                                workload_.place_of(first), workload_.name_of(first),
                                                totals_.waiting_receives > 1
                                                    ? fmt::format(", nor for {} more", totals_.waiting_receives - 1)
                                                    : ""));
    }
    return lines;
}

Table Traffic::summary() const {
    Table table = tables_.completion_times();
    const auto append = [&table](Table::Column column, Table::Cell cell) {
        table.columns.push_back(std::move(column));
        table.rows[0].push_back(std::move(cell));
    };
    for (std::size_t i = 0; i < event_columns.size(); ++i) {
        // A real device does not tell them.
        append({std::string(event_columns[i].name)},
               run_.system.scenario().external.verbs_backend ? Table::Cell{} : totals_.events[i]);
        if (event_columns[i].name == "ecn_marks")
            append({"started_us", 0}, origin_ ? to_microseconds(*origin_) : Table::Cell{});
    }
    const Table outcome = tables_.outcome(totals_.last_step_end);
    for (std::size_t i = 0; i < outcome.columns.size(); ++i) append(outcome.columns[i], outcome.rows[0][i]);
    append({"ack_timeout_us", 0}, to_microseconds(run_.plan.effective_ack_timeout()));
    return table;
}

} // namespace rnicsim
