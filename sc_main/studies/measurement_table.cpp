#include <rnicsim/studies/measurement_table.hpp>

#include <rnicsim/support/column_title.hpp>
#include <rnicsim/support/delimited_table.hpp>
#include <rnicsim/support/quantities.hpp>
#include <rnicsim/support/text.hpp>
#include <rnicsim/workloads/perf_run.hpp>

#include <fmt/core.h>

namespace rnicsim {
namespace {

enum class CellKind : std::uint8_t { word, size, count, flag, value, unit, percentile };

struct MeasurementColumn {
    std::string_view titles; ///< without the marks between their words
    const char* field;
    CellKind kind;
    bool required = false;
};
constexpr std::array<MeasurementColumn, 21> measurement_columns{{
    {" test ", "test", CellKind::word, true},
    {" bytes size sizebytes msgsize messagesize ", "msgsize", CellKind::size, true},
    {" metric ", "metric", CellKind::word, true},
    {" value measured ", "value", CellKind::value, true},
    {" unit units valueunit metricunit ", "value", CellKind::unit},
    {" sizeunit bytesunit msgsizeunit messagesizeunit ", "msgsize", CellKind::unit},
    {" mtu mtubytes ", "mtu", CellKind::size},
    {" inlinebytes inline inlinesize maxinlinedata ", "max inline data", CellKind::size},
    {" cqmod cqmoderation ", "cq moderation", CellKind::count},
    {" qps qp numqps numberofqps ", "number of qps", CellKind::count},
    {" txdepth ", "tx depth", CellKind::count},
    {" rxdepth ", "rx depth", CellKind::count},
    {" postlist ", "post list", CellKind::count},
    {" outs outstandingreads outstandreads ", "outstand reads", CellKind::count},
    {" iterations iters ", "iterations", CellKind::count},
    {" connection connectiontype transport ", "connection type", CellKind::word},
    {" linktype ", "link type", CellKind::word},
    {" bidirectional bidir duplex ", "bidirectional", CellKind::flag},
    {" events ", "events", CellKind::flag},
    {" latp99us p99us ", "percentile 99", CellKind::percentile},
    {" latp999us p999us ", "percentile 99.9", CellKind::percentile},
}};
constexpr std::array required_titles{"test", "bytes", "metric", "value"};

std::vector<std::string> separate_words(const std::string& title) {
    return title_words(title, [](std::string_view) { return false; });
}

const MeasurementColumn* measurement_column(const std::string& title) {
    std::string joined;
    for (const std::string& word : separate_words(title)) joined += word;
    const auto* found =
        std::ranges::find_if(measurement_columns, [&](const auto& column) { return is_listed(joined, column.titles); });
    return found != measurement_columns.end() ? found : nullptr;
}

bool names_column(const DelimitedTable::Row& titles, std::string_view title) {
    return std::ranges::count(titles, measurement_column(std::string(title)), measurement_column) != 0;
}

/// Whether an unknown title says that its numbers are no setting of the test.
bool is_annotation(const std::string& title) {
    return is_label_title(title) || std::ranges::any_of(separate_words(title), [](const std::string& word) {
               return is_listed(word, " date time timestamp version system preset host source min max peak stdev "
                                      "stddev error model ok pass passed valid verified ");
           });
}

/// A number, a switch that is on, or a unit other than a metric's.
bool may_change_meaning(const std::string& text) {
    return text.find_first_of("0123456789") == 0 ||
           is_listed(lower_case(text),
                     " true yes on ns nsec ms msec mbps mb/s mb/sec mbit/s mib/s mib/sec kb kib mb mib ");
}

/// pandas writes 1.0 and 0.0 in a column that has empty cells.
bool parse_flag(std::string_view text) {
    const bool has_zero_fraction = text.find_first_of(".,") == 1 && text.find_first_not_of('0', 2) == text.npos;
    return parse_boolean(has_zero_fraction ? text.substr(0, 1) : text);
}

class MeasurementTable {
public:
    explicit MeasurementTable(DelimitedTable& table) : table_(table) {
        for (const std::string& title : table.titles()) {
            const MeasurementColumn* column = measurement_column(title);
            if (column != nullptr && column == measurement_column("unit") && !columns_.empty() &&
                columns_.back() == measurement_column("bytes"))
                column = measurement_column("size_unit");
            if (column != nullptr && std::ranges::count(columns_, column) != 0)
                table.refuse(fmt::format("another column means the same as {}", in_quotes(title)));
            columns_.push_back(column);
        }
        for (const char* title : required_titles) {
            if (!names_column(table.titles(), title)) table.refuse(fmt::format("the column '{}' is missing", title));
        }
    }

    void read(const std::string& file, ResultList& results) {
        while (table_.next()) results.add(read_row(), table_.place());
        for (std::size_t i = 0; i < columns_.size(); ++i) {
            const std::string& title = table_.titles()[i];
            if (columns_[i] == nullptr && !title.empty())
                results.note(fmt::format("{}: ignoring the column {}", file, in_quotes(title)));
        }
    }

private:
    ResultFields read_row() {
        ResultFields fields;
        for (std::size_t i = 0; i < columns_.size(); ++i) table_.in_column(i, [&] { read_cell(i, fields); });
        std::string& test = fields.at("test");
        std::ranges::replace(test, ' ', '_');
        std::ranges::replace(test, '-', '_');
        if (test.starts_with("ib_")) test.erase(0, 3);
        const bool latency = in_context(table_.place(), [&] { return perf_test_named(test).latency; });

        constexpr auto metrics = std::to_array<std::string_view>({"bw_avg_gbps", "lat_typical_us", "lat_avg_us"});
        const std::size_t metric = in_context(table_.place(), [&] { return parse_choice(fields["metric"], metrics); });
        if (latency != (metric != 0)) table_.refuse(fmt::format("{} does not measure {}", test, metrics.at(metric)));
        if (!latency && (fields.contains("percentile 99") || fields.contains("percentile 99.9")))
            table_.refuse(fmt::format("{} has no percentiles of latency", test));
        fields["unit"] = "gb";
        fields[std::array{"bw average", "t typical", "t avg"}.at(metric)] =
            fmt::format("{}", in_context(table_.place(), [&] { return figure(fields["value"], latency); }));
        if (fields.contains("iterations")) { // of each QP, as perftest's -n
            const double qps = fields.contains("number of qps") ? parse_real(fields["number of qps"]) : 1;
            fields["n iterations"] = fmt::format("{}", parse_real(fields["iterations"]) * qps);
        }
        return fields;
    }

    /// In the metric's unit, unless the value has its own.
    static double figure(const std::string& value, bool latency) {
        if (value.find_first_not_of("+-.0123456789eE") == std::string::npos) return parse_real(value);
        return latency ? to_microseconds(parse_duration(value)) : parse_bit_rate(value).bits_per_second / 1e9;
    }

    /// A number with its own unit, or that from its column of units.
    std::string quantity(std::size_t index) {
        const MeasurementColumn& column = *columns_[index];
        const bool is_size = column.kind == CellKind::size;
        const auto gives_unit = [&column](const MeasurementColumn* other) {
            return other != nullptr && other->kind == CellKind::unit && std::string_view(other->field) == column.field;
        };
        const std::size_t units = std::ranges::find_if(columns_, gives_unit) - columns_.begin();
        if (units == columns_.size() || table_.is_absent(units)) return table_.number(index, is_size);
        const std::string& unit = table_.cell(units);
        const std::string_view own = table_.unit_in(index);
        if (own.empty()) return table_.number(index, is_size && is_listed(lower_case(unit), " b bytes ")) + " " + unit;
        if (own == unit) return table_.number(index, is_size);
        throw InputError(fmt::format("{} does not have the unit that is under {}, {}", in_quotes(table_.cell(index)),
                                     in_quotes(table_.titles()[units]), in_quotes(unit)));
    }

    void read_cell(std::size_t index, ResultFields& fields) {
        const MeasurementColumn* column = columns_[index];
        const std::string& text = table_.cell(index);
        if (column == nullptr) {
            if (!may_change_meaning(text) || is_annotation(table_.titles()[index])) return;
            throw InputError(fmt::format("the title is unknown, and {} may be a setting of the test; use a title from "
                                         "the manual, or put 'note' in this one to have it ignored",
                                         in_quotes(text)));
        }
        if (text.empty() && column->required) throw InputError("the value is missing");
        if (!column->required && table_.is_absent(index)) return;
        switch (column->kind) {
        case CellKind::word: fields[column->field] = lower_case(text); break;
        case CellKind::size: fields[column->field] = std::to_string(parse_size(quantity(index))); break;
        case CellKind::count: fields[column->field] = std::to_string(parse_integer(table_.number(index, true))); break;
        case CellKind::value: fields[column->field] = quantity(index); break;
        case CellKind::percentile: fields[column->field] = fmt::format("{}", figure(quantity(index), true)); break;
        case CellKind::unit: break;
        case CellKind::flag:
            if (parse_flag(text)) fields[column->field];
            break;
        }
    }

    DelimitedTable& table_;
    std::vector<const MeasurementColumn*> columns_;
};

} // namespace

std::string_view read_measurement_table(std::string_view text, const std::string& file, ResultList& results) {
    const auto is_header = [](const DelimitedTable::Row& titles) {
        const auto is_named = [&titles](const char* title) { return names_column(titles, title); };
        return std::ranges::count_if(required_titles, is_named) >= 3; // so that the missing one can be named
    };
    const auto is_known = [](const std::string& title) { return measurement_column(title) != nullptr; };
    // The table may follow a log of any length.
    const std::string lower = lower_case(text);
    const std::size_t hint = std::min(lower.rfind("metric"), lower.size());
    const std::size_t lines = hint < lower.size() ? std::count(lower.begin(), lower.begin() + hint, '\n') : 0;
    std::optional<DelimitedTable> table =
        DelimitedTable::find(text, file, {is_header, is_known, std::clamp<std::size_t>(lines + 1, 100, 10'000)});
    if (!table) return text;
    MeasurementTable(*table).read(file, results);
    return table->text_above();
}

} // namespace rnicsim
