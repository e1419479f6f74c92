#include <rnicsim/observe/analysis/bar_chart.hpp>
#include <rnicsim/observe/analysis/chart.hpp>
#include <rnicsim/observe/analysis/page.hpp>
#include <rnicsim/observe/analysis/report.hpp>
#include <rnicsim/studies/sweep_report.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <span>

namespace rnicsim {
namespace {

constexpr std::size_t most_charted_rows = 128;
constexpr std::size_t most_listed_rows = 2000;

/// A chart, and how the names of its columns start.
struct Topic {
    std::string_view title;
    std::array<std::string_view, 2> columns;
};
constexpr auto topics = std::to_array<Topic>({{"Slowdown", {"slowdown_p50", "slowdown_p99"}},
                                              {"Flow completion time, us", {"fct_p50", "fct_p99"}},
                                              {"Goodput, Gb/s", {"goodput"}},
                                              {"Packets dropped, and packets sent again", {"drops", "retransmissions"}},
                                              {"Pause frames", {"pause_frames"}},
                                              {"Latency, us", {"lat_", "round_trip"}},
                                              {"Bandwidth, Gb/s", {"bw_"}},
                                              {"Message rate, million per second", {"msg_rate"}}});

/// The axes, and the columns that tell a point's several rows apart.
std::vector<std::size_t> label_columns(const Table& table, std::size_t axes) {
    const bool has_several =
        std::ranges::adjacent_find(table.rows, {}, [](auto& row) { return row[0]; }) != table.rows.end();
    std::vector<std::size_t> columns;
    for (std::size_t column = 1; column <= axes + (has_several ? 1 : 0); ++column) columns.push_back(column);
    return columns;
}

std::string topic_html(const Topic& topic, const Table& table, const std::vector<std::string>& labels) {
    BarChart chart{std::string(topic.title), labels, {}};
    for (std::size_t column = 0; column < table.columns.size(); ++column) {
        const std::string& name = table.columns[column].name;
        const auto is_start = [&name](std::string_view start) { return !start.empty() && name.starts_with(start); };
        if (std::ranges::none_of(topic.columns, is_start) || !is_charted(name)) continue;
        BarChart::Series series{name, {}};
        for (std::size_t row = 0; row < labels.size(); ++row)
            series.values.push_back(number_in(table.rows[row][column]));
        if (std::ranges::any_of(series.values, [](auto value) { return value.value_or(0) != 0; }))
            chart.series.push_back(std::move(series));
    }
    return chart.series.empty() ? "" : "<p>" + bar_chart_svg(chart) + "</p>\n";
}

} // namespace

std::string sweep_report(const std::string& title, const Table& points, std::size_t axes) {
    const std::vector<std::size_t> columns = label_columns(points, axes);
    const auto label_of = [&columns](const auto& text_at) {
        std::vector<std::string> parts(columns.size());
        std::ranges::transform(columns, parts.begin(), text_at);
        return fmt::to_string(fmt::join(parts, ", "));
    };
    std::vector<std::string> labels;
    for (const auto& row : std::span(points.rows).first(std::min(points.rows.size(), most_charted_rows)))
        labels.push_back(label_of([&row](std::size_t column) { return text_in(row[column]); }));

    const auto note_cut = [all = points.rows.size()](std::size_t most) {
        return all <= most ? "" : fmt::format("<p>These are the first {} of {} rows.</p>\n", most, all);
    };
    std::string body =
        fmt::format("<h2>Side by side</h2>\n<p>Each row names its {}.</p>\n{}",
                    escape_markup(label_of([&points](std::size_t column) { return points.columns[column].name; })),
                    note_cut(most_charted_rows));
    for (const Topic& topic : topics) body += topic_html(topic, points, labels);
    const auto listed = std::span(points.rows).first(std::min(points.rows.size(), most_listed_rows));
    return html_page(title, body + "<h2>Results</h2>\n" + note_cut(most_listed_rows) +
                                table_html({points.columns, {listed.begin(), listed.end()}}));
}

} // namespace rnicsim
