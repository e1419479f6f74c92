#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace rnicsim {

struct Rule {
    std::string_view name;
    std::string_view area;
    std::string_view ways_in; ///< which of the reference driver, exec and vm can break it
    std::string_view summary;
};

/// The rules that all host interfaces share. Each has a faulty driver in testbenches/system.
std::span<const Rule> rule_catalogue();
/// The names that match `pattern`, in which '*' stands for any text.
std::vector<std::string_view> rules_matching(const std::string& pattern);

} // namespace rnicsim
