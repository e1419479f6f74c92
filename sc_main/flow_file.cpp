#include <rnicsim/platform/flows.hpp>
#include <rnicsim/tlm/quantities.hpp>
#include <rnicsim/tlm/text.hpp>

#include <fmt/core.h>

#include <algorithm>

namespace rnicsim {
namespace {

constexpr std::size_t largest_flow_file = 256 * MiB;
constexpr std::size_t most_lines_before_header = 100;

using CsvRow = std::vector<std::string>;

class CsvReader {
public:
    explicit CsvReader(std::string_view text) : rest_(text) {}

    bool at_end() const { return rest_.empty(); }
    /// Where the last row began.
    std::size_t line() const { return row_line_; }

    /// Its fields are trimmed, and empty ones at the end are dropped.
    CsvRow read(char separator) {
        row_line_ = next_line_;
        CsvRow row(1);
        bool quoted = false;
        const bool comment = trim(rest_.substr(0, rest_.find('\n'))).starts_with('#');
        while (!rest_.empty()) {
            const char letter = rest_.front();
            rest_.remove_prefix(1);
            if (letter == '\n') ++next_line_;
            if (letter == '\n' && !quoted) break;
            if (letter == '"' && quoted && rest_.starts_with('"')) {
                row.back() += letter;
                rest_.remove_prefix(1);
            } else if (letter == '"' && !comment && (quoted || trim(row.back()).empty())) {
                quoted = !quoted;
            } else if (letter == separator && !quoted) {
                if (separator != ' ' || !row.back().empty()) row.emplace_back();
            } else {
                row.back() += letter;
            }
        }
        if (quoted) row = {"a quotation that never ends"};
        for (std::string& field : row) field = std::string(trim(field));
        while (!row.empty() && row.back().empty()) row.pop_back();
        return row;
    }

private:
    std::string_view rest_;
    std::size_t row_line_ = 1;
    std::size_t next_line_ = 1;
};

enum class FlowField : std::uint8_t { source, destination, size, start, operation, priority, unknown };

struct FlowColumn {
    FlowField field = FlowField::unknown;
    std::string title;
    std::string unit; ///< for numbers that have none
};

/// Reads titles such as "src", "Size (KiB)" and "start_time_us".
FlowColumn column_titled(const std::string& title) {
    constexpr std::array<std::string_view, 6> synonyms{
        " source src from sender ",   " destination dst dest to receiver target ",
        " size bytes length len ",    " start time arrival begin ",
        " operation op opcode verb ", " priority prio "};
    constexpr std::string_view separators = " _-.()[]/#\n";
    const std::string text = lower_case(title);
    FlowColumn column{.title = title};
    for (std::size_t at = text.find_first_not_of(separators), end = 0; at != std::string::npos;
         at = text.find_first_not_of(separators, end)) {
        end = text.find_first_of(separators, at);
        const std::string word = text.substr(at, end - at);
        const auto has_word = [&word](std::string_view list) { return list.find(' ' + word + ' ') != list.npos; };
        const auto field =
            static_cast<FlowField>(std::find_if(synonyms.begin(), synonyms.end(), has_word) - synonyms.begin());
        if (has_word(" flow host node id in ") || (field != FlowField::unknown && field == column.field)) continue;
        const bool has_unit = column.field == FlowField::size || column.field == FlowField::start;
        if (column.field == FlowField::unknown && field != FlowField::unknown) {
            column.field = field;
        } else if (has_unit && column.unit.empty()) {
            column.unit = word;
        } else {
            return {.title = title};
        }
    }
    return column;
}

/// A spreadsheet's failed formula, such as "#N/A" or "#REF!", is not one.
bool is_comment(const std::string& field) {
    const bool failed_formula =
        field == "#N/A" || (field.find(' ') == std::string::npos && field.find_last_of("!?") == field.size() - 1);
    return field.starts_with('#') && !failed_formula;
}

class FlowFile {
public:
    FlowFile(std::string_view text, const Flow& defaults, std::uint32_t hosts)
        : csv_(text), defaults_(defaults), hosts_(hosts) {}

    std::size_t line() const { return csv_.line(); }

    std::vector<Flow> read() {
        find_header();
        std::vector<Flow> flows;
        while (!csv_.at_end()) {
            const CsvRow row = csv_.read(separator_);
            if (row.empty() || is_comment(row[0]) || row == header_) continue;
            if (flows.size() == most_flows) throw InputError(fmt::format("there are more than {} flows", most_flows));
            flows.push_back(flow_in(row));
            flows.back().connection = static_cast<std::uint32_t>(flows.size() - 1);
        }
        if (flows.empty()) throw InputError("there are no flows under the header");
        return flows;
    }

    const std::vector<FlowColumn>& columns() const { return columns_; }

private:
    /// The header is the first row that names a source and a destination. It settles the separator.
    void find_header() {
        const CsvReader start = csv_;
        while (!csv_.at_end() && csv_.line() < most_lines_before_header) {
            const CsvReader before = csv_;
            for (const char separator : {',', ';', '\t', '|', ' '}) {
                csv_ = before;
                separator_ = separator;
                header_ = csv_.read(separator);
                if (take_header()) return;
            }
            check_version();
        }
        csv_ = start;
        throw InputError("no header names the columns; the first line should be like: source,destination,size,start");
    }

    bool take_header() {
        columns_.clear();
        std::array<int, raw(FlowField::unknown) + 1> seen{};
        for (const std::string& title : header_) ++seen[raw(columns_.emplace_back(column_titled(title)).field)];
        if (seen[raw(FlowField::source)] == 0 || seen[raw(FlowField::destination)] == 0) return false;
        const bool is_prose = separator_ == ' ' && seen[raw(FlowField::unknown)] > (header_[0] == "#" ? 1 : 0);
        if (is_prose) return false;
        if (header_[0] == "#") columns_.erase(columns_.begin(), columns_.begin() + (separator_ == ' ' ? 1 : 0));
        for (const FlowColumn& column : columns_) {
            if (column.field == FlowField::unknown || seen[raw(column.field)] == 1) continue;
            throw InputError(fmt::format("another column means the same as {}", in_quotes(column.title)));
        }
        return true;
    }

    void check_version() const {
        if (header_.size() != 3 || header_[0] != "#" || header_[1] != "format" || header_[2] == "1") return;
        throw InputError("this rnicsim reads format 1, not " + in_quotes(header_[2]));
    }

    Flow flow_in(CsvRow row) const {
        if (row.size() > columns_.size()) {
            throw InputError(fmt::format("the row has {} fields and the header {}", row.size(), columns_.size()));
        }
        row.resize(columns_.size());
        Flow flow = defaults_;
        for (std::size_t i = 0; i < row.size(); ++i) {
            in_context("column " + in_quotes(columns_[i].title), [&] { set(flow, columns_[i], row[i]); });
        }
        if (flow.source == flow.destination) throw InputError("the flow's source is its destination");
        return flow;
    }

    void set(Flow& flow, const FlowColumn& column, const std::string& text) const {
        if (text.empty() && column.field <= FlowField::size) throw InputError("the value is missing");
        if (text.empty()) return;
        switch (column.field) {
        case FlowField::source: flow.source = host_named(text); break;
        case FlowField::destination: flow.destination = host_named(text); break;
        case FlowField::size: flow.bytes = at_most(1024 * GiB, parse_size(text, column.unit), text); break;
        case FlowField::start: flow.start = parse_duration(text, column.unit); break;
        case FlowField::operation:
            flow.operation = static_cast<FlowOperation>(parse_choice(text, flow_operation_names));
            break;
        case FlowField::priority:
            flow.priority = static_cast<std::uint8_t>(at_most(7, parse_integer(text), text));
            break;
        case FlowField::unknown: break;
        }
    }

    static std::uint64_t at_most(std::uint64_t limit, std::uint64_t value, std::string_view text) {
        if (value > limit) throw InputError(fmt::format("{} is above the limit of {}", in_quotes(text), limit));
        return value;
    }

    std::uint32_t host_named(const std::string& text) const {
        const std::uint64_t index = parse_integer(lower_case(text).starts_with("host") ? text.substr(4) : text);
        if (index < hosts_) return static_cast<std::uint32_t>(index);
        throw InputError(fmt::format("there is no host {}: they count from 0, and fabric.hosts is {}", index, hosts_));
    }

    CsvReader csv_;
    Flow defaults_;
    std::uint32_t hosts_;
    char separator_ = ',';
    CsvRow header_;
    std::vector<FlowColumn> columns_;
};

} // namespace

std::vector<Flow> read_flow_file(const std::string& path, const Flow& defaults, std::uint32_t hosts) {
    const std::string text = read_text_file(path, largest_flow_file);
    FlowFile file(text, defaults, hosts);
    try {
        std::vector<Flow> flows = file.read();
        for (const FlowColumn& column : file.columns()) {
            if (column.field != FlowField::unknown || column.title.empty()) continue;
            fmt::print(stderr, "rnicsim: {}: ignoring the column {}\n", path, in_quotes(column.title));
        }
        return flows;
    } catch (const InputError& error) {
        throw InputError(fmt::format("{}:{}: {}", path, file.line(), error.what()));
    }
}

} // namespace rnicsim
