/// What the titles of a flow file's columns mean.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace rnicsim {

enum class FlowField : std::uint8_t { source, destination, size, start, operation, priority, unknown };

struct FlowColumn {
    FlowField field = FlowField::unknown;
    std::string unit;   ///< for numbers that have none
    bool exact = false; ///< the title is one of the manual's, and so wins over a looser one
};

FlowColumn flow_column_titled(const std::string& title);

/// A column for each title, with no field twice. Throws InputError if two titles have the same claim to one.
std::vector<FlowColumn> flow_columns_titled(const std::vector<std::string>& titles);

/// Throws InputError if a value in a column that is not read may be meant for a field that would take its default.
void check_ignored_value(const std::vector<FlowColumn>& columns, const std::string& title, const std::string& value);

} // namespace rnicsim
