#include <rnicsim/observe/analysis/page.hpp>
#include <rnicsim/run/traffic_output.hpp>

namespace rnicsim {
namespace {

Chart chart_by_size(const Table& table) {
    Chart chart{"Slowdown by size", {"flows of up to so many bytes", Chart::Scale::bytes}, {"slowdown"}};
    const auto bound = std::ranges::find(table.columns, "max_bytes", &Table::Column::name) - table.columns.begin();
    for (std::size_t column = 0; column < table.columns.size(); ++column) {
        if (!table.columns[column].name.starts_with("slowdown_p")) continue;
        Chart::Series& series = chart.series.emplace_back(Chart::Series{table.columns[column].name});
        for (const auto& row : table.rows) {
            if (const auto value = number_in(row[column]))
                series.points.emplace_back(number_in(row[bound]).value_or(0), *value);
        }
    }
    return chart;
}

void add_slowdown_charts(const Traffic& traffic, Session& session) {
    const std::vector<double> slowdowns = traffic.sorted_slowdowns();
    if (slowdowns.empty()) return;
    session.add_chart(
        {"Slowdown", {"slowdown", Chart::Scale::span}, {"% of flows at or below"}, {distribution_of(slowdowns)}});
    if (const Table table = traffic.slowdown_by_size(); table.rows.size() > 1) session.add_chart(chart_by_size(table));
}

} // namespace

void TrafficOutput::print_notes(const Traffic& traffic) {
    for (const std::string& note : traffic.notes()) fmt::print(stderr, "rnicsim: {}\n", note);
}

std::vector<Table> TrafficOutput::conclude(Traffic& traffic, Session& session, const RunOptions& options) const {
    for (const std::string& failure : traffic.conclude()) session.fail(failure);
    std::vector<Table> tables{traffic.summary()};
    const std::vector<Flow>& flows = traffic.flows();
    const bool sizes_differ = std::ranges::adjacent_find(flows, std::not_equal_to(), &Flow::bytes) != flows.end();
    // Only JSON names its tables. A reader of the other formats counts on their number and order.
    if (by_size || (sizes_differ && (options.format == OutputFormat::json || !options.report.empty())))
        tables.push_back(traffic.slowdown_by_size());
    if (!options.report.empty()) add_slowdown_charts(traffic, session);
    if (per_flow) tables.push_back(traffic.per_flow());
    if (per_flow && options.format == OutputFormat::json) {
        if (Table errors = traffic.errors(); !errors.rows.empty()) tables.push_back(std::move(errors));
    }
    return tables;
}

} // namespace rnicsim
