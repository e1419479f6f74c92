#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace rnicsim {

/// What a run does about each broken rule.
class RulePolicy {
public:
    enum class Action : std::uint8_t { report, silence, stop };

    /// Each entry is a comma-separated list of names, of patterns with '*', or "all". Silencing wins.
    /// Throws InputError for one that names no rule, or is fatal only to rules that are silenced.
    RulePolicy(const std::vector<std::string>& silenced, const std::vector<std::string>& fatal);

    Action action_for(std::string_view rule) const;

private:
    std::vector<std::string> silenced_;
    std::vector<std::string> fatal_;
};

} // namespace rnicsim
