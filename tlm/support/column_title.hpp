/// Reading the titles of a table's columns. A list of words is one text, with a blank before and after each word.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace rnicsim {

bool is_listed(std::string_view word, std::string_view list);

/// The words of a title such as "Size (KiB)" or "start_time_us", in lower case. Words that run together, as in
/// "flowSize", are parted if `is_known` holds for each.
std::vector<std::string> title_words(std::string_view title, const std::function<bool(std::string_view)>& is_known);

/// Whether a title says that its column only names, numbers or annotates the rows.
bool is_label_title(std::string_view title);

} // namespace rnicsim
