#include <rnicsim/observe/analysis/report.hpp>

#include <rnicsim/observe/analysis/chart.hpp>
#include <rnicsim/observe/analysis/fabric_report.hpp>
#include <rnicsim/observe/analysis/page.hpp>

#include <fmt/format.h>

#include <algorithm>

namespace rnicsim {
namespace {

/// The columns that start with `prefix`, against the message size.
void add_curves(std::vector<Chart>& charts, const Table& table, std::string_view prefix, Chart chart) {
    for (std::size_t column = 1; column < table.columns.size() && table.columns[0].name == "bytes"; ++column) {
        if (!table.columns[column].name.starts_with(prefix) || !is_charted(table.columns[column].name)) continue;
        Chart::Series& series = chart.series.emplace_back(Chart::Series{table.columns[column].name});
        for (const auto& row : table.rows) {
            series.points.emplace_back(number_in(row[0]).value_or(0), number_in(row[column]).value_or(0));
        }
    }
    if (!chart.series.empty()) charts.push_back(std::move(chart));
}

std::string curves_html(const std::vector<Table>& results, std::vector<Chart> charts) {
    const Chart::Axis size{"message size, bytes", Chart::Scale::bytes};
    for (const Table& table : results) {
        if (table.rows.size() < 2) continue;
        add_curves(charts, table, "lat_", {"Latency", size, {"us", Chart::Scale::logarithmic}});
        add_curves(charts, table, "bw_", {"Bandwidth", size, {"Gb/s"}});
        add_curves(charts, table, "msg_rate",
                   {"Message rate", size, {"million per second", Chart::Scale::logarithmic}});
    }
    return charts.empty() ? "" : "<h2>Curves</h2>\n" + charts_svg(charts);
}

std::string distribution_svg(const std::vector<Duration>& sorted) {
    std::vector<double> latencies(sorted.size());
    std::ranges::transform(sorted, latencies.begin(), [](Duration time) { return to_microseconds(time); });
    return charts_svg({{"Latency distribution", {"us"}, {"% of requests at or below"}, {distribution_of(latencies)}}});
}

std::string bars_html(std::string_view title, std::span<const Explanation::Share> shares, double full,
                      std::string_view unit) {
    std::string html = fmt::format("<div><h3>{}</h3><table>\n", title);
    for (const auto& [name, value] : shares) {
        html += fmt::format(
            R"(<tr><td>{}</td><td class="value">{:.1f} {}</td><td class="bar"><div style="width:{:.1f}%"></div></td></tr>)"
            "\n",
            escape_markup(name), value, unit, std::clamp(100 * value / full, 0.0, 100.0));
    }
    return html + "</table></div>\n";
}

std::string explanation_html(const Explanation& explanation, bool open) {
    constexpr std::size_t most_resources = 12;
    double total = 0;
    for (const auto& stage : explanation.stages) total += stage.value;
    std::vector<Explanation::Share> busiest;
    for (const Utilisation& row : explanation.utilisation) {
        if (busiest.size() < most_resources) busiest.push_back({row.name, row.percent});
    }
    const auto& [name, remedy, reason] = explanation.bottleneck;
    const std::string advice =
        remedy.parameter.empty() ? "" : fmt::format("; {} <b>{}</b>", remedy.change, escape_markup(remedy.parameter));
    return fmt::format("<details{}><summary><b>{}</b>: the bottleneck is <b>{}</b> ({}){}</summary>\n<div "
                       "class=\"pair\">{}{}</div>{}</details>\n",
                       open ? " open" : "",
                       explanation.bytes ? fmt::format("{} bytes", *explanation.bytes) : "All requests",
                       escape_markup(name), escape_markup(reason), advice,
                       bars_html(fmt::format("Breakdown of {:.1f} ns", total), explanation.stages, total, "ns"),
                       bars_html("Utilisation", busiest, 100, "%"), distribution_svg(explanation.latencies));
}

} // namespace

std::string html_report(const std::string& title, const std::vector<Table>& results, const ReportExtras& extras,
                        const std::vector<Explanation>& explanations, const ParameterValues& parameters) {
    std::string html;
    if (!extras.failures.empty()) {
        html =
            fmt::format("<h2>The run failed</h2>\n<pre>{}</pre>\n<p>What follows shows only the time until then.</p>\n",
                        escape_markup(fmt::to_string(fmt::join(extras.failures, "\n"))));
    }
    html += curves_html(results, extras.charts) + (extras.series != nullptr ? fabric_html(*extras.series) : "");
    html += "<h2>Where the time went</h2>\n";
    for (const Explanation& explanation : explanations)
        html += explanation_html(explanation, &explanation == explanations.data());
    if (!results.empty())
        html += "<h2>Results</h2>\n<pre>" + escape_markup(format_tables(results, OutputFormat::table)) + "</pre>\n";
    html += "<details><summary>Parameters</summary><pre>";
    for (const auto& [path, value] : parameters) html += escape_markup(fmt::format("{} = {}\n", path, value));
    return html_page(title, html + "</pre></details>\n");
}

} // namespace rnicsim
