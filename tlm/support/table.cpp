#include <rnicsim/support/table.hpp>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

namespace rnicsim {
namespace {

double to_six_decimals(double value) { return std::round(value * 1e6) / 1e6; }

/// Empty for a cell that holds no finite number.
std::string plain_number(const Table::Cell& cell) {
    if (const auto* whole = std::get_if<std::uint64_t>(&cell)) return std::to_string(*whole);
    const auto* real = std::get_if<double>(&cell);
    return real != nullptr && std::isfinite(*real) ? fmt::format("{}", to_six_decimals(*real)) : "";
}

nlohmann::ordered_json json_value(const Table::Cell& cell) {
    if (const auto* text = std::get_if<std::string>(&cell)) return *text;
    if (const auto* whole = std::get_if<std::uint64_t>(&cell)) return *whole;
    if (!std::holds_alternative<double>(cell)) return nullptr;
    const double real = to_six_decimals(std::get<double>(cell));
    if (real == std::floor(real) && std::abs(real) < 0x1p53) return static_cast<std::int64_t>(real);
    return real;
}

/// On one line, with a blank after each ':' and ','. Bytes that are no UTF-8 become U+FFFD.
std::string json_line(const nlohmann::ordered_json& value) {
    std::string line;
    for (const char letter : value.dump(0, ' ', false, nlohmann::ordered_json::error_handler_t::replace)) {
        if (letter != '\n' || line.ends_with(',')) line += letter == '\n' ? ' ' : letter;
    }
    return line;
}

/// Row by row, so that each has a line and a large table is not held twice.
std::string as_json(const Table& table) {
    std::string text = json_line(table.name) + ": [";
    for (const auto& row : table.rows) {
        auto object = nlohmann::ordered_json::object();
        for (std::size_t i = 0; i < row.size(); ++i) object[table.columns[i].name] = json_value(row[i]);
        text += (&row == table.rows.data() ? "\n    " : ",\n    ") + json_line(object);
    }
    return text + "\n  ]";
}

std::string csv_field(const Table::Cell& cell) {
    const auto* text = std::get_if<std::string>(&cell);
    if (text == nullptr) return plain_number(cell);
    // A spreadsheet would run text that starts like a formula.
    std::string field = text->find_first_of("=+-@\t\r") == 0 ? "'" : "";
    for (const char letter : *text) field.append(letter == '"' ? 2 : 1, letter);
    return field.find_first_of(",;\"\r\n") == std::string::npos ? field : '"' + field + '"';
}

std::string as_csv(const Table& table) {
    std::string text;
    for (const Table::Column& column : table.columns) text += (text.empty() ? "" : ",") + csv_field(column.name);
    for (const auto& row : table.rows) {
        for (std::size_t i = 0; i < row.size(); ++i) text += (i == 0 ? '\n' : ',') + csv_field(row[i]);
    }
    return text + '\n';
}

std::string shown_cell(const Table::Cell& cell, int decimals) {
    if (const auto* text = std::get_if<std::string>(&cell)) return *text;
    if (const auto* real = std::get_if<double>(&cell)) return fmt::format("{:.{}f}", *real, decimals);
    return std::holds_alternative<std::monostate>(cell) ? "-" : plain_number(cell);
}

std::string as_aligned_text(const Table& table) {
    std::vector<std::string> lines(table.rows.size() + 1);
    for (std::size_t i = 0; i < table.columns.size(); ++i) {
        std::vector<std::string> cells{table.columns[i].name};
        for (const auto& row : table.rows) cells.push_back(shown_cell(row.at(i), table.columns[i].decimals));
        std::size_t width = 0;
        for (const std::string& cell : cells) width = std::max(width, cell.size());
        const bool is_text = !table.rows.empty() && std::holds_alternative<std::string>(table.rows[0][i]);
        for (std::size_t line = 0; line < lines.size(); ++line) {
            lines[line] += fmt::format(fmt::runtime(is_text ? "{:<{}}  " : "{:>{}}  "), cells[line], width);
        }
    }
    std::string text;
    for (const std::string& line : lines) text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
    return text;
}

} // namespace

std::string format_tables(const std::vector<Table>& tables, OutputFormat format) {
    std::string text;
    for (const Table& table : tables) {
        if (format == OutputFormat::json) {
            text += ",\n  " + as_json(table);
        } else {
            text += (text.empty() ? "" : "\n") + (format == OutputFormat::csv ? as_csv(table) : as_aligned_text(table));
        }
    }
    return format == OutputFormat::json ? "{\n  \"format\": 1" + text + "\n}\n" : text;
}

} // namespace rnicsim
