#include <rnicsim/observe/rules/policy.hpp>

#include <rnicsim/observe/rules/catalogue.hpp>
#include <rnicsim/support/text.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <sstream>

namespace rnicsim {
namespace {

std::vector<std::string> rule_patterns(std::string_view option, const std::vector<std::string>& lists) {
    std::vector<std::string> patterns;
    for (const std::string& list : lists) {
        std::istringstream stream(list.empty() ? "," : list);
        for (std::string word; std::getline(stream, word, ',');) {
            const std::string& pattern = patterns.emplace_back(trim(word) == "all" ? "*" : trim(word));
            if (pattern.empty()) throw InputError(fmt::format("{}: a rule's name is missing", option));
            if (!rules_matching(pattern).empty()) continue;
            std::vector<std::string_view> names = rules_matching("*");
            if (lower_case(pattern).starts_with("al")) names.emplace_back("all"); // or any short word would be near it
            throw InputError(fmt::format("{}: no rule is called {}; did you mean '{}'?", option, in_quotes(pattern),
                                         nearest_name(pattern, names)));
        }
    }
    return patterns;
}

} // namespace

RulePolicy::RulePolicy(const std::vector<std::string>& silenced, const std::vector<std::string>& fatal)
    : silenced_(rule_patterns("--silence", silenced)), fatal_(rule_patterns("--fatal", fatal)) {
    const auto stops = [this](std::string_view rule) { return action_for(rule) == Action::stop; };
    for (const std::string& pattern : fatal_) {
        if (std::ranges::any_of(rules_matching(pattern), stops)) continue;
        throw InputError(fmt::format("--fatal {} could never stop the run, because --silence covers it",
                                     in_quotes(pattern == "*" ? "all" : pattern)));
    }
}

RulePolicy::Action RulePolicy::action_for(std::string_view rule) const {
    const auto matches = [rule](const std::string& pattern) { return name_matches(pattern, rule); };
    if (std::ranges::any_of(silenced_, matches)) return Action::silence;
    return std::ranges::any_of(fatal_, matches) ? Action::stop : Action::report;
}

} // namespace rnicsim
