#pragma once

#include <rnicsim/studies/result_list.hpp>

namespace rnicsim {

/// Reads a table with a row for each result, if `text` holds one. Returns the text above it, or else all.
std::string_view read_measurement_table(std::string_view text, const std::string& file, ResultList& results);

} // namespace rnicsim
