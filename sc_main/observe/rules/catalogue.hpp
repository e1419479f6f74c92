#pragma once

#include <span>
#include <string_view>

namespace rnicsim {

struct Rule {
    std::string_view name;
    std::string_view area;
    std::string_view ways_in; ///< which of the reference driver, exec and vm can break it
    std::string_view summary;
};

/// The rules that all host interfaces share. Each has a faulty driver in testbenches/system.
std::span<const Rule> rule_catalogue();

} // namespace rnicsim
