#include <rnicsim/support/delimited_table.hpp>
#include <rnicsim/support/quantities.hpp>
#include <rnicsim/support/text.hpp>
#include <rnicsim/workloads/flow_columns.hpp>
#include <rnicsim/workloads/flows.hpp>

#include <fmt/core.h>

#include <algorithm>

namespace rnicsim {
namespace {

constexpr std::size_t largest_flow_file = 256 * MiB;

DelimitedTable flow_table(std::string_view text, const std::string& path) {
    const auto field_of = [](const std::string& title) { return flow_column_titled(title).field; };
    const auto names_both_ends = [&](const DelimitedTable::Row& titles) {
        return std::ranges::count(titles, FlowField::source, field_of) != 0 &&
               std::ranges::count(titles, FlowField::destination, field_of) != 0;
    };
    const auto is_known = [&](const std::string& title) { return field_of(title) != FlowField::unknown; };
    if (std::optional<DelimitedTable> table = DelimitedTable::find(text, path, {names_both_ends, is_known}))
        return std::move(*table);
    if (trim(text).empty()) throw InputError(path + ": the file is empty");
    if (text.starts_with("PK\3\4"))
        throw InputError(path + ": this is a workbook or an archive; save the flows as CSV");
    throw InputError(path + ":1: no header names the columns; the first line should be like: "
                            "source,destination,size,start");
}

class FlowFile {
public:
    FlowFile(DelimitedTable table, const Flow& defaults, std::uint32_t hosts)
        : table_(std::move(table)), defaults_(defaults), hosts_(hosts),
          columns_(in_context(table_.place(), [this] { return flow_columns_titled(table_.titles()); })) {}

    std::vector<Flow> read() {
        std::vector<Flow> flows;
        while (table_.next()) {
            if (flows.size() == most_flows) table_.refuse(fmt::format("there are more than {} flows", most_flows));
            Flow flow = defaults_;
            for (std::size_t i = 0; i < columns_.size(); ++i) {
                if (columns_[i].field != FlowField::unknown) table_.in_column(i, [&] { set(flow, i); });
            }
            if (flows.size() < rows_sampled) check_ignored_columns();
            if (flow.source == flow.destination) table_.refuse("the flow's source is its destination");
            flow.connection = static_cast<std::uint32_t>(flows.size());
            flows.push_back(flow);
        }
        if (flows.empty()) table_.refuse("there are no flows under the header");
        return flows;
    }

    void note_ignored_columns(const std::string& path) const {
        for (std::size_t i = 0; i < columns_.size(); ++i) {
            const std::string& title = table_.titles()[i];
            if (columns_[i].field == FlowField::unknown && !columns_[i].holds_units && !title.empty())
                fmt::print(stderr, "rnicsim: {}: ignoring the column {}\n", path, in_quotes(title));
        }
    }

private:
    /// Enough to tell what a column holds.
    static constexpr std::size_t rows_sampled = 1000;

    void check_ignored_columns() const {
        for (std::size_t i = 0; i < columns_.size(); ++i) {
            const std::string& title = table_.titles()[i];
            const bool is_row_index = i == 0 && title.empty(); // as pandas and R write
            if (columns_[i].field != FlowField::unknown || is_row_index) continue;
            table_.in_column(i, [&] {
                if (i != 0 && !columns_[i].holds_units) check_ignored_unit(columns_[i - 1], title, table_.cell(i));
                check_ignored_value(columns_, title, table_.cell(i));
            });
        }
    }

    /// The unit of a size or a start, from its title or from a column of units, which must agree.
    std::string unit_of(std::size_t index) const {
        const FlowField field = columns_[index].field;
        const auto worth = [field](const std::string& unit) {
            return field == FlowField::size ? parse_size("1 " + unit)
                                            : static_cast<std::uint64_t>(parse_duration("1 " + unit).count());
        };
        std::string unit = columns_[index].unit;
        for (std::size_t i = 0; i < columns_.size(); ++i) {
            const std::string& stated = table_.cell(i);
            if (!columns_[i].holds_units || table_.is_absent(i) || field_with_unit(columns_, i, stated) != field)
                continue;
            const std::string title = in_quotes(table_.titles()[i]);
            if (!table_.unit_in(index).empty()) unit = table_.unit_in(index);
            const std::uint64_t stated_worth = in_context("its unit under " + title, [&] { return worth(stated); });
            if (!unit.empty() && worth(unit) != stated_worth)
                throw InputError(
                    fmt::format("the unit is {}, but {} under {}", in_quotes(unit), in_quotes(stated), title));
            unit = lower_case(stated);
        }
        return unit;
    }

    void set(Flow& flow, std::size_t index) {
        const FlowField field = columns_[index].field;
        const std::string& text = table_.cell(index);
        if (text.empty() && field <= FlowField::size) throw InputError("the value is missing");
        if (text.empty() || (field > FlowField::start && table_.is_absent(index))) return;
        switch (field) {
        case FlowField::source: flow.source = host_in(index); break;
        case FlowField::destination: flow.destination = host_in(index); break;
        case FlowField::size: {
            const std::string unit = unit_of(index);
            const bool whole = unit.empty() || unit == "b" || unit.starts_with("byte");
            flow.bytes = at_most(1024 * GiB, parse_size(table_.number(index, whole), unit), text);
            break;
        }
        case FlowField::start: flow.start = parse_duration(table_.number(index, false), unit_of(index)); break;
        case FlowField::operation:
            flow.operation = static_cast<FlowOperation>(parse_choice(text, flow_operation_names));
            break;
        case FlowField::priority:
            flow.priority = static_cast<std::uint8_t>(at_most(7, parse_integer(table_.number(index, true)), text));
            break;
        case FlowField::unknown: break;
        }
    }

    static std::uint64_t at_most(std::uint64_t limit, std::uint64_t value, std::string_view text) {
        if (value > limit) throw InputError(fmt::format("{} is above the limit of {}", in_quotes(text), limit));
        return value;
    }

    std::uint32_t host_in(std::size_t column) {
        std::string number = table_.number(column, true);
        if (lower_case(number).starts_with("host")) number.erase(0, number.find_first_not_of(" _-", 4));
        if (number.find_first_of("+0123456789") != 0 || std::ranges::count(number, '.') > 1)
            throw InputError(in_quotes(table_.cell(column)) + " is not a host; write its number from 0, or hostN");
        const std::uint64_t index = parse_integer(number);
        if (index < hosts_) return static_cast<std::uint32_t>(index);
        throw InputError(fmt::format("there is no host {}: they count from 0, and fabric.hosts is {}", index, hosts_));
    }

    DelimitedTable table_;
    Flow defaults_;
    std::uint32_t hosts_;
    std::vector<FlowColumn> columns_;
};

} // namespace

std::vector<Flow> read_flow_file(const std::string& path, const Flow& defaults, std::uint32_t hosts) {
    const std::string text = read_text_file(path, largest_flow_file);
    FlowFile file(flow_table(text, path), defaults, hosts);
    std::vector<Flow> flows = file.read();
    file.note_ignored_columns(path);
    return flows;
}

} // namespace rnicsim
