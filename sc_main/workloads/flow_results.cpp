#include <rnicsim/abi/names.hpp>
#include <rnicsim/workloads/flow_results.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

namespace rnicsim {
namespace {

Table::Cell jain_index(const std::vector<double>& shares) {
    const double sum = std::accumulate(shares.begin(), shares.end(), 0.0);
    const double squares = std::inner_product(shares.begin(), shares.end(), shares.begin(), 0.0);
    if (squares == 0) return {};
    return sum * sum / (static_cast<double>(shares.size()) * squares);
}

/// By nearest rank.
Table::Cell percentile(const std::vector<double>& sorted, std::size_t percent) {
    if (sorted.empty()) return {};
    return sorted[divide_rounding_up(sorted.size() * percent, 100) - 1];
}

double gigabit_rate(std::uint64_t bytes, Duration duration) {
    return bytes == 0 ? 0 : static_cast<double>(bytes) * 8 / to_nanoseconds(duration);
}

Table::Cell microseconds_cell(std::optional<Duration> time) { return time ? to_microseconds(*time) : Table::Cell{}; }

std::string status_text(const FlowResult& result) {
    return result.failed() ? "failed" : result.end() ? "completed" : result.start ? "unfinished" : "never started";
}

} // namespace

void FlowResult::merge(const FlowResult& other) {
    start = std::max(start, other.start);
    completed = std::max(completed, other.completed);
    arrived = std::max(arrived, other.arrived);
    concurrent_bytes = std::max(concurrent_bytes, other.concurrent_bytes);
    source_page = std::max(source_page, other.source_page);
    destination_page = std::max(destination_page, other.destination_page);
    status = std::max(status, other.status);
    wrong_bytes = wrong_bytes || other.wrong_bytes;
}

std::optional<Duration> FlowTables::completion_time(std::size_t flow) const {
    const std::optional<Duration> end = results_[flow].end();
    return end ? std::optional(*end - results_[flow].start.value_or(0ns)) : std::nullopt;
}

std::optional<double> FlowTables::slowdown(std::size_t flow) const {
    const std::optional<Duration> time = completion_time(flow);
    if (!time || results_[flow].ideal == 0ns) return std::nullopt;
    return to_seconds(*time) / to_seconds(results_[flow].ideal);
}

Table FlowTables::completion_times() const {
    const std::vector<Flow>& flows = workload_.flows();
    std::vector<double> times;
    std::vector<double> rates;
    std::vector<double> early_shares;
    std::uint64_t bytes = 0;
    Duration last_end{};
    for (std::size_t i = 0; i < flows.size(); ++i) {
        const std::optional<Duration> time = completion_time(i);
        if (!time) continue;
        bytes += flows[i].bytes;
        last_end = std::max(last_end, results_[i].end().value_or(0ns) - workload_.idle_lead);
        times.push_back(to_microseconds(*time));
        if (flows[i].bytes == 0) continue; // it asks for no share
        rates.push_back(gigabit_rate(flows[i].bytes, *time));
        early_shares.push_back(results_[i].concurrent_bytes);
    }
    std::sort(times.begin(), times.end());
    Table table{{{"flows"},
                 {"completed"},
                 {"bytes"},
                 {"duration_us", 2},
                 {"goodput_gbps", 2},
                 {"fct_p50_us", 2},
                 {"fct_p95_us", 2},
                 {"fct_p99_us", 2},
                 {"fct_max_us", 2},
                 {"jain"},
                 {"jain_concurrent"}},
                {{flows.size(), times.size(), bytes, to_microseconds(last_end), gigabit_rate(bytes, last_end),
                  percentile(times, 50), percentile(times, 95), percentile(times, 99), percentile(times, 100),
                  jain_index(rates), workload_.starts_together() ? jain_index(early_shares) : Table::Cell{}}}};
    constexpr std::size_t counts = 3;
    if (times.size() != flows.size()) std::fill(table.rows[0].begin() + counts, table.rows[0].end(), Table::Cell{});
    return table;
}

std::vector<double> FlowTables::sorted_slowdowns() const {
    std::vector<double> values;
    for (std::size_t i = 0; i < results_.size(); ++i) {
        const std::optional<double> value = slowdown(i);
        if (!value) return {};
        values.push_back(*value);
    }
    std::sort(values.begin(), values.end());
    return values;
}

Table FlowTables::outcome(Duration last_step_end) const {
    std::uint64_t failed = 0;
    std::uint64_t never_started = 0;
    Duration first_start = last_step_end == 0ns ? never : 0ns;
    Duration last_end = last_step_end;
    for (const FlowResult& result : results_) {
        failed += result.failed() ? 1 : 0;
        never_started += result.start ? 0 : 1;
        first_start = std::min(first_start, result.start.value_or(never));
        last_end = std::max(last_end, result.end().value_or(never));
    }
    const std::vector<double> slowdowns = sorted_slowdowns();
    return {{{"slowdown_p50", 2},
             {"slowdown_p95", 2},
             {"slowdown_p99", 2},
             {"failed"},
             {"never_started"},
             {"makespan_us", 2}},
            {{percentile(slowdowns, 50), percentile(slowdowns, 95), percentile(slowdowns, 99), failed, never_started,
              last_end != never ? to_microseconds(last_end - first_start) : Table::Cell{}}}};
}

Table FlowTables::slowdown_by_size() const {
    struct Bin {
        std::uint64_t flows = 0;
        std::vector<double> slowdowns;
    };
    // The bins are the same for every run, so that runs can be laid side by side.
    constexpr std::uint64_t first_bound = KiB;
    constexpr std::uint64_t growth = 4;
    std::map<std::uint64_t, Bin> bins;
    for (std::size_t i = 0; i < results_.size(); ++i) {
        std::uint64_t bound = first_bound;
        while (bound < workload_.flows()[i].bytes) bound *= growth;
        Bin& bin = bins[bound];
        ++bin.flows;
        if (const std::optional<double> value = slowdown(i)) bin.slowdowns.push_back(*value);
    }
    Table table{{{"min_bytes"},
                 {"max_bytes"},
                 {"flows"},
                 {"slowdown_mean", 2},
                 {"slowdown_p50", 2},
                 {"slowdown_p95", 2},
                 {"slowdown_p99", 2}},
                {},
                "slowdown_by_size"};
    for (auto& [bound, bin] : bins) {
        std::vector<double>& values = bin.slowdowns;
        if (values.size() != bin.flows) values.clear();
        std::sort(values.begin(), values.end());
        const double mean = std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(bin.flows);
        table.rows.push_back({bound == first_bound ? 0 : bound / growth + 1, bound, bin.flows,
                              values.empty() ? Table::Cell{} : mean, percentile(values, 50), percentile(values, 95),
                              percentile(values, 99)});
    }
    return table;
}

Table FlowTables::per_flow() const {
    Table table{{{"source"},
                 {"destination"},
                 {"operation"},
                 {"bytes"},
                 {"start_us"},
                 {"fct_us"},
                 {"goodput_gbps", 2},
                 {"ideal_us"},
                 {"slowdown", 2},
                 {"status"},
                 {"id"}},
                {},
                "flows"};
    table.rows.reserve(results_.size());
    for (TaskId i = 0; i < results_.size(); ++i) {
        const Flow& flow = workload_.flows()[i];
        const FlowResult& result = results_[i];
        const std::optional<Duration> time = completion_time(i);
        const std::optional<double> ratio = slowdown(i);
        const std::string& name = workload_.origin_of(i).name;
        table.rows.push_back({std::uint64_t{flow.source}, std::uint64_t{flow.destination},
                              std::string(flow_operation_names[raw(flow.operation)]), flow.bytes,
                              microseconds_cell(result.start), microseconds_cell(time),
                              time ? gigabit_rate(flow.bytes, *time) : Table::Cell{},
                              ratio ? to_microseconds(result.ideal) : Table::Cell{}, ratio ? *ratio : Table::Cell{},
                              status_text(result), name.empty() ? Table::Cell{} : name});
    }
    return table;
}

Table FlowTables::errors() const {
    Table table{{{"flow"}, {"requester"}, {"status"}, {"after_us"}}, {}, "flow_errors"};
    for (TaskId i = 0; i < results_.size(); ++i) {
        const FlowResult& result = results_[i];
        if (result.status == Status::success) continue;
        table.rows.push_back({std::uint64_t{i}, std::uint64_t{workload_.flows()[i].requester()},
                              std::string(name_of(result.status)),
                              to_microseconds(result.completed.value_or(0ns) - result.start.value_or(0ns))});
    }
    return table;
}

std::vector<std::string> FlowTables::failures(bool ran_out) const {
    constexpr std::size_t most_named = 10;
    std::vector<std::string> lines;
    std::size_t failed = 0;
    std::vector<TaskId> never_started;
    for (TaskId i = 0; i < results_.size(); ++i) {
        const FlowResult& result = results_[i];
        if (!result.start) never_started.push_back(i);
        if (!result.failed() || ++failed > most_named) continue;
        const Flow& flow = workload_.flows()[i];
        lines.push_back(fmt::format("{}host{}: {} {}", workload_.place_of(i),
                                    result.wrong_bytes ? flow.destination : flow.requester(), workload_.name_of(i),
                                    result.wrong_bytes ? "arrived with wrong bytes"
                                                       : fmt::format("failed with {}", name_of(result.status))));
    }
    if (failed > most_named) lines.push_back(fmt::format("{} more flows failed; see --per-flow", failed - most_named));
    if (never_started.empty() || !ran_out) return lines;
    const TaskId first = never_started[0];
    lines.push_back(
        fmt::format("{}{}{} never started", workload_.place_of(first), workload_.name_of(first),
                    never_started.size() == 1 ? "" : fmt::format(" and {} more", never_started.size() - 1)));
    return lines;
}

} // namespace rnicsim
