#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

namespace rnicsim {

enum class OutputFormat : std::uint8_t { table, json, csv };

/// Results, in whichever format the user asks for. Column names are the JSON and CSV field names.
struct Table {
    struct Column {
        std::string name;
        int decimals = 3; ///< of real numbers, for people; JSON and CSV have six
    };
    using Cell = std::variant<std::monostate, std::string, std::uint64_t, double>;

    std::vector<Column> columns;
    std::vector<std::vector<Cell>> rows;
    std::string name = "results"; ///< its key in JSON
};

/// JSON is one object, {"format": 1, NAME: [ROW...]...}. In the other formats a blank line separates tables.
std::string format_tables(const std::vector<Table>& tables, OutputFormat format);

} // namespace rnicsim
