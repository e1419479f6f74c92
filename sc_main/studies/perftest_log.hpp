#pragma once

#include <rnicsim/studies/result_list.hpp>

namespace rnicsim::perftest {

/// Reads perftest's terminal output, with anything else between. A logger's prefix tells the output of several
/// processes apart.
void read_log(std::string_view text, const std::string& file, ResultList& results);

} // namespace rnicsim::perftest
