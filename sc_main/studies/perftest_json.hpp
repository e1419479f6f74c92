#pragma once

#include <rnicsim/studies/result_list.hpp>

namespace rnicsim::perftest {

/// Reads the reports of --out_json that `text` holds, and blanks them out. perftest 4.5 writes them without quotes and
/// with commas to spare, which a JSON parser would refuse.
void take_json_reports(std::string& text, const std::string& file, ResultList& results);

} // namespace rnicsim::perftest
